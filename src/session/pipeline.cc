#include "session/pipeline.h"

#include "base/files.h"
#include "base/float_mode.h"
#include "kernels/isa.h"
#include "onnx/writer.h"
#include "providers/cpu/growing_caches.h"
#include "session/config.h"
#include "session/saving.h"
#include "session/seeding.h"

namespace sardonyx {

ParsedModel::ParsedModel(const ModelSource& source, std::shared_ptr<const MappedFile> opened) {
  std::string_view content;
  if (const auto* file = std::get_if<std::filesystem::path>(&source)) {
    path = *file;
    origin = format("'{}'", path.string());
    content = bytes.add(opened ? std::move(opened) : std::make_shared<MappedFile>(path));
  } else {
    const auto span = std::get<std::span<const std::byte>>(source);
    origin = "The given data";
    content = bytes.add({reinterpret_cast<const char*>(span.data()), span.size()});
  }
  proto = onnx::parse_model(content, origin);
  // Parsing has touched a page at the start of every weight, and each fault mapped many more.
  bytes.evict(content.data(), content.size());
}

template <class Stage>
auto Pipeline::naming_the_model(const Stage& stage) {
  try {
    const FloatModeScope mode(false);
    return stage();
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    fail(error.code() == ErrorCode::kInvalidArgument ? ErrorCode::kInvalidGraph : error.code(),
         "Cannot load {}: {}{}", parsed_.path.empty() ? "the model" : parsed_.origin, cause,
         cause.ends_with('.') ? "" : ".");
  }
}

Pipeline::Pipeline(const ModelSource& source, const Options& options, const ProviderChain& providers,
                   std::shared_ptr<const MappedFile> opened)
    : parsed_(source, std::move(opened)) {
  kernels::active_isa();  // Reports a bad SARDONYX_ISA now, and not as the fault of some node.
  const Log log = log_of(options);
  warn_of_misspelt_keys(options, log);
  const bool grows_caches = config_flag(options, keys::kGrowCaches, false);
  const std::string* data_folder = config_entry(options, keys::kDataFolder);
  const onnx::ImportSettings settings{parsed_.path,         data_folder != nullptr ? *data_folder : "",
                                      options.dimensions,   options.denoted_dimensions,
                                      options.initializers, options.data_files};
  const std::optional<onnx::SaveSettings> saving = save_settings(options, parsed_, settings);
  naming_the_model([&] {
    onnx::require_known_sardonyx_opset(parsed_.proto);
    model_ = onnx::import_model(parsed_.proto, parsed_.bytes, settings);
    parsed_.proto = {};
    optimizer_ =
        std::make_unique<Optimizer>(optimizer_settings(options, log), model_->symbols, parsed_.bytes);
    optimizer_->optimize(model_->graph, Stage::kFuse);
  });
  if (saving) onnx::save_model(*model_, parsed_.bytes, *saving);
  for (const std::string& name : model_->unknown_initializers) {
    log.warning("The model has no initializer named '{}', so the one given is not used.", name);
  }
  if (const std::optional<int64_t> seed = process_seed()) seed_random_operators(model_->graph, *seed);
  naming_the_model([&] {
    Graph& graph = model_->graph;
    providers.place(graph);
    providers.lower(graph, *optimizer_);
    growing_inputs_ = grows_caches ? grow_caches_in_place(graph) : std::vector<bool>(graph.inputs().size());
    verify(graph);
  });
}

std::shared_ptr<const Program> Pipeline::compile() {
  return naming_the_model([&] {
    return Program::compile(
        model_->graph,
        [](Node& node) { return Program::MadeKernel{node.provider->compile(node), node.provider->name()}; },
        parsed_.bytes);
  });
}

}  // namespace sardonyx
