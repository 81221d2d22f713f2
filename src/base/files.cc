#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace sardonyx {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

struct OpenFile {
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
  int descriptor;
};

std::string read_stream(const OpenFile& file, const std::string& name) {
  constexpr std::size_t kLargestMessage = std::size_t{2} << 30;
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (bytes.size() <= kLargestMessage) {
    const ssize_t count = read(file.descriptor, chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count > 0) bytes.append(chunk.data(), static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR)
      fail(ErrorCode::kFail, "Cannot read '{}': {}.", name, last_system_error());
  }
  fail(ErrorCode::kFail, "'{}' is a stream of more than 2 GB, which no ONNX file is.", name);
}

std::optional<FileIdentity> identity_of(const struct stat& status,
                                        std::chrono::system_clock::time_point now) {
  using namespace std::chrono_literals;
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
  // Timestamps advance with the kernel's tick, and on some file systems only every second or two.
  const std::chrono::duration<double> tick = changed.tv_nsec != 0 ? 50ms : 2050ms;
  const std::chrono::duration<double> stamp(changed.tv_sec + changed.tv_nsec * 1e-9);
  if (!S_ISREG(status.st_mode) || now.time_since_epoch() - stamp < tick) return {};
  return format("{} {} {} {} {} {} {}", status.st_dev, status.st_ino, status.st_size, modified.tv_sec,
                modified.tv_nsec, changed.tv_sec, changed.tv_nsec);
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const auto now = std::chrono::system_clock::now();
  const OpenFile file(path);
  struct stat status{};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) {
      fail(ErrorCode::kNoSuchFile, "The file '{}' does not exist. Check the path.", path.string());
    }
    fail(ErrorCode::kFail, "Cannot open '{}': {}.", path.string(), last_system_error());
  }
  if (S_ISDIR(status.st_mode)) {
    fail(ErrorCode::kNoSuchFile, "'{}' is a folder. Give the path of a file inside it.", path.string());
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  void* mapping = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0) : MAP_FAILED;
  mapped_ = mapping != MAP_FAILED;
  if (mapped_) {
    bytes_ = {static_cast<const char*>(mapping), size};
    identity_ = identity_of(status, now);
  } else {
    read_copy_ = read_stream(file, path.string());
    bytes_ = read_copy_;
  }
}

MappedFile::~MappedFile() {
  if (mapped_) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::evict(std::string_view part) const {
  if (!mapped_) return;
  // A fault maps the pages around it too, so the part is widened to take those out again.
  constexpr std::size_t kFaultWindow = std::size_t{2} << 20;
  const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
  const std::size_t begin = offset / kFaultWindow * kFaultWindow;
  madvise(const_cast<char*>(bytes_.data()) + begin, offset + part.size() - begin, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)), temporary_(path_) {
  static std::atomic<unsigned> files_made{0};
  temporary_ += format(".{}-{}.partial", getpid(), files_made++);
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_writing();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_writing();
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0) fail_writing();
  close(std::exchange(descriptor_, -1));
}

void AtomicFile::fail_writing() const {
  fail(ErrorCode::kFail, "Cannot write '{}': {}. Check that its folder exists, is writable and has room.",
       path_.string(), last_system_error());
}

}  // namespace sardonyx
