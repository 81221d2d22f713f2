#include "session/config/config.h"

#include <algorithm>
#include <charconv>

namespace sardonyx {

const std::string* config_entry(const Options& options, std::string_view key) {
  const auto entry = options.config.find(std::string(key));
  return entry != options.config.end() ? &entry->second : nullptr;
}

bool config_flag(const Options& options, const FlagKey& key) {
  const std::string* value = config_entry(options, key.name);
  if (value == nullptr) return key.fallback;
  require(*value == "0" || *value == "1", "The config entry {} is '{}', but must be '0' or '1'.", key.name,
          *value);
  return *value == "1";
}

std::optional<int64_t> config_number(const Options& options, const NumberKey& key) {
  const std::string* value = config_entry(options, key.name);
  return value != nullptr ? std::optional(parse_number(*value, key)) : std::nullopt;
}

int64_t parse_number(std::string_view text, const NumberKey& range) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size() && number >= range.least &&
      number <= range.most)
    return number;
  fail("{} holds '{}', but takes a whole number{} from {} {}.", range.name, text, range.unit, range.least,
       range.most == NumberKey{}.most ? "on" : format("to {}", range.most));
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

std::string how_to_allow_fallback(bool strict) {
  if (strict)
    return format("To let the CPU take over, remove the entry {} and list the CPU last.",
                  keys::kNoCpuFallback.name);
  return "To fall back on the CPU, list 'CPUExecutionProvider' after it, or pass fallback=True.";
}

}  // namespace sardonyx
