#include "base/os/console.h"

#include <cstdio>

#include "base/os/text.h"
#include "base/os/windows/win32.h"

namespace sardonyx::os {

// A console would read bytes by its own code page. A file or a pipe gets them as they are.
void print_error(const std::string& text) {
  const std::wstring units = to_utf16(text);
  DWORD count = 0;
  if (WriteConsoleW(GetStdHandle(STD_ERROR_HANDLE), units.data(), static_cast<DWORD>(units.size()), &count,
                    nullptr))
    return;
  std::fputs(text.c_str(), stderr);
  std::fflush(stderr);  // Windows buffers it.
}

}  // namespace sardonyx::os
