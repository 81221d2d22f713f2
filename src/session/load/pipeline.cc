#include "session/load/pipeline.h"

#include "base/float_mode.h"
#include "base/os/files.h"
#include "base/os/text.h"
#include "kernels/simd/isa.h"
#include "onnx/inventory.h"
#include "onnx/ort_format/ort_format.h"
#include "providers/cpu/growing_caches.h"
#include "session/config/config.h"
#include "session/config/custom_operators.h"
#include "session/config/names.h"
#include "session/load/seeding.h"

namespace sardonyx {
namespace {

void require_all_placed(const Placement& placement, const Options& options) {
  if (placement.unplaced.empty()) return;
  std::string nodes;
  for (const std::string& node : placement.unplaced) nodes += format("  {}\n", node);
  const bool strict = is_strict(options);
  fail(strict ? ErrorCode::kFail : ErrorCode::kNotImplemented,
       "the session's provider cannot run {} of its nodes, and fallback is not allowed:\n{}{}",
       placement.unplaced.size(), nodes, how_to_allow_fallback(strict));
}

/// The content decides how a model is read, so this entry only insists on one format.
void require_stated_format(const ParsedModel& parsed, const Options& options) {
  const std::string* stated = config_entry(options, keys::kLoadedFormat.name);
  if (stated == nullptr || stated->empty()) return;
  // As in ONNX Runtime, any other word means ONNX.
  const bool is_ort = !parsed.translation.empty();
  if ((*stated == "ORT") == is_ort) return;
  fail(ErrorCode::kInvalidProtobuf, "the config entry {} is '{}', but the format is '{}'. Remove the entry",
       keys::kLoadedFormat.name, *stated, is_ort ? "ORT" : "ONNX");
}

onnx::BlockSizes block_sizes(const Options& options) {
  const std::optional<int64_t> stated = config_number(options, keys::kBlockSize);
  require(stated.value_or(8) % 8 == 0, "The config entry {} must be 8 or 16.", keys::kBlockSize.name);
  const std::string_view isa = kernels::supported_isas().back();
  return {stated, isa.starts_with("avx512") || isa.starts_with("neon") ? 16 : 8};
}

}  // namespace

ParsedModel::ParsedModel(const ModelFile& source)
    : path(source.path()), origin(source.file() ? format("'{}'", to_utf8(path)) : "The given data") {
  const std::string_view content = source.file() ? bytes.add(source.file()) : bytes.add(source.bytes());
  try {
    proto = onnx::is_ort_format(content) ? onnx::parse_ort_model(content, origin, translation)
                                         : onnx::parse_model(content, origin);
  } catch (const Error&) {
    bytes.require_unchanged();
    throw;
  }
  if (source.file()) names.adopt(proto);
  bytes.require_unchanged();
  // Parsing has touched a page at the start of every weight, and each fault mapped many more.
  bytes.evict(content.data(), content.size());
}

onnx::ImportSettings import_settings(const ParsedModel& parsed, const Options& options) {
  const std::string* data_folder = config_entry(options, keys::kDataFolder.name);
  const bool allows_unknown_opsets =
      config_flag(options, {keys::kUnknownOpsets, !config_flag(options, keys::kReleasedOpsetsOnly)});
  return {parsed.path,
          to_path(data_folder != nullptr ? *data_folder : ""),
          options.dimensions,
          options.denoted_dimensions,
          options.initializers,
          options.data_files,
          allows_unknown_opsets,
          block_sizes(options),
          options.custom_operators ? options.custom_operators->reader_for(options) : nullptr};
}

template <class Stage>
void Pipeline::naming_the_model(const Stage& stage) {
  try {
    const FloatModeScope mode(false);
    stage();
  } catch (const Error& error) {
    parsed_.bytes.require_unchanged();
    const std::string_view cause = error.what();
    fail(error.code() == ErrorCode::kInvalidArgument ? ErrorCode::kInvalidGraph : error.code(),
         "Cannot load {}: {}{}", parsed_.path.empty() ? "the model" : parsed_.origin, cause,
         cause.ends_with('.') ? "" : ".");
  }
  parsed_.bytes.require_unchanged();
}

Pipeline::Pipeline(const ModelFile& source, const Options& options, const ProviderChain& providers)
    : providers_(providers), parsed_(source) {
  kernels::active_isa();  // Reports a bad SARDONYX_ISA now, and not as the fault of some node.
  const auto warn = [&, log = log_of(options)](std::string text) {
    log.warning("{}", warnings_.emplace_back(std::move(text)));
  };
  const bool grows_caches = config_flag(options, keys::kGrowCaches);
  const onnx::ImportSettings settings = import_settings(parsed_, options);
  if (!providers.is_cpu_alone()) context_writer_ = context_writer_for(parsed_, options);
  naming_the_model([&] {
    require_stated_format(parsed_, options);
    model_ = onnx::import_model(parsed_.proto, parsed_.bytes, settings);
    optimizer_ = std::make_unique<Optimizer>(optimizer_settings(options), model_->symbols, parsed_.bytes);
    const PlainModel plain{*model_, parsed_.proto, parsed_.path, *optimizer_};
    providers.survey(plain);
    if (context_writer_) context_writer_->draft(plain);
    parsed_.proto = {};
    optimizer_->optimize(model_->graph, Stage::kFuse);
  });
  if (model_->warning) warn(*model_->warning);
  for (const std::string& name : model_->unknown_initializers) {
    warn(format("The model has no initializer named '{}', so the one given is not used.", name));
  }
  if (const std::optional<int64_t> seed = process_seed()) seed_random_operators(model_->graph, *seed);
  naming_the_model([&] {
    Graph& graph = model_->graph;
    placement_ = providers.place(graph);
    require_all_placed(placement_, options);
    providers.lower(graph, *optimizer_);
    growing_inputs_ = grows_caches ? grow_caches_in_place(graph) : std::vector<bool>(graph.inputs().size());
    providers.connect(graph);
    verify(graph);
  });
  if (const std::set<std::string>& left = optimizer_->left_unfolded(); !left.empty()) {
    constexpr size_t kMostNamed = 8;
    warn(format(
        "Constant folding has reached its limits, so each run computes these constant nodes, and those "
        "after them: {}{}.",
        std::vector(left.begin(), std::next(left.begin(), std::min(left.size(), kMostNamed))),
        left.size() > kMostNamed ? " and others" : ""));
  }
}

std::shared_ptr<const Program> Pipeline::compile(WeightStore& weights) {
  std::shared_ptr<const Program> program;
  naming_the_model([&] {
    providers_.blaming_devices("failed to compile the model", [&] {
      program = Program::compile(
          model_->graph, model_->symbols,
          [&](Node& node) { return Program::MadeKernel{providers_.compile(node), node.provider->name()}; },
          weights);
    });
  });
  if (context_writer_) context_writer_->save();
  return program;
}

}  // namespace sardonyx
