#include "c_api/environment.h"

#include "base/error.h"
#include "base/os/text.h"
#include "c_api/api.h"
#include "c_api/device_memory.h"
#include "sardonyx/session.h"
#include "session/config/threads.h"

enum class OrtLanguageProjection : int {};

struct OrtThreadingOptions {
  sardonyx::SharedPoolOptions pool;
  bool flushes_denormals = false;
};

/// Programs fill this in, so the layout is fixed.
struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t log_level;
  const char* log_id;
  OrtLoggingFunction log_function;
  void* log_state;
  const OrtThreadingOptions* threading;
  const OrtKeyValuePairs* config;
};

bool OrtEnv::attach(const std::string& name, std::shared_ptr<void> object) {
  const std::scoped_lock lock(mutex_);
  if (attached_.contains(name)) return false;
  attached_[name] = std::move(object);
  return true;
}

std::shared_ptr<void> OrtEnv::detach(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto entry = attached_.extract(name);
  return entry ? entry.mapped() : nullptr;
}

OrtEnv::SharedMemory OrtEnv::shared_memory() const {
  const std::scoped_lock lock(mutex_);
  return shared_memory_;
}

void OrtEnv::set_shared_memory(const SharedMemory& memory) {
  const std::scoped_lock lock(mutex_);
  shared_memory_ = memory;
}

