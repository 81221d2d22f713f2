#pragma once

#include <functional>
#include <string_view>

#include "sardonyx/export.h"
#include "sardonyx/levels.h"

namespace sardonyx {

/// Its texts are valid during the sink's call only.
struct LogMessage {
  LogLevel level;
  /// The session's `Options::log_id`; often empty.
  std::string_view id;
  std::string_view text;
};

/// Takes messages in place of standard error. Several threads may call it at once, and it must not throw.
using LogSink = std::function<void(const LogMessage&)>;

/// Sets where the messages go of sessions that have no sink of their own. An empty sink restores standard
/// error. A call of the former sink that another thread has begun still finishes.
SARDONYX_API void set_log_sink(LogSink sink);

}  // namespace sardonyx
