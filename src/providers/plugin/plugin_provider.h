#pragma once

#include <memory>
#include <string>
#include <utility>

#include "providers/plugin/instance.h"
#include "providers/provider.h"

namespace sardonyx::plugin {

/// Starts the key of the metadata in which a plugin notes what it has compiled a model for. Its name follows.
inline constexpr std::string_view kCompatibilityKey = "ep_compatibility_info.";

/// Asks the instance which nodes it wants, and runs those as compiled regions or with the kernels of its
/// registry.
std::unique_ptr<Provider> make_plugin_provider(std::unique_ptr<Instance> instance);

/// What a plugin has left to be saved in place of a region.
struct SavedRegion {
  /// Null unless the plugin has compiled the region and made an EPContext node.
  const OrtNode* context = nullptr;
  std::string compatibility = {};
};
SavedRegion saved_form_of(const Node& region);

}  // namespace sardonyx::plugin
