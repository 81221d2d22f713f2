#include "c_api/session_options.h"

#include "base/os/text.h"
#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/environment.h"
#include "c_api/key_values.h"
#include "c_api/value.h"
#include "session/config/config.h"

namespace sardonyx::c_api {
namespace {

using Settings = OrtSessionOptions;

// Of the thread setter and the config entry, the later one wins.
void set_threads(Settings& settings, int threads) {
  settings.options.intra_threads = std::max(threads, 0);
  settings.options.config.erase(std::string(keys::kThreads.name));
}

void add_entry(Settings& settings, std::string_view key, std::string_view value) {
  require(!key.empty(), "A config entry's key must not be empty.");
  if (key == keys::kThreads.name) settings.options.intra_threads = 0;
  settings.options.config[std::string(key)] = value;
}

void read_entry(const Settings& settings, std::string_view key, char* buffer, size_t& size) {
  const std::string* value = config_entry(settings.options, key);
  require(value != nullptr, "There is no config entry '{}'.", key);
  copy_sized_text(*value, buffer, size);
}

void add_initializer(Settings& settings, std::string_view name, const OrtValue& value) {
  const Tensor given = value.unpacked().tensor();
  const bool is_new =
      settings.options.initializers.emplace(name, given.space().is_host() ? given : given.copy_to({})).second;
  require(is_new, "The initializer '{}' has been added already.", name);
}

void add_initializers(Settings& settings, const char* const* names, const OrtValue* const* values,
                      size_t count) {
  array_without_nulls(names, count, "names");
  array_without_nulls(values, count, "initializers");
  for (size_t i = 0; i < count; ++i) add_initializer(settings, names[i], *values[i]);
}

void add_data_files(Settings& settings, const PathCharacter* const* names, char* const* contents,
                    const size_t* sizes, size_t count) {
  array_without_nulls(names, count, "file names");
  array_without_nulls(contents, count, "buffers");
  array_of(sizes, count, "lengths");
  for (size_t i = 0; i < count; ++i) {
    const std::string name = to_utf8(std::filesystem::path(names[i]));
    const bool is_new =
        settings.options.data_files.emplace(name, std::as_bytes(std::span(contents[i], sizes[i]))).second;
    require(is_new, "The file '{}' has been added already.", name);
  }
}

void set_model_slots(Table& table) {
  table.set<slot::SetSessionGraphOptimizationLevel>([](Settings& settings, GraphOptimizationLevel level) {
    settings.options.optimization = optimization_from(level);
  });
  table.set<slot::SetOptimizedModelFilePath>([](Settings& settings, const std::filesystem::path& path) {
    settings.options.optimized_model_path = path;
  });
  table.set<slot::AddFreeDimensionOverride>(
      [](Settings& settings, std::string_view denotation, int64_t size) {
        settings.options.denoted_dimensions[std::string(denotation)] = size;
      });
  table.set<slot::AddFreeDimensionOverrideByName>(
      [](Settings& settings, std::string_view name, int64_t size) {
        settings.options.dimensions[std::string(name)] = size;
      });
  table.set<slot::AddInitializer, add_initializer>();
  table.set<slot::AddExternalInitializers, add_initializers>();
  table.set<slot::AddExternalInitializersFromFilesInMemory, add_data_files>();
}

void set_reporting_slots(Table& table) {
  table.set<slot::EnableProfiling>([](Settings& settings, const std::filesystem::path& prefix) {
    settings.options.profile_prefix = to_utf8(prefix);
  });
  table.set<slot::DisableProfiling>([](Settings& settings) { settings.options.profile_prefix.reset(); });
  table.set<slot::SetSessionLogId>(
      [](Settings& settings, std::string_view id) { settings.options.log_id = id; });
  table.set<slot::SetSessionLogSeverityLevel>([](Settings& settings, int level) {
    settings.options.log_level = level == -1 ? std::nullopt : std::optional(log_level_from(level));
  });
  table.set<slot::SetUserLoggingFunction>([](Settings& settings, OrtLoggingFunction function, void* state) {
    settings.options.log_sink = sink_calling(function, state, "");
  });
}

/// Sardonyx has no arena or memory pattern, never runs nodes side by side, and is always deterministic.
void set_slots_without_effect(Table& table) {
  table.set<slot::EnableCpuMemArena>([](Settings& /*settings*/) {});
  table.set<slot::DisableCpuMemArena>([](Settings& /*settings*/) {});
  table.set<slot::EnableMemPattern>([](Settings& settings) { settings.memory_pattern = true; });
  table.set<slot::DisableMemPattern>([](Settings& settings) { settings.memory_pattern = false; });
  table.set<slot::GetMemPatternEnabled>(
      [](const Settings& settings) -> int { return settings.memory_pattern; });
  table.set<slot::SetSessionExecutionMode>([](Settings& settings, ExecutionMode mode) {
    require(mode == ExecutionMode::kSequential || mode == ExecutionMode::kParallel,
            "An execution mode is 0 or 1, not {}.", static_cast<int>(mode));
    settings.execution_mode = mode;
  });
  table.set<slot::GetSessionExecutionMode>([](const Settings& settings) { return settings.execution_mode; });
  table.set<slot::SetInterOpNumThreads>([](Settings& /*settings*/, int /*threads*/) {});
  table.set<slot::SetDeterministicCompute>([](Settings& /*settings*/, bool /*wanted*/) {});
  table.set<slot::SetSessionLogVerbosityLevel>([](Settings& /*settings*/, int /*level*/) {});
}

}  // namespace

OptimizationLevel optimization_from(GraphOptimizationLevel level) {
  switch (level) {
    case GraphOptimizationLevel::kNone:
      return OptimizationLevel::kNone;
    case GraphOptimizationLevel::kBasic:
      return OptimizationLevel::kBasic;
    case GraphOptimizationLevel::kExtended:
      return OptimizationLevel::kExtended;
    case GraphOptimizationLevel::kLayout:
    case GraphOptimizationLevel::kAll:
      return OptimizationLevel::kAll;
  }
  fail("An optimisation level is 0, 1, 2, 3 or 99, not {}.", static_cast<int>(level));
}

Options options_for(const OrtEnv& environment, const OrtSessionOptions* given) {
  Options options = given != nullptr ? given->options : Options();
  if (environment.flushes_denormals && !config_flag(options, keys::kOwnThreads)) {
    options.config.emplace(keys::kFlushDenormals.name, "1");
  }
  constexpr FlagKey kUsesEnvironmentsMemory{{"session.use_env_allocators"}};
  if (config_flag(options, kUsesEnvironmentsMemory)) {
    options.config.erase(std::string(kUsesEnvironmentsMemory.name));
    const auto [allocator, limit] = environment.shared_memory();
    if (limit > 0) options.config.emplace(keys::kMemoryLimit.name, std::to_string(limit));
    if (allocator != nullptr && allocator != &default_allocator()) {
      log_of(options).warning("Sessions use their own memory, not the allocator given to RegisterAllocator.");
    }
  }
  return options;
}

void set_session_options_slots(Table& table) {
  set_model_slots(table);
  set_reporting_slots(table);
  set_slots_without_effect(table);

  table.set<slot::CreateSessionOptions>([] { return new Settings; });
  table.set<slot::CloneSessionOptions>([](const Settings& settings) { return new Settings(settings); });
  table.set<slot::ReleaseSessionOptions, release<Settings>>();
  table.set<slot::SetIntraOpNumThreads, set_threads>();
  table.set<slot::DisablePerSessionThreads>(
      [](Settings& settings) { add_entry(settings, keys::kOwnThreads.name, "0"); });
  table.set<slot::AddSessionConfigEntry, add_entry>();
  table.set<slot::HasSessionConfigEntry>([](const Settings& settings, std::string_view key) -> int {
    return config_entry(settings.options, key) != nullptr;
  });
  table.set<slot::GetSessionConfigEntry, read_entry>();
  table.set<slot::GetSessionOptionsConfigEntries>(
      [](const Settings& settings) { return new OrtKeyValuePairs(settings.options.config); });
}

}  // namespace sardonyx::c_api
