#pragma once

#include <memory>
#include <string>

#include "c_api/plugin/graph_view.h"
#include "c_api/plugin/instance.h"
#include "graph/kernel.h"

namespace sardonyx::plugin {

/// Has the plugin compile a region's body. Unless it `drops_constants`, each run passes those as inputs too.
std::unique_ptr<Kernel> compile_region(Instance& instance, OrtGraph& body, bool drops_constants);

}  // namespace sardonyx::plugin
