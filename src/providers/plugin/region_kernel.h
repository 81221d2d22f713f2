#pragma once

#include <memory>
#include <span>
#include <string>

#include "graph/kernel.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/instance.h"

namespace sardonyx::plugin {

/// A group of nodes that a plugin compiles into one.
struct FusedRegion {
  const Graph* body;
  std::string name;
  /// Otherwise each run passes the constants as inputs too.
  bool drops_constants;
  std::unique_ptr<Kernel> kernel = {};
  /// The EPContext node that stands for it in a saved model, if the plugin has made one.
  std::unique_ptr<OrtNode> context = {};
};

/// Sets the last two members of each. A plugin that is given several at once may have them share one context.
void compile_regions(Instance& instance, ViewedModel& model, std::span<FusedRegion> regions);

}  // namespace sardonyx::plugin
