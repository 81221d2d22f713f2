// `OrtCompileApi`, and the functions that tell whether a compiled model suits a device.

#include <cstring>

#include "base/os/text.h"
#include "c_api/arguments.h"
#include "c_api/refused_apis.h"
#include "c_api/session_options.h"
#include "c_api/status.h"
#include "providers/plugin/plugin_provider.h"
#include "providers/plugin/slots.h"
#include "session/config/keys.h"
#include "session/load/context_model.h"

struct OrtModelCompilationOptions {
  struct Buffer {
    OrtAllocator* allocator;
    void** data;
    size_t* size;
  };

  void set(const sardonyx::ConfigKey& key, std::string value) {
    options.config[std::string(key.name)] = std::move(value);
  }

  sardonyx::Options options;
  std::optional<sardonyx::ModelSource> source = {};
  sardonyx::CompileSettings settings = {};
  std::optional<Buffer> buffer = {};
};

namespace sardonyx::plugin {
namespace {

using Compilation = OrtModelCompilationOptions;
using WriteFunction = OrtStatus* (*)(void* state, const void* bytes, size_t size);

/// Only plugins read it.
constexpr ConfigKey kEmbedMode{"ep.context_embed_mode"};

void compile(const OrtEnv& /*environment*/, const Compilation& compilation) {
  require(compilation.source.has_value(), "No model was given to compile. Set its path or its bytes.");
  CompileSettings settings = compilation.settings;
  std::string model;
  if (compilation.buffer) settings.write = [&](std::string_view bytes) { model += bytes; };
  compile_model(*compilation.source, compilation.options, settings);
  if (!compilation.buffer) return;
  const auto& [allocator, data, size] = *compilation.buffer;
  *data = std::memcpy(c_api::allocate_bytes(*allocator, model.size()), model.data(), model.size());
  *size = model.size();
}

void set_output_slots(c_api::Table& table) {
  using namespace compile_slot;
  table.set<ModelCompilationOptions_SetOutputModelPath>(
      [](Compilation& compilation, const std::filesystem::path& path) {
        require(!path.empty(), "The path of the compiled model is empty.");
        compilation.set(keys::kContextPath, to_utf8(path));
        compilation.settings.write = nullptr;
        compilation.buffer.reset();
      });
  table.set<ModelCompilationOptions_SetOutputModelBuffer>(
      [](Compilation& compilation, OrtAllocator& allocator, void*& data, size_t& size) {
        compilation.buffer = {&allocator, &data, &size};
      });
  table.set<ModelCompilationOptions_SetOutputModelWriteFunc>(
      [](Compilation& compilation, WriteFunction write, void* state) {
        require(write != nullptr, "The function that writes the model is null.");
        compilation.buffer.reset();
        compilation.settings.write = [=](std::string_view bytes) {
          c_api::throw_if_failed(write(state, bytes.data(), bytes.size()));
        };
      });
  table.set<ModelCompilationOptions_SetOutputModelExternalInitializersFile>(
      [](Compilation& compilation, const std::filesystem::path& path, size_t least_bytes) {
        compilation.set(keys::kContextDataFile, to_utf8(path));
        compilation.set(keys::kContextDataLeastBytes, std::to_string(least_bytes));
      });
  table.set<ModelCompilationOptions_SetEpContextEmbedMode>(
      [](Compilation& compilation, bool embeds) { compilation.set(kEmbedMode, embeds ? "1" : "0"); });
  // Plugins name their own files after the model's, even if that goes to memory.
  table.set<ModelCompilationOptions_SetEpContextBinaryInformation>(
      [](Compilation& compilation, const std::filesystem::path& folder, const std::filesystem::path& name) {
        compilation.options.config.try_emplace(std::string(keys::kContextPath.name), to_utf8(folder / name));
      });
}

const c_api::Table* make_table() {
  using namespace compile_slot;
  const std::span refusals = c_api::compile_api_refusals();
  auto* table = new c_api::Table({refusals.begin(), refusals.end()});
  set_output_slots(*table);
  table->set<CreateModelCompilationOptionsFromSessionOptions>(
      [](const OrtEnv& environment, const OrtSessionOptions& given) {
        Options options = c_api::options_for(environment, &given);
        options.optimization = OptimizationLevel::kNone;  // As in ONNX Runtime: the plugin optimises.
        return new Compilation{std::move(options)};
      });
  table->set<ReleaseModelCompilationOptions, c_api::release<Compilation>>();
  table->set<ModelCompilationOptions_SetInputModelPath>(
      [](Compilation& compilation, const std::filesystem::path& path) { compilation.source = path; });
  table->set<ModelCompilationOptions_SetInputModelFromBuffer>([](Compilation& compilation, const void* model,
                                                                 size_t size) {
    compilation.source = c_api::array_of(static_cast<const std::byte*>(model), size, "bytes of the model");
  });
  table->set<ModelCompilationOptions_SetFlags>([](Compilation& compilation, uint32_t flags) {
    compilation.settings.needs_compiled_nodes = (flags & 1U) != 0;
    compilation.settings.keeps_existing_file = (flags & 2U) != 0;
  });
  table->set<ModelCompilationOptions_SetGraphOptimizationLevel>(
      [](Compilation& compilation, GraphOptimizationLevel level) {
        compilation.options.optimization = c_api::optimization_from(level);
      });
  table->set<CompileModel, compile>();
  return table;
}

/// Null if the model has no note of that provider.
char* compatibility_in(const ModelSource& source, std::string_view provider, OrtAllocator& allocator) {
  const Metadata metadata = ModelFile(source).metadata();
  const auto note = metadata.custom.find(format("{}{}", kCompatibilityKey, provider));
  return note != metadata.custom.end() ? c_api::allocated_copy(note->second, allocator) : nullptr;
}

OrtCompiledModelCompatibility judge(const OrtEpDevice* const* first, size_t count,
                                    const char& compatibility) {
  require(count > 0, "At least one device must be given.");
  const std::span devices = c_api::array_without_nulls(first, count, "devices");
  const auto factory = PluginFactory::of(*devices.front());
  if (!factory) return OrtCompiledModelCompatibility::kNotApplicable;
  std::vector<const OrtHardwareDevice*> hardware;
  for (const OrtEpDevice* device : devices) {
    require(device->device.provider == factory->name(), "The devices must all be of one provider.");
    hardware.push_back(factory->device_at(device->device.index).given);
  }
  return factory->judge(hardware, &compatibility);
}

}  // namespace

const c_api::Table& compile_api_table() {
  static const c_api::Table* const table = make_table();
  return *table;
}

void set_compatibility_slots(c_api::Table& api) {
  api.set<c_api::slot::GetModelCompatibilityForEpDevices, judge>();
  api.set<c_api::slot::GetCompatibilityInfoFromModel>(
      [](const std::filesystem::path& path, std::string_view provider, OrtAllocator& allocator) {
        return compatibility_in(path, provider, allocator);
      });
  api.set<c_api::slot::GetCompatibilityInfoFromModelBytes>(
      [](const void* model, size_t size, std::string_view provider, OrtAllocator& allocator) {
        return compatibility_in(
            c_api::array_of(static_cast<const std::byte*>(model), size, "bytes of the model"), provider,
            allocator);
      });
}

}  // namespace sardonyx::plugin
