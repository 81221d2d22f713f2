#include "session/config.h"

#include <algorithm>

#include "session/saving.h"

namespace sardonyx {

const std::string* config_entry(const Options& options, std::string_view key) {
  const auto entry = options.config.find(std::string(key));
  return entry != options.config.end() ? &entry->second : nullptr;
}

bool config_flag(const Options& options, std::string_view key, bool fallback) {
  const std::string* value = config_entry(options, key);
  if (value == nullptr) return fallback;
  require(*value == "0" || *value == "1", "The config entry {} is '{}', but must be '0' or '1'.", key,
          *value);
  return *value == "1";
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  constexpr std::string_view kBlanks = " \t\r\n";
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    const std::string_view part = text.substr(0, end);
    if (const size_t first = part.find_first_not_of(kBlanks); first != std::string_view::npos) {
      parts.push_back(part.substr(first, part.find_last_not_of(kBlanks) + 1 - first));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

void warn_of_misspelt_keys(const Options& options, const Log& log) {
  const std::vector<std::string> effective{std::string(keys::kDisabledOptimizers),
                                           std::string(keys::kThreads),
                                           std::string(keys::kSpinning),
                                           std::string(keys::kAffinities),
                                           std::string(keys::kFlushDenormals),
                                           std::string(keys::kDataFolder),
                                           std::string(keys::kGrowCaches),
                                           std::string(keys::kSavedDataFile),
                                           std::string(keys::kSavedDataLeastBytes),
                                           std::string(keys::kSpinDuration),
                                           std::string(keys::kOwnThreads),
                                           std::string(keys::kMemoryLimit)};
  for (const auto& [key, value] : options.config) {
    // Nodes never run side by side here, so ONNX Runtime's inter-op keys have nothing to set.
    if (std::ranges::find(effective, key) != effective.end() || key.starts_with("session.inter_op")) continue;
    const std::string hint = suggestion(key, effective);
    if (hint.empty()) {
      log.info("The config entry '{}' has no effect in Sardonyx.", key);
    } else {
      log.warning("The config entry '{}' has no effect in Sardonyx.{}", key, hint);
    }
  }
}

Optimizer::Settings optimizer_settings(const Options& options, const Log& log) {
  Optimizer::Settings settings{options.optimization};
  const std::string* list = config_entry(options, keys::kDisabledOptimizers);
  if (list == nullptr) return settings;
  const std::vector<std::string> known = Optimizer::rewrite_names();
  for (const std::string_view name : split(*list, ",;")) {
    settings.disabled.emplace(name);
    if (std::ranges::find(known, name) == known.end()) {
      log.warning("{} names '{}', which is no rewrite of Sardonyx.{}", keys::kDisabledOptimizers, name,
                  suggestion(name, known));
    }
  }
  return settings;
}

}  // namespace sardonyx
