#include "session/plan/provider_plan.h"

#include <algorithm>
#include <limits>

#include "base/os/text.h"
#include "optimize/optimizer.h"
#include "providers/cpu/cpu_provider.h"
#include "providers/devices/devices.h"
#include "providers/selection/registration.h"
#include "session/config/config.h"

namespace sardonyx {
namespace {

constexpr std::string_view kFastest = "fastest";

ProviderChoice cpu_choice() { return {std::string(kCpuProviderName)}; }
ProviderChoice choice_of(const ProviderDevice& device) { return {device.provider, {}, {device}}; }

/// Under the keys that ONNX Runtime gives its delegates.
std::map<std::string, std::string> as_entries(const Metadata& metadata) {
  std::map<std::string, std::string> entries = metadata.custom;
  entries["producer_name"] = metadata.producer_name;
  entries["producer_version"] = metadata.producer_version;
  entries["domain"] = metadata.domain;
  entries["model_version"] = std::to_string(metadata.version);
  entries["doc_string"] = metadata.description;
  entries["graph_name"] = metadata.graph_name;
  entries["graph_description"] = metadata.graph_description;
  return entries;
}

ProviderFailure unknown_provider(const std::string& name) {
  std::vector<std::string> names;
  for (const SharedFactory& factory : provider_factories()) names.emplace_back(factory->name());
  const std::string hint =
      name.ends_with("ExecutionProvider") ? "" : suggestion(name + "ExecutionProvider", names);
  return {name, "is not available", format("the providers known here are {}.{}", names, hint)};
}

}  // namespace

ProviderPlan::ProviderPlan(const ModelFile& model, const Options& options)
    : asked_(options),
      registrations_(registrations_for(options.label.value_or(to_utf8(model.path().stem())))) {
  if (!options.providers.empty()) {
    add_listed();
  } else if (options.device_selector) {
    add_selected(model);
  } else {
    add_by_policy();
  }
  asked_.device_selector = nullptr;  // What it holds need not outlive the call.
  if (options.fallback || options.providers.empty() || wants_fastest_) add(cpu_choice());
  cut_after_cpu();
  if (!wants_fastest_) join_registered();
  cut_after_cpu();  // A registration may have put it first.

  std::vector<ProviderFailure> failures;
  for (Member& member : members_) {
    try {
      complete(member, model);
    } catch (const ProviderFailure& failure) {
      failures.push_back(failure);
    }
  }
  for (const ProviderFailure& failure : failures) give_up(failure);
}

void ProviderPlan::add(const ProviderChoice& choice) {
  const auto member = find(choice.name);
  if (member == members_.end()) return members_.push_back({choice, static_cast<int>(members_.size())});
  for (const ProviderDevice& device : choice.devices) {
    std::vector<ProviderDevice>& devices = member->choice.devices;
    if (!devices.empty() && std::ranges::find(devices, device) == devices.end()) devices.push_back(device);
  }
}

void ProviderPlan::add_listed() {
  const std::vector<ProviderChoice>& listed = asked_.providers;
  wants_fastest_ = std::ranges::find(listed, kFastest, &ProviderChoice::name) != listed.end();
  if (wants_fastest_) {
    return require(listed.size() == 1 && listed[0].options.empty(),
                   "'{}' chooses among all providers, so it stands alone and takes no options.", kFastest);
  }
  for (const ProviderChoice& choice : listed) add(choice);
  note(format("The caller lists {}{}.", transformed(listed, &ProviderChoice::name),
              asked_.fallback ? ", and allows fallback" : ""),
       LogLevel::kVerbose);
}

void ProviderPlan::add_selected(const ModelFile& model) {
  const std::vector<ProviderDevice> devices = in_order_of_preference(provider_devices());
  const std::vector<size_t> positions = asked_.device_selector(devices, as_entries(model.metadata()));
  require(!positions.empty() && positions.size() <= kMostSelectedDevices,
          "The selection delegate chose {} devices, but must choose from 1 to {}.", positions.size(),
          kMostSelectedDevices);
  for (const size_t position : positions) {
    require(position < devices.size(), "The selection delegate chose device {}, but was offered only {}.",
            position, devices.size());
    add(choice_of(devices[position]));
    note(format("The selection delegate chose {}.", devices[position]));
  }
}

void ProviderPlan::add_by_policy() {
  const PolicyChoice chosen = choose_by_policy(asked_.device_policy);
  if (chosen.device) add(choice_of(*chosen.device));
  const LogLevel level =
      asked_.device_policy == DevicePolicy::kDefault ? LogLevel::kVerbose : LogLevel::kInfo;
  note(format("{} is used, because {}.", chosen.device ? chosen.device->provider : kCpuProviderName,
              chosen.because),
       chosen.is_fallback ? LogLevel::kWarning : level);
}

/// The CPU runs every node, so those after it need not be started.
void ProviderPlan::cut_after_cpu() {
  const auto cpu = find(kCpuProviderName);
  if (cpu == members_.end()) return;
  for (const Member& unused : std::span(cpu + 1, members_.end())) {
    const std::string& name = unused.choice.name;
    if (find_provider_factory(name)) {
      note(format("{} is not started, because the CPU comes before it and runs every node.", name));
    } else {
      note(unknown_provider(name).what(), LogLevel::kWarning);
    }
  }
  members_.erase(cpu + 1, members_.end());
}

void ProviderPlan::join_registered() {
  std::ptrdiff_t firsts = 0;
  for (const ScopedProvider& registration : registrations_) {
    const bool is_first = registration.position == ScopedProvider::Position::kFirst;
    Member member{{registration.provider.name, {}, registration.provider.devices}};
    if (const auto present = find(member.choice.name); present != members_.end()) {
      if (!is_first || present < members_.begin() + firsts) continue;
      member = std::move(*present);
      members_.erase(present);
    }
    members_.insert(is_first ? members_.begin() + firsts : find(kCpuProviderName), std::move(member));
    firsts += is_first ? 1 : 0;
    note(format("{} joins {}, by {}.", registration.provider.name, is_first ? "first" : "before the CPU",
                origin_of(registration)));
  }
}

/// Finds the member's factory, and the options that its devices and registrations add.
void ProviderPlan::complete(Member& member, const ModelFile& model) const {
  ProviderChoice& choice = member.choice;
  member.factory = find_provider_factory(choice.name);
  if (!member.factory) throw unknown_provider(choice.name);
  if (choice.name != kCpuProviderName || !choice.devices.empty()) {
    const Offer offer = offer_of(*member.factory);
    if (offer.devices.empty())
      throw ProviderFailure(choice.name, "is not available", offer.unavailable_because);
    for (const ProviderDevice& device : choice.devices) {
      require(
          std::ranges::find(offer.devices, device) != offer.devices.end(),
          "{} is not among the devices of {}. Give each provider its own devices, as they are listed now.",
          device, choice.name);
      choice.options.insert(device.options.begin(), device.options.end());
    }
  }
  const std::vector<ScopedProvider> registrations = registrations_of(choice.name);
  if (choice.name != kCpuProviderName &&
      std::ranges::any_of(registrations, &ScopedProvider::needs_static_shapes)) {
    if (const std::vector<std::string> free = model.free_dimensions(asked_); !free.empty()) {
      throw ProviderFailure(choice.name, "is registered as needing static shapes",
                            format("no size is set for {}. Add a free-dimension override for each", free));
    }
  }
  choice.options = joined_options(choice.options, registrations);
}

void ProviderPlan::choose(const ProviderDevice& device, const ModelFile& model) {
  Member member{choice_of(device), -1};
  complete(member, model);
  members_.insert(members_.begin(), std::move(member));
}

void ProviderPlan::silence() {
  asked_.log_level = LogLevel::kFatal;
  asked_.profile_prefix.reset();
  do_without_cache();
  asked_.config.erase(std::string(keys::kWritesContext.name));
}

void ProviderPlan::do_without_cache() { asked_.config[std::string(keys::kCacheFolder.name)].clear(); }

void ProviderPlan::assume_nothing() {
  asked_.config[std::string(keys::kDisabledOptimizers.name)] += format(";{}", kAssumingRewrite);
}

std::vector<ConfigEntry> ProviderPlan::entries() const {
  std::vector<ScopedProvider> in_use;
  for (const Member& member : members_)
    std::ranges::move(registrations_of(member.choice.name), std::back_inserter(in_use));
  return joined_entries(asked_.config, in_use);
}

Options ProviderPlan::options() const {
  Options options = asked_;
  for (ConfigEntry& entry : entries()) options.config[entry.key] = std::move(entry.value);
  return options;
}

std::vector<ProviderChain::Link> ProviderPlan::links() const {
  const bool strict = is_strict(options());
  std::vector<ProviderChain::Link> links;
  for (const Member& member : members_) {
    if (!strict || member.choice.name != kCpuProviderName) links.push_back({member.choice, member.factory});
  }
  if (links.empty()) {
    std::string story;
    for (const std::string& sentence : notes_) story += " " + sentence;
    fail(ErrorCode::kFail,
         "{} forbids the CPU, and the session has no other provider.{} List another first, or remove the "
         "entry.",
         keys::kNoCpuFallback.name, story);
  }
  return links;
}

void ProviderPlan::note(std::string sentence, LogLevel level) {
  if (const Log log = log_of(asked_); log.level() <= level) log.write(level, sentence);
  notes_.push_back(std::move(sentence));
}

void ProviderPlan::give_up(const ProviderFailure& failure) { drop(failure, is_strict(asked_)); }

void ProviderPlan::give_up_in_run(const ProviderFailure& failure, RunFallback allowed) {
  if (allowed == RunFallback::kNever) {
    fail(ErrorCode::kProviderFailure,
         "{} Fallback in runs is switched off; enable_fallback() switches it on.", failure.what());
  }
  if (allowed == RunFallback::kAlways && find(kCpuProviderName) == members_.end())
    members_.push_back(
        {cpu_choice(), std::numeric_limits<int>::max(), find_provider_factory(kCpuProviderName)});
  drop(failure, is_strict(options()));
}

void ProviderPlan::drop(const ProviderFailure& failure, bool strict) {
  const auto failed = find(failure.provider);
  if (failed == members_.end()) fail(ErrorCode::kProviderFailure, "{}", failure.what());
  // A registration is no leave to give up a provider that the caller wants.
  const auto may_follow = [&](const Member& next) {
    return next.rank > failed->rank && !(strict && next.choice.name == kCpuProviderName);
  };
  if (failed->rank && std::ranges::none_of(members_, may_follow))
    fail(ErrorCode::kProviderFailure, "{} {}", failure.what(), how_to_allow_fallback(strict));
  const auto next = members_.erase(failed);
  note(format("{} The session {}.", failure.what(),
              next != members_.end() ? "falls back on " + next->choice.name : "goes on without it"),
       LogLevel::kWarning);
}

std::vector<ProviderPlan::Member>::iterator ProviderPlan::find(std::string_view provider) {
  return std::ranges::find_if(members_, [&](const Member& member) { return member.choice.name == provider; });
}

std::vector<ScopedProvider> ProviderPlan::registrations_of(std::string_view provider) const {
  std::vector<ScopedProvider> found;
  std::ranges::copy_if(registrations_, std::back_inserter(found),
                       [&](const ScopedProvider& each) { return each.provider.name == provider; });
  return found;
}

}  // namespace sardonyx
