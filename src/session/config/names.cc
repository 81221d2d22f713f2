#include "session/config/names.h"

#include <algorithm>
#include <span>

#include "session/config/config.h"

namespace sardonyx {
namespace {

/// ONNX Runtime's keys that have nothing to set here. One that ends in a dot or an underscore is a prefix.
constexpr std::string_view kIdleKeys =
    "ep. mlas. memory. session.inter_op. session.inter_op_ session.moe. session.moe_ session.enable_ "
    "session.qdq_ "
    "session.external_data_loader. session.log_ session.function_expansion_ "
    "optimization.constant_folding_max_output_size_in_bytes optimization.enable_cast_chain_elimination "
    "optimization.enable_gelu_approximation optimization.minimal_build_optimizations "
    "session.collect_node_memory_stats_to_file "
    "session.debug_layout_transformation session.disable_aot_function_inlining "
    "session.disable_double_qdq_remover "
    "session.disable_model_compile session.disable_prepacking session.disable_qdq_constant_folding "
    "session.disable_quant_qdq session.dynamic_block_base session.execution_mode "
    "session.force_spinning_stop session.graph_optimization_level "
    "session.graph_optimizations_loop_level session.intra_op.spin_backoff_max "
    "session.layer_assignment_settings "
    "session.node_partition_config_file session.prepack.enable_parallel "
    "session.qdqisint8allowed session.record_ep_graph_assignment_info "
    "session.resource_cuda_partitioning_settings "
    "session.save_external_prepacked_constant_initializers "
    "session.strict_shape_type_inference session.use_deterministic_compute "
    "session.use_device_allocator_for_initializers session.use_env_allocators "
    "session.use_external_initializer_file_buffers_directly session.use_ort_model_bytes_directly "
    "session.use_ort_model_bytes_for_initializers session.x64quantprecision";

/// ONNX Runtime's rewrites whose work is done here under another name.
constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"DoubleQDQPairsRemover", "QDQFinalCleanupTransformer"},
    {"DynamicQuantizeMatMulFusion", "MatMulIntegerToFloatFusion"},
    {"GeluFusionL1", "GeluFusion"},
    {"GeluFusionL2", "GeluFusion"},
    {"GemmSumFusion", "MatMulAddFusion"},
    {"GemmTransposeFusion", "MatmulTransposeFusion"},
    {"LayerNormFusionL1", "LayerNormFusion"},
    {"LayerNormFusionL2", "LayerNormFusion"},
    {"MatMulActivationFusion", "GemmActivationFusion"},
    {"MatMulNBitsFusion", "MatMulAddFusion"},
    {"PreShapeNodeElimination", "ShapeHoisting"},
    {"ReluQuantRewrite", "ClipQuantRewrite"},
    {"RemoveDuplicateCastTransformer", "CastChainElimination"}};

/// ONNX Runtime's rewrites that Sardonyx never makes, so that they are off already.
constexpr std::string_view kAbsentRewrites =
    "BiasDropoutFusion BiasGeluFusion BiasSkipLayerNormFusion BiasSoftmaxFusion ConstantSharing DivMulFusion "
    "EmbedLayerNormFusion GatherSliceToSplitFusion GatherToSliceFusion GeluApproximation "
    "GroupQueryAttentionFusion "
    "LabelEncoderFusion MatMul_BatchNormalization_Fusion NotWhereFusion QDQPropagationTransformer "
    "QDQS8ToU8Transformer SkipLayerNormFusion SliceConcatToSpaceToDepthFusion SwiGluFusion "
    "UnsqueezeElimination";

bool holds(std::span<const std::string> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void append_words(std::vector<std::string>& names, std::string_view words) {
  for (const std::string_view word : split(words, " ")) names.emplace_back(word);
}

std::vector<std::string_view> disabled_names(const Options& options) {
  const std::string* list = config_entry(options, keys::kDisabledOptimizers.name);
  return list != nullptr ? split(*list, ",;") : std::vector<std::string_view>();
}

void warn_of_unknown_key(const std::string& key, const Log& log) {
  std::vector<std::string> known;
  for (const ConfigKey* effective : keys::kAll) known.emplace_back(effective->name);
  if (holds(known, key)) return;
  append_words(known, kIdleKeys);
  const auto is_prefix = [](const std::string& name) { return name.ends_with('.') || name.ends_with('_'); };
  const auto covers_key = [&](const std::string& name) {
    return is_prefix(name) ? key.starts_with(name) : key == name;
  };
  if (std::ranges::any_of(known, covers_key))
    return log.info("The config entry '{}' has no effect in Sardonyx itself.", key);
  std::erase_if(known, is_prefix);
  log.warning("The config entry '{}' is unknown, and has no effect in Sardonyx.{}", key,
              suggestion(key, known));
}

void warn_of_unknown_rewrite(std::string_view name, const Log& log) {
  std::vector<std::string> known = Optimizer::rewrite_names();
  for (const auto& [alias, ours] : kAliases) known.emplace_back(alias);
  append_words(known, kAbsentRewrites);
  if (holds(known, name)) return;
  log.warning("{} names '{}', which is no rewrite of Sardonyx that can be switched off.{}",
              keys::kDisabledOptimizers.name, name, suggestion(name, known));
}

}  // namespace

Optimizer::Settings optimizer_settings(const Options& options) {
  Optimizer::Settings settings{options.optimization};
  settings.skips_padding = config_flag(options, keys::kSkipPadding);
  for (const std::string_view name : disabled_names(options)) {
    settings.disabled.emplace(name);
    for (const auto& [alias, ours] : kAliases) {
      if (alias == name) settings.disabled.emplace(ours);
    }
  }
  return settings;
}

void warn_of_unknown_names(const Options& options, const Log& log) {
  for (const auto& [key, value] : options.config) warn_of_unknown_key(key, log);
  for (const std::string_view name : disabled_names(options)) warn_of_unknown_rewrite(name, log);
}

}  // namespace sardonyx
