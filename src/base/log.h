#pragma once

#include <optional>
#include <string_view>

#include "base/format.h"
#include "sardonyx/levels.h"

namespace sardonyx {

/// Writes to standard error the messages at or above its level, which is the process's unless given.
class Log {
 public:
  explicit Log(std::optional<LogLevel> level = {}) : level_(level) {}

  static void set_process_level(LogLevel level);

  template <class... Args>
  void warning(Pattern<Args...> pattern, const Args&... args) const {
    if (shows(LogLevel::kWarning)) write("warning", format(pattern, args...));
  }
  template <class... Args>
  void info(Pattern<Args...> pattern, const Args&... args) const {
    if (shows(LogLevel::kInfo)) write("info", format(pattern, args...));
  }

 private:
  bool shows(LogLevel level) const;
  static void write(std::string_view label, std::string message);

  std::optional<LogLevel> level_;
};

}  // namespace sardonyx
