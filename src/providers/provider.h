#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "graph/kernel.h"
#include "tensor/device_memory.h"

namespace sardonyx {

class Optimizer;
namespace onnx {
struct Model;
struct ModelProto;
}  // namespace onnx

/// A model as it was read, before anything has inferred or rewritten it.
struct PlainModel {
  onnx::Model& model;
  const onnx::ModelProto& proto;
  /// Empty for a model given as bytes.
  const std::filesystem::path& path;
  Optimizer& optimizer;
};

/// Somewhere that nodes can run. A session has a chain of these, in order of preference. Each is made for one
/// attempt to load one model, and outlives its kernels.
///
/// Any error from a method below or from a kernel's `prepare` is a failure to compile. In a run, only
/// `ErrorCode::kProviderFailure` is the provider's failure. A session may fall back from both.
class Provider {
 public:
  virtual ~Provider() = default;

  /// Such as "CPUExecutionProvider".
  virtual std::string_view name() const = 0;

  /// Whether it decides on whole graphs of standard operators, in `survey`, and declines every node later.
  virtual bool decides_in_survey() const { return false; }

  /// Gathers what it wants into regions. It must leave the nodes that are `taken` by earlier providers, which
  /// it may ask once their types are inferred.
  virtual void survey(const PlainModel& /*plain*/, FunctionRef<bool(const Node&)> /*taken*/) {}

  /// Why it cannot run the node, or nothing if it can. Equal reasons are logged together, so leave the node's
  /// name out. To accept a node is to accept all that its subgraphs hold.
  virtual std::optional<std::string> decline(const Node& node) const = 0;

  /// Rewrites the nodes placed on it into the form that it runs. Any provider but the CPU, which is lowered
  /// last, must leave them all in regions, where later rewrites cannot reach them.
  virtual void lower(Graph& graph, Optimizer& optimizer) const = 0;

  /// The kernel for one of its nodes after lowering, and so for a whole region if the node holds one.
  virtual std::unique_ptr<Kernel> compile(Node& node) const = 0;

  /// Whether it has a kernel for each node of that region. Once all rewrites are done, those nodes then take
  /// the region's place, with their names, attributes and constants; the methods below and `compile` see
  /// them.
  virtual bool runs_node_by_node(const Node& /*region*/) const { return false; }

  /// Where its kernels read and write tensors; null for the host's memory. The core uploads constants once,
  /// copies whatever crosses to another space, and gives outputs their memory, also in `Args::allocate`.
  virtual std::shared_ptr<DeviceMemory> memory() const { return nullptr; }
  /// For each concurrent caller, if it has a `memory`. Kernels find it through `RunContext::devices`.
  virtual std::unique_ptr<DeviceQueue> make_queue(const Workspace& caller) const {
    return memory()->make_queue(caller);
  }
  /// The exceptions, such as shapes and axes. A shape rule can read the values of these inputs only. Strings
  /// and containers always lie on the host.
  virtual bool reads_on_host(const Node& /*node*/, size_t /*input*/) const { return false; }
  virtual bool writes_on_host(const Node& /*node*/, size_t /*output*/) const { return false; }
};

}  // namespace sardonyx
