#pragma once

// How what registrations bring is joined with the caller's own settings.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "sardonyx/registration.h"

namespace sardonyx {

struct ConfigEntry {
  std::string key;
  std::string value;
  /// Who set it, such as "the caller".
  std::string origin;
};

/// Such as "the registration of VulkanExecutionProvider from plugin 'amd'".
std::string origin_of(const ScopedProvider& registration);

/// The caller's entries win, except that lists of disabled optimizers are joined. Throws if two registrations
/// differ on an entry that the caller leaves open.
std::vector<ConfigEntry> joined_entries(const std::map<std::string, std::string>& callers,
                                        std::span<const ScopedProvider> registrations);

/// The same for one provider's options.
std::map<std::string, std::string> joined_options(const std::map<std::string, std::string>& callers,
                                                  std::span<const ScopedProvider> registrations);

}  // namespace sardonyx
