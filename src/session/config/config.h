#pragma once

#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "sardonyx/options.h"
#include "session/config/keys.h"

namespace sardonyx {

/// A config entry's value, or null.
const std::string* config_entry(const Options& options, std::string_view key);
bool config_flag(const Options& options, const FlagKey& key);
std::optional<int64_t> config_number(const Options& options, const NumberKey& key);

/// Throws, with the name of what holds the text, unless it is a whole number in the range.
int64_t parse_number(std::string_view text, const NumberKey& range);

/// Where a session's messages go.
inline Log log_of(const Options& options) { return Log(options.log_level, options.log_id, options.log_sink); }

/// Whether the CPU is forbidden, even where it is listed.
inline bool is_strict(const Options& options) { return config_flag(options, keys::kNoCpuFallback); }
/// The sentence that ends an error about a fallback that is not allowed.
std::string how_to_allow_fallback(bool strict);

/// The parts of `text` between any of `separators`, trimmed, without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

}  // namespace sardonyx
