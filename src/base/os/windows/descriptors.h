#pragma once

#include "base/os/shared/file_system.h"
#include "base/os/windows/win32.h"

namespace sardonyx::os {

/// As on other systems, a file that is open may be read, written, moved and removed.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// Windows promises that only 32 bits of a handle count.
inline HANDLE handle_of(const Descriptor& file) { return LongToHandle(file.number()); }
inline Descriptor descriptor_of(HANDLE handle) { return Descriptor(HandleToLong(handle)); }

/// A file or a folder that exists, by a path of any length.
Descriptor open_existing(const std::filesystem::path& path, DWORD access, DWORD flags = 0,
                         DWORD sharing = kShareAll);

}  // namespace sardonyx::os
