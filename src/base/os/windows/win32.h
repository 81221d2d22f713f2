#pragma once

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#include <winternl.h>

#include <memory>
#include <string>

namespace sardonyx::os {

struct CloseHandle {
  void operator()(HANDLE handle) const { ::CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, CloseHandle>;

/// Null if the call that gave the handle has failed, whichever way it says so.
inline Handle owned(HANDLE handle) { return Handle(handle != INVALID_HANDLE_VALUE ? handle : nullptr); }

/// The system's words for an error, without a final stop.
std::string system_message(DWORD code);

}  // namespace sardonyx::os