namespace sardonyx::c_api {
namespace {

// None of these has a destructor, since programs release the environment after `main` has ended.
constinit std::mutex environment_mutex;
OrtEnv* environment = nullptr;
size_t references = 0;

OrtEnv* acquire(const OrtEnvCreationOptions& options) {
  const LogLevel level = log_level_from(options.log_level);
  const std::scoped_lock lock(environment_mutex);
  if (environment == nullptr) {
    auto made = std::make_unique<OrtEnv>();
    LogSink sink = sink_calling(options.log_function, options.log_state,
                                options.log_id != nullptr ? options.log_id : "");
    if (options.threading != nullptr) {
      configure_shared_pool(options.threading->pool);
      made->has_global_threads = true;
      made->flushes_denormals = options.threading->flushes_denormals;
    }
    set_log_level(level);
    set_log_sink(std::move(sink));
    environment = made.release();
  }
  ++references;
  return environment;
}

OrtEnv* acquire(OrtLoggingFunction function, void* state, OrtLoggingLevel level, const char* id,
                const OrtThreadingOptions* threading) {
  return acquire({kApiVersion, static_cast<int>(level), id, function, state, threading, nullptr});
}

void release_environment(OrtEnv* released) {
  const std::scoped_lock lock(environment_mutex);
  if (released == nullptr || released != environment || --references > 0) return;
  const bool had_global_threads = environment->has_global_threads;
  delete std::exchange(environment, nullptr);
  set_log_sink({});
  set_log_level(LogLevel::kWarning);
  if (had_global_threads) configure_shared_pool({});
}

void set_lifetime_slots(Table& table) {
  table.set<slot::CreateEnv>(
      [](OrtLoggingLevel level, const char* id) { return acquire(nullptr, nullptr, level, id, nullptr); });
  table.set<slot::CreateEnvWithCustomLogger>(
      [](OrtLoggingFunction function, void* state, OrtLoggingLevel level, const char* id) {
        return acquire(function, state, level, id, nullptr);
      });
  table.set<slot::CreateEnvWithGlobalThreadPools>(
      [](OrtLoggingLevel level, const char* id, const OrtThreadingOptions& threading) {
        return acquire(nullptr, nullptr, level, id, &threading);
      });
  table.set<slot::CreateEnvWithCustomLoggerAndGlobalThreadPools>(
      [](OrtLoggingFunction function, void* state, OrtLoggingLevel level, const char* id,
         const OrtThreadingOptions& threading) { return acquire(function, state, level, id, &threading); });
  table.set<slot::CreateEnvWithOptions>(
      [](const OrtEnvCreationOptions& options) { return acquire(options); });
  table.set<slot::ReleaseEnv, release_environment>();

  // Sardonyx reports to nobody.
  table.set<slot::EnableTelemetryEvents>([](const OrtEnv* /*environment*/) {});
  table.set<slot::DisableTelemetryEvents>([](const OrtEnv* /*environment*/) {});
  table.set<slot::SetLanguageProjection>(
      [](const OrtEnv* /*environment*/, OrtLanguageProjection /*language*/) {});
}

void set_threading_slots(Table& table) {
  using Threading = OrtThreadingOptions;
  table.set<slot::CreateThreadingOptions>([] { return new Threading; });
  table.set<slot::ReleaseThreadingOptions, release<Threading>>();
  table.set<slot::SetGlobalIntraOpNumThreads>(
      [](Threading& options, int threads) { options.pool.threads = std::max(threads, 0); });
  table.set<slot::SetGlobalInterOpNumThreads>([](Threading& /*options*/, int /*threads*/) {});
  table.set<slot::SetGlobalSpinControl>([](Threading& options, int spins) {
    require(spins == 0 || spins == 1, "SetGlobalSpinControl takes 0 or 1, not {}.", spins);
    options.pool.spins = spins == 1;
  });
  table.set<slot::SetGlobalIntraOpThreadAffinity>(
      [](Threading& options, std::string_view affinities) { options.pool.affinities = affinities; });
  table.set<slot::SetGlobalDenormalAsZero>([](Threading& options) { options.flushes_denormals = true; });
}

void register_arena(OrtEnv& env, const OrtMemoryInfo& info, const OrtArenaCfg* arena) {
  require_host_memory(info);
  env.set_shared_memory({&default_allocator(), arena != nullptr ? arena->limit : 0});
}

void set_shared_allocator_slots(Table& table) {
  table.set<slot::CreateAndRegisterAllocator, register_arena>();
  table.set<slot::CreateAndRegisterAllocatorV2>([](OrtEnv& env, std::string_view /*provider*/,
                                                   const OrtMemoryInfo& info, const OrtArenaCfg* arena,
                                                   const char* const* /*keys*/, const char* const* /*values*/,
                                                   size_t /*count*/) { register_arena(env, info, arena); });
  table.set<slot::RegisterAllocator>([](OrtEnv& env, OrtAllocator& allocator) {
    require_host_memory(info_of(allocator));
    env.set_shared_memory({&allocator});
  });
  table.set<slot::UnregisterAllocator>([](OrtEnv& env, const OrtMemoryInfo& info) {
    require_host_memory(info);
    require(env.shared_memory().allocator != nullptr, "No allocator is registered for '{}'.", info.name);
    env.set_shared_memory({});
  });
  table.set<slot::GetSharedAllocator>([](OrtEnv& env, const OrtMemoryInfo& info) -> OrtAllocator* {
    if (info.device_type != OrtMemoryInfoDeviceType::kCpu) return find_device_allocator(info);
    OrtAllocator* registered = env.shared_memory().allocator;
    return registered != nullptr ? registered : &default_allocator();
  });
}

}  // namespace

LogLevel log_level_from(int number) {
  require(number >= 0 && number <= static_cast<int>(LogLevel::kFatal),
          "A log level is a number from 0 (verbose) to 4 (fatal), not {}.", number);
  return static_cast<LogLevel>(number);
}

LogSink sink_calling(OrtLoggingFunction function, void* state, const std::string& id) {
  if (function == nullptr) return {};
  return [function, state, id](const LogMessage& message) {
    // Bindings split the location at its colon and blank.
    function(state, static_cast<OrtLoggingLevel>(message.level), "sardonyx",
             (message.id.empty() ? id : std::string(message.id)).c_str(), "sardonyx:0 log",
             std::string(message.text).c_str());
  };
}

void set_environment_slots(Table& table) {
  set_lifetime_slots(table);
  set_threading_slots(table);
  set_shared_allocator_slots(table);

  table.set<slot::UpdateEnvWithCustomLogLevel>([](OrtEnv& /*environment*/, OrtLoggingLevel level) {
    set_log_level(log_level_from(static_cast<int>(level)));
  });
  table.set<slot::Logger_GetLoggingSeverityLevel>(
      [](const OrtLogger& logger) { return static_cast<OrtLoggingLevel>(logger.log.level()); });
  table.set<slot::Logger_LogMessage>([](const OrtLogger& logger, OrtLoggingLevel severity,
                                        std::string_view text, const PathCharacter* /*file*/, int /*line*/,
                                        const char* /*function*/) {
    const LogLevel level = log_level_from(static_cast<int>(severity));
    if (level >= logger.log.level()) logger.log.write(level, text);
  });
}

}  // namespace sardonyx::c_api
