#pragma once

#include <memory>

#include "c_api/hosting/kernel_info.h"
#include "graph/graph.h"
#include "providers/plugin/instance.h"
#include "providers/plugin/kernel_registry.h"

namespace sardonyx::plugin {

/// The operator of one node that a kernel of a plugin's registry runs. It takes the place of Sardonyx's own,
/// whose promises about memory are not the plugin's.
class RegisteredOp final : public OpDef {
 public:
  /// Gives the viewed node of `graph` this operator, and the inputs and attributes of the model's opset.
  RegisteredOp(Instance& instance, const OrtKernelRegistry::Entry& entry, const OrtNode& view, Graph& graph);

  RegisteredOp(const RegisteredOp&) = delete;
  RegisteredOp& operator=(const RegisteredOp&) = delete;

  /// Null for a node with any other operator.
  static const RegisteredOp* of(const Node& node);

  std::unique_ptr<Kernel> make_kernel() const;

  bool reads_on_host(size_t input) const;
  bool writes_on_host(size_t output) const;

 private:
  class NodeKernel;

  Instance& instance_;
  const OrtKernelRegistry::Entry& entry_;
  OrtKernelInfo info_;
};

}  // namespace sardonyx::plugin
