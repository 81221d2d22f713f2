#include "session/config/threads.h"

#include "base/os/process.h"
#include "base/os/threads.h"
#include "base/process_wide.h"
#include "session/config/config.h"

namespace sardonyx {
namespace {

/// A count of threads or a processor's number, which `origin` holds.
int parse_count(std::string_view text, int least, std::string_view origin) {
  return static_cast<int>(parse_number(text, {{origin}, least, keys::kThreads.most}));
}

/// 0 if none is set.
int threads_in_environment() {
  constexpr const char* kVariable = "ORT_INTRA_OP_NUM_THREADS";
  const std::string value = os::environment(kVariable);
  return value.empty() ? 0 : parse_count(value, 0, kVariable);
}

/// 0 if none is set.
int threads_in(const Options& options) {
  if (options.intra_threads != 0)
    return parse_count(std::to_string(options.intra_threads), 0, "The thread budget");
  return static_cast<int>(config_number(options, keys::kThreads).value_or(0));
}

int or_default(int threads) {
  if (threads == 0) threads = threads_in_environment();
  return threads > 0 ? threads : os::cpu_budget();
}

std::chrono::microseconds spin_of(const Options& options, std::chrono::microseconds fallback) {
  if (!config_flag(options, keys::kSpinning)) return {};
  const int64_t duration = config_number(options, keys::kSpinDuration).value_or(-1);
  return duration >= 0 ? std::chrono::microseconds(duration) : fallback;
}

/// Such as "1,2;3-4": a group for each worker, of processors counted from 1.
std::vector<std::vector<int>> parse_affinities(std::string_view text, int threads) {
  std::vector<std::vector<int>> groups;
  for (const std::string_view group : split(text, ";")) {
    std::vector<int>& processors = groups.emplace_back();
    for (const std::string_view range : split(group, ",")) {
      const size_t dash = range.find('-');
      const int first = parse_count(range.substr(0, dash), 1, keys::kAffinities.name);
      const int last = dash == std::string_view::npos
                           ? first
                           : parse_count(range.substr(dash + 1), first, keys::kAffinities.name);
      for (int processor = first; processor <= last; ++processor) processors.push_back(processor - 1);
    }
  }
  require(std::ssize(groups) == threads - 1,
          "{} has {} groups, but {} threads need {}: one for each but the caller.", keys::kAffinities.name,
          groups.size(), threads, threads - 1);
  return groups;
}

/// The pools that sessions share. There are several only while sessions differ in how they want to spin, or
/// were made on either side of `configure` or of a change in the process's affinity.
struct SharedPools {
  using Key = std::pair<ThreadPool::Settings, std::vector<int>>;

  /// Its `threads` is 0 where the default applies.
  ThreadPool::Settings configured{.threads = 0};
  std::vector<std::pair<Key, std::weak_ptr<ThreadPool>>> living;
};

std::shared_ptr<ThreadPool> shared_pool_with(ThreadPool::Settings settings) {
  const SharedPools::Key key{settings, os::process_processors()};
  const ProcessWide<SharedPools> pools;
  std::erase_if(pools->living, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [made_for, living] : pools->living) {
    if (auto pool = made_for == key ? living.lock() : nullptr) return pool;
  }
  settings.threads = or_default(settings.threads);
  if (settings.affinities.empty() && key.second != os::thread_processors())
    settings.affinities.assign(settings.threads - 1, key.second);
  auto pool = std::make_shared<ThreadPool>(std::move(settings));
  pools->living.emplace_back(key, pool);
  return pool;
}

}  // namespace

std::shared_ptr<ThreadPool> thread_pool_for(const Options& options) {
  ThreadPool::Settings shared = ProcessWide<SharedPools>()->configured;
  const int threads = threads_in(options);
  const std::string* affinities = config_entry(options, keys::kAffinities.name);
  const bool asks_for_own = threads > 0 || affinities != nullptr;
  if (!config_flag(options, keys::kOwnThreads)) {
    if (asks_for_own) {
      log_of(options).warning(
          "The session's thread budget and affinities are ignored, because use_per_session_threads "
          "is off.");
    }
    return shared_pool_with(shared);
  }
  if (!asks_for_own && threads_in_environment() == 0) {
    shared.spin = spin_of(options, shared.spin);
    return shared_pool_with(shared);
  }
  ThreadPool::Settings settings{or_default(threads)};
  settings.spin = spin_of(options, settings.spin);
  if (affinities != nullptr) settings.affinities = parse_affinities(*affinities, settings.threads);
  return std::make_shared<ThreadPool>(std::move(settings));
}

void configure_shared_pool(const SharedPoolOptions& options) {
  ThreadPool::Settings settings{parse_count(std::to_string(options.threads), 0, "The global pool's size")};
  if (!options.spins) settings.spin = {};
  if (!options.affinities.empty()) {
    settings.threads = or_default(settings.threads);
    settings.affinities = parse_affinities(options.affinities, settings.threads);
  }
  ProcessWide<SharedPools>()->configured = std::move(settings);
}

}  // namespace sardonyx
