#include "base/log.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "base/os/console.h"
#include "base/process_wide.h"

namespace sardonyx {
namespace {

std::atomic<LogLevel> process_level{LogLevel::kWarning};

struct ProcessSink {
  std::shared_ptr<const LogSink> sink;
};

}  // namespace

void write_to_standard_error(const LogMessage& message) {
  constexpr auto kLabels = std::to_array<std::string_view>({"verbose", "info", "warning", "error", "fatal"});
  std::string line = format("sardonyx {}{}: {}\n", kLabels.at(static_cast<size_t>(message.level)),
                            message.id.empty() ? "" : format(" [{}]", message.id), message.text);
  // Names come from model files, and must not steer the terminal.
  std::ranges::replace_if(
      line, [](char c) { return c != '\n' && static_cast<unsigned char>(c) < 0x20; }, '?');
  os::print_error(line);
}

void set_log_sink(LogSink sink) {
  auto shared = sink ? std::make_shared<const LogSink>(std::move(sink)) : nullptr;
  ProcessWide<ProcessSink>()->sink.swap(shared);  // The former sink ends outside the lock.
}

void Log::set_process_level(LogLevel level) { process_level = level; }

LogLevel Log::level() const { return level_.value_or(process_level.load()); }

void Log::write(LogLevel severity, std::string_view text) const {
  if (severity < level()) return;
  const LogMessage message{severity, id_, text};
  if (sink_) return sink_(message);
  if (const std::shared_ptr<const LogSink> sink = ProcessWide<ProcessSink>()->sink) return (*sink)(message);
  write_to_standard_error(message);
}

}  // namespace sardonyx
