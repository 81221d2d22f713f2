#pragma once

#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "sardonyx/options.h"

namespace sardonyx {

namespace keys {
inline constexpr std::string_view kDisabledOptimizers = "optimization.disable_specified_optimizers";
inline constexpr std::string_view kNoCpuFallback = "session.disable_cpu_ep_fallback";
inline constexpr std::string_view kThreads = "session.intra_op_num_threads";
inline constexpr std::string_view kSpinning = "session.intra_op.allow_spinning";
inline constexpr std::string_view kSpinDuration = "session.intra_op.spin_duration_us";
inline constexpr std::string_view kOwnThreads = "session.use_per_session_threads";
inline constexpr std::string_view kMemoryLimit = "session.memory_limit_bytes";
inline constexpr std::string_view kAffinities = "session.intra_op_thread_affinities";
inline constexpr std::string_view kFlushDenormals = "session.set_denormal_as_zero";
inline constexpr std::string_view kReleasedOpsetsOnly = "session.allow_released_opsets_only";
inline constexpr std::string_view kGrowCaches = "session.grow_caches_in_place";
inline constexpr std::string_view kDataFolder = "session.model_external_initializers_file_folder_path";
}  // namespace keys

/// A config entry's value, or null.
const std::string* config_entry(const Options& options, std::string_view key);
/// An entry that is "0" or "1".
bool config_flag(const Options& options, std::string_view key, bool fallback);

/// Where a session's messages go.
inline Log log_of(const Options& options) { return Log(options.log_level, options.log_id, options.log_sink); }

/// Whether the CPU is forbidden, even where it is listed.
inline bool is_strict(const Options& options) { return config_flag(options, keys::kNoCpuFallback, false); }
/// The sentence that ends an error about a fallback that is not allowed.
std::string how_to_allow_fallback(bool strict);

/// The parts of `text` between any of `separators`, trimmed, without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

}  // namespace sardonyx
