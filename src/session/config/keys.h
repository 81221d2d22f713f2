#pragma once

// Every config entry that has an effect. docs/users/configuration.md says which.

#include <cstdint>
#include <limits>
#include <string_view>

#include "cache/settings.h"
#include "onnx/inventory.h"
#include "onnx/ort_layouts/ort_layouts.h"

namespace sardonyx {

struct ConfigKey {
  std::string_view name;
  /// Whether sessions that differ in it may still share a compiled model.
  bool leaves_program_alone = false;
};

/// "0" or "1".
struct FlagKey : ConfigKey {
  bool fallback = false;
};

struct NumberKey : ConfigKey {
  int64_t least = 0;
  int64_t most = std::numeric_limits<int64_t>::max();
  /// Such as " of bytes", for messages.
  std::string_view unit = {};
};

namespace keys {

inline constexpr bool kAtRunTime = true;

inline constexpr NumberKey kThreads{{"session.intra_op_num_threads", kAtRunTime}, 0, 1024};
inline constexpr FlagKey kSpinning{{"session.intra_op.allow_spinning", kAtRunTime}, true};
/// -1 is how ONNX Runtime spells its default.
inline constexpr NumberKey kSpinDuration{{"session.intra_op.spin_duration_us", kAtRunTime}, -1, 1'000'000};
inline constexpr FlagKey kOwnThreads{{"session.use_per_session_threads", kAtRunTime}, true};
inline constexpr ConfigKey kAffinities{"session.intra_op_thread_affinities", kAtRunTime};
inline constexpr FlagKey kFlushDenormals{{"session.set_denormal_as_zero", kAtRunTime}};
inline constexpr NumberKey kMemoryLimit{{"session.memory_limit_bytes"}, 0, NumberKey{}.most, " of bytes"};
inline constexpr ConfigKey kCacheFolder{cache::kFolderEntry, kAtRunTime};
inline constexpr ConfigKey kCacheLimit{cache::kLimitEntry, kAtRunTime};
inline constexpr FlagKey kGrowCaches{{"session.grow_caches_in_place"}};
inline constexpr FlagKey kSkipPadding{{"session.skip_padding"}};
inline constexpr FlagKey kNoCpuFallback{{"session.disable_cpu_ep_fallback"}};
inline constexpr ConfigKey kDisabledOptimizers{"optimization.disable_specified_optimizers"};
inline constexpr FlagKey kUnknownOpsets{{onnx::kAllowUnknownOpsets}};
inline constexpr FlagKey kReleasedOpsetsOnly{{"session.allow_released_opsets_only"}, true};
inline constexpr ConfigKey kDataFolder{"session.model_external_initializers_file_folder_path"};
inline constexpr ConfigKey kLoadedFormat{"session.load_model_format"};
inline constexpr NumberKey kBlockSize{{onnx::kBlockSizeEntry}, 8, 16};
inline constexpr ConfigKey kSavedFormat{"session.save_model_format"};
inline constexpr ConfigKey kSavedDataFile{"session.optimized_model_external_initializers_file_name"};
inline constexpr NumberKey kSavedDataLeastBytes{
    {"session.optimized_model_external_initializers_min_size_in_bytes"}, 0, NumberKey{}.most, " of bytes"};
inline constexpr FlagKey kWritesContext{{"ep.context_enable"}};
inline constexpr ConfigKey kContextPath{"ep.context_file_path"};
inline constexpr ConfigKey kContextDataFile{"ep.context_model_external_initializers_file_name"};
inline constexpr NumberKey kContextDataLeastBytes{
    {"ep.context_model_external_initializers_min_size_in_bytes"}, 0, NumberKey{}.most, " of bytes"};
inline constexpr FlagKey kOptimalContextOnly{{"session.fail_on_suboptimal_compiled_model"}};

inline constexpr const ConfigKey* kAll[] = {&kThreads,
                                            &kSpinning,
                                            &kSpinDuration,
                                            &kOwnThreads,
                                            &kAffinities,
                                            &kFlushDenormals,
                                            &kMemoryLimit,
                                            &kCacheFolder,
                                            &kCacheLimit,
                                            &kGrowCaches,
                                            &kNoCpuFallback,
                                            &kDisabledOptimizers,
                                            &kUnknownOpsets,
                                            &kReleasedOpsetsOnly,
                                            &kDataFolder,
                                            &kSavedFormat,
                                            &kSavedDataFile,
                                            &kSavedDataLeastBytes,
                                            &kLoadedFormat,
                                            &kBlockSize,
                                            &kSkipPadding,
                                            &kWritesContext,
                                            &kContextPath,
                                            &kContextDataFile,
                                            &kContextDataLeastBytes,
                                            &kOptimalContextOnly};

}  // namespace keys
}  // namespace sardonyx
