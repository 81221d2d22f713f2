#include "../journal_files.h"

#include <algorithm>
#include <cstdlib>

#include "base/os/windows/win32.h"

namespace sardonyx::observer {
namespace {

constexpr std::size_t kLargestWrite = 1 << 24;

os::Handle open(const std::filesystem::path& path, DWORD disposition) {
  return os::owned(::CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE,
                                 FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, disposition,
                                 FILE_ATTRIBUTE_NORMAL, nullptr));
}

bool write_all(HANDLE file, const JournalPiece& piece) {
  DWORD written = 0;
  for (std::size_t done = 0; done < piece.size; done += written) {
    const auto size = static_cast<DWORD>(std::min(piece.size - done, kLargestWrite));
    if (::WriteFile(file, static_cast<const char*>(piece.bytes) + done, size, &written, nullptr) == FALSE)
      return false;
  }
  return true;
}

}  // namespace

std::filesystem::path journal_folder() {
  const wchar_t* folder = ::_wgetenv(L"SARDONYX_JOURNAL");
  return folder != nullptr ? folder : L"";
}

void* map_shared(const std::filesystem::path& path, std::size_t size) {
  const os::Handle file = open(path, OPEN_ALWAYS);
  if (!file) return nullptr;
  // A shorter file grows to the mapping's size. The view outlives both handles.
  const os::Handle mapping = os::owned(
      ::CreateFileMappingW(file.get(), nullptr, PAGE_READWRITE, 0, static_cast<DWORD>(size), nullptr));
  return mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_WRITE, 0, 0, size) : nullptr;
}

void unmap(void* memory, std::size_t /*size*/) { ::UnmapViewOfFile(memory); }

bool write_new_file(const std::filesystem::path& path, std::span<const JournalPiece> pieces) {
  const os::Handle file = open(path, CREATE_NEW);
  if (!file) return false;
  if (std::ranges::all_of(pieces, [&](const JournalPiece& piece) { return write_all(file.get(), piece); }))
    return true;
  ::DeleteFileW(path.c_str());
  return false;
}

}  // namespace sardonyx::observer
