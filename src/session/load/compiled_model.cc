#include "session/load/compiled_model.h"

#include <algorithm>
#include <map>

#include "base/process_wide.h"
#include "onnx/tensor_reader.h"
#include "runtime/weight_packer.h"
#include "session/cache/model_cache.h"
#include "session/config/config.h"
#include "session/load/pipeline.h"
#include "session/load/seeding.h"

namespace sardonyx {
namespace {

using SharedModel = std::shared_ptr<const CompiledModel>;

/// The compiled models that sessions hold, by their file, cache and `program_key`. Those under one key differ
/// in their data files.
using Registry = ProcessWide<std::multimap<std::string, std::weak_ptr<const CompiledModel>>>;

std::vector<SharedModel> registered_under(const std::string& key) {
  std::vector<SharedModel> models;  // Outlives the lock, which a model's deleter takes.
  const Registry registry;
  models.reserve(registry->count(key));
  for (auto [entry, end] = registry->equal_range(key); entry != end; ++entry) {
    if (SharedModel model = entry->second.lock()) models.push_back(std::move(model));
  }
  return models;
}

SharedModel register_under(const std::string& key, std::unique_ptr<CompiledModel> compiled) {
  SharedModel model(compiled.release(), [](const CompiledModel* last) {
    delete last;
    std::erase_if(*Registry(), [](const auto& entry) { return entry.second.expired(); });
  });
  Registry()->emplace(key, model);
  return model;
}

/// Any entry that is not known to leave the program alone counts, so that a new one is safe by default.
bool may_affect_program(std::string_view entry) {
  const auto is_harmless = [&](const ConfigKey* key) {
    return key->name == entry && key->leaves_program_alone;
  };
  return std::ranges::none_of(keys::kAll, is_harmless) && !entry.starts_with("session.inter_op");
}

/// Whether loading the model from `path` would read the very data files that `model` was made from.
bool has_same_data(const CompiledModel& model, const std::filesystem::path& path) {
  SourceBytes unused;
  const onnx::TensorReader reader(unused, path);
  try {
    return std::ranges::all_of(model.data_files, [&](const onnx::DataFile& file) {
      return reader.open_data_file(file.location)->identity() == file.identity;
    });
  } catch (const Error&) {
    return false;  // Loading reports it.
  }
}

SharedModel find_living(const std::string& key, const std::filesystem::path& path) {
  for (const SharedModel& model : registered_under(key)) {
    if (has_same_data(*model, path) && (!model->mapped || model->mapped->sound_state())) return model;
  }
  return nullptr;
}

}  // namespace

std::string program_key(const Options& options, const ProviderChain& providers) {
  std::string key = format("level {}", static_cast<int>(options.optimization));
  const auto add = [&](std::string_view kind, std::string_view name, std::string_view value) {
    key += format(" {} {}:{} {}:{}", kind, name.size(), name, value.size(), value);
  };
  for (const ProviderChoice& provider : providers.choices()) {
    add("provider", provider.name, "");
    for (const auto& [name, value] : provider.options) add("option", name, value);
  }
  for (const auto& [name, size] : options.dimensions) add("dimension", name, std::to_string(size));
  for (const auto& [name, size] : options.denoted_dimensions) add("denotation", name, std::to_string(size));
  if (process_seed()) add("seeded", "", "");
  for (const auto& [name, value] : options.config) {
    if (may_affect_program(name)) add("entry", name, value);
  }
  return key;
}

std::unique_ptr<CompiledModel> describe_model(Pipeline& pipeline) {
  const onnx::Model& model = pipeline.model();
  auto compiled = std::make_unique<CompiledModel>(CompiledModel{Interface(model),
                                                                model.metadata,
                                                                {},
                                                                pipeline.growing_inputs(),
                                                                model.data_files,
                                                                pipeline.take_placement(),
                                                                draws_from_seed(model.graph)});
  for (Optimizer::Note& note : pipeline.rewrites()) {
    compiled->rewrites.push_back(
        {std::string(note.rule), std::move(note.node), std::move(note.declined_because)});
  }
  return compiled;
}

std::unique_ptr<CompiledModel> compile_model(Pipeline& pipeline, ThreadPool& pool, bool shares_weights) {
  std::unique_ptr<CompiledModel> compiled = describe_model(pipeline);
  WeightPacker weights(pipeline.source(), pool, shares_weights);
  compiled->program = pipeline.compile(weights);
  return compiled;
}

SharedModel compile_or_share(const ModelFile& source, const Options& options, const ProviderChain& providers,
                             ThreadPool& pool) {
  const bool follows_from_files = source.file() && options.initializers.empty() && options.data_files.empty();
  const bool may_share = follows_from_files && providers.is_cpu_alone() && !options.custom_operators;
  const std::optional<FileIdentity> identity = may_share ? source.file()->identity() : std::nullopt;
  const std::string key =
      identity ? format("{} {} {}", *identity, cache_folder(options), program_key(options, providers)) : "";
  if (SharedModel living = identity ? find_living(key, source.path()) : nullptr) return living;

  std::unique_ptr<CompiledModel> compiled = compile_through_cache(source, options, providers, pool);
  if (!compiled) {
    Pipeline pipeline(source, options, providers);
    compiled = compile_model(pipeline, pool, !options.initializers.empty());
  }
  if (!identity || compiled->draws_from_seed) return compiled;
  // Another thread may have loaded the same model meanwhile.
  if (SharedModel living = find_living(key, source.path())) return living;
  return register_under(key, std::move(compiled));
}

}  // namespace sardonyx
