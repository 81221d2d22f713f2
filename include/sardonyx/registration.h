#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sardonyx/export.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// A provider for the sessions whose `Options::label` is in scope, whatever providers their creators list.
struct ScopedProvider {
  enum class Position { kBeforeCpu, kFirst };

  ProviderChoice provider;
  /// Absent means every model.
  std::optional<std::vector<std::string>> only_models = {};
  /// Wins over `only_models`.
  std::vector<std::string> exclude_models = {};
  Position position = Position::kBeforeCpu;
  /// The provider joins only if `Options::dimensions` leaves no dimension of an input free.
  bool needs_static_shapes = false;
  /// Entries for the sessions in which the provider ends up. A session's own entries win.
  std::map<std::string, std::string> config = {};
  /// Who registered it, for messages.
  std::string origin = {};
};

/// Holds for the sessions created from now on, until `undo`. Dropping the handle does not undo it.
class SARDONYX_API Registration {
 public:
  explicit Registration(ScopedProvider provider);

  /// Sessions that exist keep the provider. A second call does nothing.
  void undo() const;

 private:
  std::uint64_t id_;
};

}  // namespace sardonyx
