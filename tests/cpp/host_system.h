#pragma once

// What tests need of the operating system. It uses nothing of the engine.

#include <cstdlib>
#include <filesystem>
#include <iterator>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
// After windows.h.
#include <tlhelp32.h>
#else
#include <dlfcn.h>
#endif

namespace host_system {

#ifdef _WIN32

inline constexpr bool kLetsMappedFilesChange = false;

inline std::ptrdiff_t thread_count() {
  const HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread{};
  thread.dwSize = sizeof thread;
  std::ptrdiff_t count = 0;
  for (bool is_next = Thread32First(snapshot, &thread); is_next; is_next = Thread32Next(snapshot, &thread))
    count += thread.th32OwnerProcessID == GetCurrentProcessId() ? 1 : 0;
  CloseHandle(snapshot);
  return count;
}

inline bool close_library(void* handle) { return FreeLibrary(static_cast<HMODULE>(handle)) != 0; }
/// Wine offers no layers.
inline void ask_for_vulkan_validation() {}

#else

inline constexpr bool kLetsMappedFilesChange = true;

inline std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

inline bool close_library(void* handle) { return dlclose(handle) == 0; }
inline void ask_for_vulkan_validation() { setenv("SARDONYX_VULKAN_VALIDATION", "1", 1); }

#endif

}  // namespace host_system
