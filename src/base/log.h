#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/export.h"
#include "base/format.h"
#include "sardonyx/logging.h"

namespace sardonyx {

/// Passes the messages at or above its level to its sink. Both are the process's unless given.
class SARDONYX_INTERNAL_API Log {
 public:
  explicit Log(std::optional<LogLevel> level = {}, std::string id = {}, LogSink sink = {})
      : level_(level), id_(std::move(id)), sink_(std::move(sink)) {}

  static void set_process_level(LogLevel level);

  LogLevel level() const;
  void write(LogLevel severity, std::string_view text) const;

  template <class... Args>
  void warning(Pattern<Args...> pattern, const Args&... args) const {
    if (level() <= LogLevel::kWarning) write(LogLevel::kWarning, format(pattern, args...));
  }
  template <class... Args>
  void info(Pattern<Args...> pattern, const Args&... args) const {
    if (level() <= LogLevel::kInfo) write(LogLevel::kInfo, format(pattern, args...));
  }

 private:
  std::optional<LogLevel> level_;
  std::string id_;
  LogSink sink_;
};

/// The default sink.
SARDONYX_INTERNAL_API void write_to_standard_error(const LogMessage& message);

}  // namespace sardonyx
