#pragma once

#include <memory>
#include <string>
#include <vector>

#include "c_api/custom_ops/overload.h"
#include "c_api/hosting/kernel_host.h"
#include "graph/custom_op.h"

namespace sardonyx::custom_ops {

/// What the custom nodes of one session share.
struct SessionFacts : c_api::KernelHost {
  /// Whether a shape that the library or the model announces may be taken for granted until a run breaks it.
  bool assumes_shapes;
};

/// One node of a model, as the file has it, and the overloads that its opset leaves.
struct CustomNode final : CustomOp, std::enable_shared_from_this<CustomNode> {
  CustomNode(std::string_view op_domain, std::string_view op_type);

  std::unique_ptr<Kernel> kernel_for(const Node& node) const override;

  const std::string domain_text;
  const std::string type_text;
  std::shared_ptr<const SessionFacts> session;
  std::vector<Overload> overloads;
  std::string node_name;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// Of each output, as far as the model declares it.
  std::vector<OrtTensorTypeAndShapeInfo> declared_outputs;
};

}  // namespace sardonyx::custom_ops
