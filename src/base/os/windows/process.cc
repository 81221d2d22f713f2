#include "base/os/process.h"

#include "base/os/text.h"
#include "base/os/windows/win32.h"

namespace sardonyx::os {

std::int64_t process_id() { return GetCurrentProcessId(); }

// The C library's copy of the environment misses what Node.js and .NET set.
std::string environment(const char* name) {
  const std::wstring wide_name = to_utf16(name);
  for (std::wstring value;;) {
    const DWORD size =
        GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size()));
    const bool has_fitted = size <= value.size();
    value.resize(size);
    if (has_fitted) return to_utf8(value);
  }
}

bool holds_loader_lock() {
  // No function tells. The lock has had this place in the process's environment block since 64-bit Windows
  // began.
  constexpr size_t kLoaderLock = 0x110;
  const auto* block = reinterpret_cast<const char*>(NtCurrentTeb()->ProcessEnvironmentBlock);
  const CRITICAL_SECTION* lock = *reinterpret_cast<const CRITICAL_SECTION* const*>(block + kLoaderLock);
  return HandleToULong(lock->OwningThread) == GetCurrentThreadId();
}

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

unsigned fork_generation() { return 0; }

}  // namespace sardonyx::os
