#pragma once

#include <optional>
#include <string>
#include <vector>

#include "providers/selection/chain.h"
#include "providers/selection/failure.h"
#include "sardonyx/registration.h"
#include "session/config/joined_entries.h"
#include "session/load/model_file.h"

namespace sardonyx {

/// Whether a run in which a provider fails moves on to the next.
enum class RunFallback { kIfListed, kAlways, kNever };

/// Which providers a session is to have, and why: the caller's list or policy, joined by the registrations in
/// scope, less the providers that have failed. Every rule on when a provider may be given up is here.
class ProviderPlan {
 public:
  /// If `wants_fastest`, it holds the CPU alone until `choose`.
  ProviderPlan(const ModelFile& model, const Options& options);

  bool wants_fastest() const { return wants_fastest_; }
  /// Puts the device before the CPU. Throws if its registrations cannot be met.
  void choose(const ProviderDevice& device, const ModelFile& model);
  /// For a trial: it logs, saves, caches and profiles nothing.
  void silence();
  void do_without_cache();
  /// For a load that takes no shape for granted.
  void assume_nothing();

  /// The caller's options, with the entries that the providers' registrations add.
  Options options() const;
  std::vector<ConfigEntry> entries() const;
  std::vector<ProviderChain::Link> links() const;

  /// What was chosen and given up, and why: a sentence each.
  const std::vector<std::string>& notes() const { return notes_; }
  void note(std::string sentence, LogLevel level = LogLevel::kInfo);

  /// Drops the provider and logs that, or throws an `Error` if the caller has not allowed it.
  void give_up(const ProviderFailure& failure);
  void give_up_in_run(const ProviderFailure& failure, RunFallback allowed);

  /// The options as the caller gave them.
  Options& asked() { return asked_; }

 private:
  struct Member {
    ProviderChoice choice;
    /// Its place in what the caller asked for; absent if it is here by registration alone.
    std::optional<int> rank = {};
    SharedFactory factory = {};
  };

  void add(const ProviderChoice& choice);
  void add_listed();
  void add_selected(const ModelFile& model);
  void add_by_policy();
  void join_registered();
  void cut_after_cpu();
  void complete(Member& member, const ModelFile& model) const;
  void drop(const ProviderFailure& failure, bool strict);

  std::vector<Member>::iterator find(std::string_view provider);
  std::vector<ScopedProvider> registrations_of(std::string_view provider) const;

  Options asked_;
  std::vector<Member> members_;
  std::vector<ScopedProvider> registrations_;
  std::vector<std::string> notes_;
  bool wants_fastest_ = false;
};

/// Calls `load` until no provider fails in it, giving up each that does.
template <class Load>
auto load_by_plan(ProviderPlan& plan, const Load& load) {
  for (;;) {
    try {
      return load();
    } catch (const ProviderFailure& failure) {
      plan.give_up(failure);
    }
  }
}

}  // namespace sardonyx
