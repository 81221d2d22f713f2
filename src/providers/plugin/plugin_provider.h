#pragma once

#include <memory>
#include <string>

#include "providers/plugin/instance.h"
#include "providers/provider.h"

namespace sardonyx::plugin {

/// Asks the instance which nodes it wants, gathers them into regions, and has it compile those.
std::unique_ptr<Provider> make_plugin_provider(std::string name, std::unique_ptr<Instance> instance);

}  // namespace sardonyx::plugin
