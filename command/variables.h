#pragma once

// The variables with which `sardonyx exec` moves a program onto Sardonyx. The native command and the Python
// package's both take them from here. A wrong argument is an `Error` for the user to read.

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "sardonyx/options.h"

namespace sardonyx::command {

using Variables = std::map<std::string, std::string>;

/// NAME[:KEY=VALUE,...]. The name of one of the `known` providers may be in any case, and lack its suffix.
ProviderChoice parse_provider(std::string_view text, std::span<const std::string> known);

struct Overrides {
  /// To set on top of the environment.
  Variables variables;
  /// The models that the options name.
  std::set<std::string> labels;
};

/// For the values of `--set` and of `--provider`.
Overrides parse_overrides(std::span<const std::string> entries, std::span<const std::string> providers,
                          std::span<const std::string> known_providers, const Variables& environment);

/// What to set on top of `environment` for glibc's loader to consult the redirect.so in `folder`.
Variables auditing_variables(const std::string& folder, const Variables& environment);

}  // namespace sardonyx::command
