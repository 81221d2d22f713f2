// NTFS can replace and remove a file that is open or mapped, if asked in the way that Windows 10 brought.
// Elsewhere such a file can only be moved aside, to vanish when it is last closed.

#include <atomic>
#include <cstring>
#include <vector>

#include "base/format.h"
#include "base/os/atomic_file.h"
#include "base/os/paths.h"
#include "base/os/text.h"
#include "base/os/windows/descriptors.h"

namespace sardonyx {
namespace os {
namespace {

namespace fs = std::filesystem;

Descriptor open_name(const fs::path& path, DWORD flags = 0, DWORD sharing = kShareAll) {
  return open_existing(path, DELETE, flags | FILE_FLAG_OPEN_REPARSE_POINT, sharing);
}

bool move(const fs::path& from, const fs::path& to, DWORD flags = 0) {
  return MoveFileExW(of_any_length(from).c_str(), of_any_length(to).c_str(), flags) != 0;
}

/// Whether there is a file that may be written, as opposed to a folder, a read-only file or nothing.
bool is_writable_file(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(of_any_length(path).c_str());
  return (attributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY)) == 0;
}

std::optional<fs::path> move_aside(const fs::path& path) {
  static std::atomic<unsigned> moved{0};
  for (;;) {
    fs::path aside = path.parent_path() / to_path(format("{}-{}.removed", GetCurrentProcessId(), moved++));
    if (move(path, aside)) return aside;
    if (!last_error_is_presence()) return {};
  }
}

bool rename_as_posix_does(const fs::path& from, const fs::path& to) {
  constexpr DWORD kReplacesEvenIfOpen = 0x3;
  std::error_code ignored;
  const std::wstring name = of_any_length(fs::absolute(to, ignored)).native();
  const size_t name_size = name.size() * sizeof(wchar_t);
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + name_size);
  auto* request = reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  request->Flags = kReplacesEvenIfOpen;
  request->FileNameLength = static_cast<DWORD>(name_size);
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileName)], name.data(), name_size);
  const Descriptor file = open_name(from);
  return file.is_open() && SetFileInformationByHandle(handle_of(file), FileRenameInfoEx, request,
                                                      static_cast<DWORD>(bytes.size()));
}

bool rename_after_moving_aside(const fs::path& from, const fs::path& to) {
  const std::optional<fs::path> aside = move_aside(to);
  if (!aside) return false;
  const bool is_renamed = move(from, to);
  const DWORD error = GetLastError();
  if (is_renamed) {
    open_name(*aside, FILE_FLAG_DELETE_ON_CLOSE);
  } else {
    move(*aside, to);
  }
  SetLastError(error);
  return is_renamed;
}

bool remove_as_posix_does(const Descriptor& name) {
  DWORD removes_even_if_open = 0x3;
  return SetFileInformationByHandle(handle_of(name), FileDispositionInfoEx, &removes_even_if_open,
                                    sizeof removes_even_if_open) != 0;
}

}  // namespace

bool rename_over(const fs::path& from, const fs::path& to) {
  // Virus scanners and indexers hold a new file for a moment.
  constexpr DWORD kLongestPause = 256;
  for (DWORD pause = 1;; pause *= 2) {
    if (rename_as_posix_does(from, to) || move(from, to, MOVEFILE_REPLACE_EXISTING)) return true;
    DWORD error = GetLastError();
    if (error == ERROR_ACCESS_DENIED && is_writable_file(to)) {
      if (rename_after_moving_aside(from, to)) return true;
      error = GetLastError();
    }
    SetLastError(error);
    if (error != ERROR_SHARING_VIOLATION || pause > kLongestPause) return false;
    Sleep(pause);
  }
}

bool add_hard_link(const fs::path& file, const fs::path& name) {
  return CreateHardLinkW(of_any_length(name).c_str(), of_any_length(file).c_str(), nullptr) != 0;
}

// A draft is open from the moment that it exists, so its maker does not matter.
void remove_if_abandoned(const fs::path& path, std::int64_t /*maker*/) {
  if (is_writable_file(path)) open_name(path, FILE_FLAG_DELETE_ON_CLOSE, 0);
}

}  // namespace os

bool remove_file(const std::filesystem::path& path) {
  using namespace os;
  if (const Descriptor name = open_name(path); !name.is_open() || remove_as_posix_does(name))
    return name.is_open() || last_error_is_absence();
  if (!is_writable_file(path)) return RemoveDirectoryW(of_any_length(path).c_str()) != 0;
  const std::optional<std::filesystem::path> aside = move_aside(path);
  return aside && open_name(*aside, FILE_FLAG_DELETE_ON_CLOSE).is_open();
}

}  // namespace sardonyx
