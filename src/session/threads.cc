#include "session/threads.h"

#include <pthread.h>

#include <charconv>
#include <cstdlib>
#include <mutex>

#include "base/cpu_budget.h"
#include "session/config.h"

namespace sardonyx {
namespace {

constexpr int kMostThreads = 1024;

int parse_number(std::string_view text, int least, std::string_view origin) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end() && number >= least && number <= kMostThreads,
          "{} holds '{}', but takes a whole number from {} to {}.", origin, text, least, kMostThreads);
  return number;
}

/// 0 if none is set.
int requested_threads(const Options& options) {
  if (options.intra_threads != 0)
    return parse_number(std::to_string(options.intra_threads), 0, "The thread budget");
  if (const std::string* entry = config_entry(options, keys::kThreads)) {
    if (const int threads = parse_number(*entry, 0, keys::kThreads); threads > 0) return threads;
  }
  constexpr const char* kVariable = "ORT_INTRA_OP_NUM_THREADS";
  const char* value = std::getenv(kVariable);
  return value != nullptr && *value != '\0' ? parse_number(value, 0, kVariable) : 0;
}

/// Such as "1,2;3-4": a group for each worker, of processors counted from 1.
std::vector<std::vector<int>> parse_affinities(std::string_view text, int threads) {
  std::vector<std::vector<int>> groups;
  for (const std::string_view group : split(text, ";")) {
    std::vector<int>& processors = groups.emplace_back();
    for (const std::string_view range : split(group, ",")) {
      const size_t dash = range.find('-');
      const int first = parse_number(range.substr(0, dash), 1, keys::kAffinities);
      const int last = dash == std::string_view::npos
                           ? first
                           : parse_number(range.substr(dash + 1), first, keys::kAffinities);
      for (int processor = first; processor <= last; ++processor) processors.push_back(processor - 1);
    }
  }
  require(std::ssize(groups) == threads - 1,
          "{} has {} groups, but {} threads need {}: one for each but the caller.", keys::kAffinities,
          groups.size(), threads, threads - 1);
  return groups;
}

std::shared_ptr<ThreadPool> shared_pool() {
  static std::mutex mutex;
  // Held across fork, so that the child does not inherit it locked.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  static auto* const current =
      new std::weak_ptr<ThreadPool>;  // Outlives sessions made while the process exits.
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = current->lock();
  if (!pool) *current = pool = std::make_shared<ThreadPool>(ThreadPool::Settings{default_cpu_budget()});
  return pool;
}

}  // namespace

std::shared_ptr<ThreadPool> thread_pool_for(const Options& options) {
  const int threads = requested_threads(options);
  const bool spins = config_flag(options, keys::kSpinning, true);
  const std::string* affinities = config_entry(options, keys::kAffinities);
  if (threads == 0 && spins && affinities == nullptr) return shared_pool();

  ThreadPool::Settings settings{threads > 0 ? threads : default_cpu_budget()};
  if (!spins) settings.spin = {};
  if (affinities != nullptr) settings.affinities = parse_affinities(*affinities, settings.threads);
  return std::make_shared<ThreadPool>(std::move(settings));
}

}  // namespace sardonyx
