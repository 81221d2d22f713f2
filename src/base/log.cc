#include "base/log.h"

#include <algorithm>
#include <atomic>
#include <cstdio>

namespace sardonyx {
namespace {

std::atomic<LogLevel> process_level{LogLevel::kWarning};

}  // namespace

void Log::set_process_level(LogLevel level) { process_level = level; }

bool Log::shows(LogLevel level) const { return level >= level_.value_or(process_level.load()); }

void Log::write(std::string_view label, std::string message) {
  // Names come from model files, and must not steer the terminal.
  std::ranges::replace_if(
      message, [](char c) { return c != '\n' && static_cast<unsigned char>(c) < 0x20; }, '?');
  const std::string line = format("sardonyx {}: {}\n", label, message);
  std::fputs(line.c_str(), stderr);
}

}  // namespace sardonyx
