#pragma once

#include <memory>
#include <string>

#include "graph/kernel.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/instance.h"

namespace sardonyx::plugin {

/// Has the plugin compile a region's body. Unless it `drops_constants`, each run passes those as inputs too.
std::unique_ptr<Kernel> compile_region(Instance& instance, OrtGraph& body, bool drops_constants);

}  // namespace sardonyx::plugin
