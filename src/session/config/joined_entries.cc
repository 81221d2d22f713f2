#include "session/config/joined_entries.h"

#include <algorithm>

#include "base/function_ref.h"
#include "session/config/config.h"

namespace sardonyx {
namespace {

using Settings = std::map<std::string, std::string>;

void join_lists(ConfigEntry& entry, std::string_view more, const std::string& origin) {
  for (const std::string_view name : split(more, ",;")) {
    const std::vector<std::string_view> listed = split(entry.value, ",;");
    if (std::ranges::find(listed, name) == listed.end())
      entry.value += format("{}{}", listed.empty() ? "" : ";", name);
  }
  entry.origin += " and " + origin;
}

std::vector<ConfigEntry> join(const Settings& callers, std::span<const ScopedProvider> registrations,
                              FunctionRef<const Settings&(const ScopedProvider&)> settings_of) {
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : callers) entries.push_back({key, value, "the caller"});
  for (const ScopedProvider& registration : registrations) {
    const std::string origin = origin_of(registration);
    for (const auto& [key, value] : settings_of(registration)) {
      const auto entry = std::ranges::find(entries, key, &ConfigEntry::key);
      if (entry == entries.end()) {
        entries.push_back({key, value, origin});
      } else if (key == keys::kDisabledOptimizers.name) {
        join_lists(*entry, value, origin);
      } else if (entry->value != value) {
        require(
            callers.contains(key),
            "Two registrations conflict on {}: it is '{}' in {}, and '{}' in {}. Undo one, narrow its scope, "
            "or set the value in the session, which wins.",
            key, entry->value, entry->origin, value, origin);
        entry->origin += format(", over '{}' from {}", value, origin);
      }
    }
  }
  return entries;
}

}  // namespace

std::string origin_of(const ScopedProvider& registration) {
  return format("the registration of {}{}{}", registration.provider.name,
                registration.origin.empty() ? "" : " from ", registration.origin);
}

std::vector<ConfigEntry> joined_entries(const Settings& callers,
                                        std::span<const ScopedProvider> registrations) {
  return join(callers, registrations,
              [](const ScopedProvider& each) -> const Settings& { return each.config; });
}

Settings joined_options(const Settings& callers, std::span<const ScopedProvider> registrations) {
  const auto options_of = [](const ScopedProvider& each) -> const Settings& { return each.provider.options; };
  Settings options;
  for (ConfigEntry& entry : join(callers, registrations, options_of))
    options[entry.key] = std::move(entry.value);
  return options;
}

}  // namespace sardonyx
