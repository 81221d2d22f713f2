// Opening, reading and writing. file_names.cc gives and takes names.

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/os/paths.h"
#include "base/os/windows/descriptors.h"

namespace sardonyx {

Descriptor::~Descriptor() {
  if (!is_open()) return;
  const DWORD error = GetLastError();
  CloseHandle(os::handle_of(*this));
  SetLastError(error);
}

namespace os {
namespace {

namespace fs = std::filesystem;

/// Network drives refuse much more at once.
constexpr size_t kLargestTransfer = size_t{16} << 20;

/// From ticks of 100 ns since 1601. What does not fit wraps, and so still tells versions apart.
Stamp stamp_from(uint64_t ticks) {
  constexpr uint64_t kUnixEpoch = 116'444'736'000'000'000;
  return Stamp(static_cast<int64_t>((ticks - kUnixEpoch) * 100));
}

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

/// NUL, CON or a named pipe, but not a file that is spelled \\.\C:\name.
bool names_a_device(const fs::path& path) {
  std::array<wchar_t, MAX_PATH> buffer{};
  const DWORD length = GetFullPathNameW(path.c_str(), buffer.size(), buffer.data(), nullptr);
  const std::wstring_view full(buffer.data(), length < buffer.size() ? length : 0);
  return full.starts_with(LR"(\\.\)") && full.find(LR"(:\)") == full.npos;
}

/// Empty if there is no such file, or its file system keeps no lists.
std::vector<std::byte> access_list_of(const fs::path& path) {
  const std::optional<FileStatus> status = status_of(path);
  if (!status || !status->is_regular()) return {};
  const fs::path name = of_any_length(path);
  DWORD size = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> list(size);
  if (!GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, list.data(), size, &size)) list.clear();
  return list;
}

}  // namespace

std::string last_error() { return system_message(GetLastError()); }

bool last_error_is_absence() {
  constexpr auto kCodes = std::to_array<DWORD>({ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND,
                                                ERROR_INVALID_NAME, ERROR_INVALID_DRIVE, ERROR_BAD_PATHNAME});
  return std::ranges::find(kCodes, GetLastError()) != kCodes.end();
}

bool last_error_is_presence() {
  return GetLastError() == ERROR_FILE_EXISTS || GetLastError() == ERROR_ALREADY_EXISTS;
}

std::optional<FileStatus> status_of(const Descriptor& file) {
  if (!file.is_open()) return {};
  const HANDLE handle = handle_of(file);
  if (GetFileType(handle) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION facts{};
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandle(handle, &facts) ||
      !GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times))
    return {};
  const bool is_folder = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  const LARGE_INTEGER changed =
      times.ChangeTime.QuadPart != 0 ? times.ChangeTime : times.LastWriteTime;  // FAT.
  FileStatus status{.kind = is_folder ? FileStatus::Kind::kFolder : FileStatus::Kind::kRegular,
                    .device = facts.dwVolumeSerialNumber,
                    .inode = joined(facts.nFileIndexHigh, facts.nFileIndexLow),
                    .size = joined(facts.nFileSizeHigh, facts.nFileSizeLow),
                    .links = facts.nNumberOfLinks,
                    .modified = stamp_from(times.LastWriteTime.QuadPart),
                    .changed = stamp_from(changed.QuadPart)};
  // On ReFS it takes 128 bits to tell files apart.
  if (FILE_ID_INFO id{}; GetFileInformationByHandleEx(handle, FileIdInfo, &id, sizeof id)) {
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(id.FileId);
    status.device = id.VolumeSerialNumber + high;
    status.inode = low;
  }
  return status;
}

std::optional<FileStatus> status_of(const fs::path& path) {
  // Opening a pipe would use up its connection.
  if (names_a_device(path)) return FileStatus{};
  return status_of(open_existing(path, FILE_READ_ATTRIBUTES));
}

Stamp next_stamp() {
  constexpr std::chrono::milliseconds kLongestTick{16};
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  return stamp_from(joined(now.dwHighDateTime, now.dwLowDateTime)) - kLongestTick;
}

// No file is mapped while it is open for writing.
void await_write(const Descriptor& /*file*/) {}

Descriptor open_existing(const fs::path& path, DWORD access, DWORD flags, DWORD sharing) {
  // The server of a pipe may otherwise act as this user.
  flags |= FILE_FLAG_BACKUP_SEMANTICS | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION;
  const fs::path name = of_any_length(path);
  return descriptor_of(CreateFileW(name.c_str(), access, sharing, nullptr, OPEN_EXISTING, flags, nullptr));
}

Descriptor open_to_read(const fs::path& path) { return open_existing(path, GENERIC_READ); }

Descriptor open_stream_to_write(const fs::path& path) {
  if (!names_a_device(path)) {  // A folder, which `open_existing` would accept.
    SetLastError(ERROR_ACCESS_DENIED);
    return Descriptor();
  }
  return open_existing(path, GENERIC_WRITE);
}

// MoveFileEx, and so most programs, cannot replace an open file however it is shared.
bool open_files_hinder_nobody() { return false; }

std::optional<size_t> read_some(const Descriptor& file, std::span<char> room,
                                std::optional<uint64_t> offset) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset.value_or(0));
  position.OffsetHigh = static_cast<DWORD>(offset.value_or(0) >> 32);
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(room.size(), kLargestTransfer));
  if (ReadFile(handle_of(file), room.data(), wanted, &count, offset ? &position : nullptr)) return count;
  const DWORD error = GetLastError();
  if (error == ERROR_HANDLE_EOF || error == ERROR_BROKEN_PIPE || error == ERROR_MORE_DATA) return count;
  return {};
}

std::optional<size_t> write_some(const Descriptor& file, std::string_view bytes) {
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kLargestTransfer));
  if (!WriteFile(handle_of(file), bytes.data(), wanted, &count, nullptr)) return {};
  return count;
}

bool flush_to_disk(const Descriptor& file) { return FlushFileBuffers(handle_of(file)) != 0; }

// Being open is the lock.
std::optional<Descriptor> create_locked(const fs::path& path, const fs::path& like) {
  std::vector<std::byte> list = access_list_of(like);
  SECURITY_ATTRIBUTES security{sizeof security, list.empty() ? nullptr : list.data(), FALSE};
  const fs::path name = of_any_length(path);
  Descriptor file = descriptor_of(CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, kShareAll,
                                              &security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file.is_open() && last_error_is_presence()) return {};
  return file;
}

void stop_writing(Descriptor& file) {
  Descriptor reader = descriptor_of(ReOpenFile(handle_of(file), GENERIC_READ, kShareAll, 0));
  if (reader.is_open()) file = std::move(reader);
}

}  // namespace os
}  // namespace sardonyx
