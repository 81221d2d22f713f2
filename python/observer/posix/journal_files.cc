#include "../journal_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace sardonyx::observer {
namespace {

bool write_all(int file, const JournalPiece& piece) {
  for (std::size_t done = 0; done < piece.size;) {
    const ssize_t written = ::write(file, static_cast<const char*>(piece.bytes) + done, piece.size - done);
    if (written < 0 && errno != EINTR) return false;
    done += std::max<ssize_t>(written, 0);
  }
  return true;
}

}  // namespace

std::filesystem::path journal_folder() {
  const char* folder = std::getenv("SARDONYX_JOURNAL");
  return folder != nullptr ? folder : "";
}

void* map_shared(const std::filesystem::path& path, std::size_t size) {
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return nullptr;
  // Without its blocks, a full disk would be a signal at the first write.
  void* memory = ::posix_fallocate(file, 0, static_cast<off_t>(size)) == 0
                     ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  ::close(file);
  return memory != MAP_FAILED ? memory : nullptr;
}

void unmap(void* memory, std::size_t size) { ::munmap(memory, size); }

bool write_new_file(const std::filesystem::path& path, std::span<const JournalPiece> pieces) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  const bool is_whole =
      std::ranges::all_of(pieces, [&](const JournalPiece& piece) { return write_all(file, piece); });
  if (::close(file) == 0 && is_whole) return true;
  ::unlink(path.c_str());
  return false;
}

}  // namespace sardonyx::observer
