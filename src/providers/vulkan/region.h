#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/kernel.h"
#include "providers/vulkan/device.h"
#include "providers/vulkan/operators.h"

namespace sardonyx::vulkan {

/// A region's nodes over numbered values, with its weights on the device. It is immutable, and shared by
/// callers.
struct Region {
  static constexpr int kNone = -1;

  struct Value {
    /// Its elements are kept only if the host reads them.
    std::optional<Tensor> constant = {};
    /// A position in `weights`.
    int weight = kNone;
    bool host_reads = false;
    bool wanted = false;
  };
  struct Operation {
    const OpDef* op;
    /// Null if the host computes it.
    const Operator* on_device;
    Attributes attributes;
    std::unique_ptr<Kernel> kernel;
    std::string label;
    std::vector<int> inputs;
    std::vector<int> outputs;
  };

  /// Takes the kernels of the body's nodes, and keeps no pointer into it.
  Region(Graph& body, Device& target);

  Device& device;
  std::vector<Value> values;
  std::vector<Operation> operations;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Allocation> weights;
};

/// Runs the body on the device. Each caller records commands when its shapes change, and otherwise resubmits
/// them.
std::unique_ptr<Kernel> compile_region(Graph& body, Device& device);

}  // namespace sardonyx::vulkan
