#pragma once

#include <sys/sysctl.h>

#include <array>
#include <string>

namespace sardonyx::os {

/// 0 if the kernel has no such entry.
inline int sysctl_number(const std::string& name) {
  int number = 0;
  std::size_t size = sizeof number;
  return sysctlbyname(name.c_str(), &number, &size, nullptr, 0) == 0 ? number : 0;
}

/// Empty if the kernel has no such entry.
inline std::string sysctl_text(const std::string& name) {
  std::array<char, 256> text{};
  std::size_t size = text.size() - 1;
  return sysctlbyname(name.c_str(), text.data(), &size, nullptr, 0) == 0 ? text.data() : "";
}

}  // namespace sardonyx::os
