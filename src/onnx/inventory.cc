#include "onnx/inventory.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "onnx/operator_versions.h"
#include "onnx/ort_layouts/ort_layouts.h"
#include "onnx/tensor_reader.h"
#include "onnx/upgrade.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx::onnx {
namespace {

std::string_view domain_of(const OperatorCount& use) {
  return use.domain == "ai.onnx" ? std::string_view() : use.domain;
}

bool has_operator(std::string_view domain, std::string_view op) {
  return (domain.empty() && op == "Constant") || operator_for(domain, op) != nullptr;
}

bool is_too_new(std::string_view domain, int64_t opset) {
  return opset > newest_known_opset(domain).value_or(opset);
}

bool is_supported(std::string_view domain, std::string_view op, int64_t opset) {
  return has_operator(domain, op) && !is_too_new(domain, opset);
}

bool is_in_full_build_only(const OperatorCount& use) {
  if (is_layout_domain(use.domain)) return layout_ops().empty();
  const std::string_view name = domain_of(use).empty() ? successor_of(use.name) : use.name;
  return left_out_ops().find(format(" {}:{} ", domain_of(use), name)) != std::string_view::npos;
}

void require_known_opsets(const std::vector<OperatorCount>& uses) {
  for (const OperatorCount& use : uses) {
    if (!is_too_new(domain_of(use), use.opset)) continue;
    fail(
        ErrorCode::kNotImplemented,
        "it uses opset {} of {}, where operators may have changed their meaning: this Sardonyx knows them up "
        "to opset {}. Upgrade Sardonyx, or export the model for that opset. To read it as that opset all the "
        "same, set the config entry {} to 1",
        use.opset, use.domain, newest_known_opset(domain_of(use)).value_or(0), kAllowUnknownOpsets);
  }
}

/// The lines that a reduced build's config needs for these operators.
std::string config_lines(const std::vector<OperatorCount>& uses) {
  std::map<std::pair<std::string_view, int64_t>, std::string> names;
  for (const OperatorCount& use : uses) {
    if (is_in_full_build_only(use)) names[{use.domain, use.opset}] += "," + use.name;
  }
  std::string lines;
  for (const auto& [key, list] : names) lines += format("\n{};{};{}", key.first, key.second, list.substr(1));
  return lines;
}

class InventoryTaker {
 public:
  /// The nodes that `custom` has are left out.
  InventoryTaker(const ModelProto& model, bool count_parameters, const CustomReader* custom = nullptr)
      : model_(model), count_parameters_(count_parameters), custom_(custom) {}

  Inventory run() {
    visit(model_.graph, model_.opsets);
    while (!pending_functions_.empty()) {
      const FunctionProto* function = pending_functions_.back();
      pending_functions_.pop_back();
      visit(function->nodes, function->opsets);
    }
    for (const auto& [key, use] : uses_) {
      const auto& [domain, op, opset] = key;
      result_.operators.push_back({std::string(domain.empty() ? "ai.onnx" : domain), std::string(op), opset,
                                   use.first, is_supported(domain, op, opset), std::string(use.second)});
    }
    return result_;
  }

 private:
  void count(const TensorProto& tensor) {
    if (!count_parameters_) return;
    const int64_t elements = element_count(tensor.dims);
    result_.parameter_count = checked_add(result_.parameter_count, elements);
    result_.parameter_bytes =
        checked_add(result_.parameter_bytes, stored_size(element_type_from(tensor.data_type), elements));
  }

  void visit(const GraphProto& graph, const Opsets& opsets) {
    for (const TensorProto& tensor : graph.initializers) count(tensor);
    for (const SparseTensorProto& tensor : graph.sparse_initializers) count(tensor.values);
    visit(graph.nodes, opsets);
  }

  void visit(const std::vector<NodeProto>& nodes, const Opsets& opsets) {
    for (const NodeProto& node : nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) visit(*attribute.graph, opsets);
        const bool holds_tensor = attribute.kind == AttributeProto::kTensor && attribute.reference.empty();
        if (count_parameters_ && holds_tensor && node.op_type == "Constant")
          count(parse_tensor(attribute.message));
      }
      if (custom_ != nullptr && custom_->has(node)) continue;
      if (const FunctionProto* function = model_.function_of(node)) {
        if (seen_functions_.insert(function).second) pending_functions_.push_back(function);
        continue;
      }
      const auto opset = opsets.find(node.domain);
      auto& [count, example] = uses_[{node.domain, node.op_type, opset != opsets.end() ? opset->second : 0}];
      if (count++ == 0) example = node.name;
    }
  }

  const ModelProto& model_;
  bool count_parameters_;
  const CustomReader* custom_;
  Inventory result_;
  std::map<std::tuple<std::string_view, std::string_view, int64_t>, std::pair<int64_t, std::string_view>>
      uses_;
  std::set<const FunctionProto*> seen_functions_;
  std::vector<const FunctionProto*> pending_functions_;
};

}  // namespace

const OpDef* operator_for(std::string_view domain, std::string_view name) {
  for (const OpDef& op : layout_ops()) {
    if (op.domain == domain && op.name == name) return &op;
  }
  return find_op(domain, domain.empty() ? successor_of(name) : name);
}

Inventory take_inventory(const ModelProto& model) { return InventoryTaker(model, true).run(); }

void require_supported_operators(const ModelProto& model, bool allow_unknown_opsets,
                                 const CustomReader* custom) {
  if (const auto own = model.opsets.find(domains::sardonyx);
      own != model.opsets.end() && own->second > kSardonyxOpset) {
    fail(ErrorCode::kNotImplemented,
         "a newer Sardonyx saved it, with version {} of {}, and this one knows only version {}. Upgrade "
         "Sardonyx, or optimise the original model again",
         own->second, domains::sardonyx, kSardonyxOpset);
  }
  std::string missing;
  const std::vector<OperatorCount> uses = InventoryTaker(model, false, custom).run().operators;
  if (!allow_unknown_opsets) require_known_opsets(uses);
  for (const OperatorCount& use : uses) {
    if (has_operator(domain_of(use), use.name) || is_in_full_build_only(use)) continue;
    missing += format("\n  {} ({}, opset {}): {} node{}", use.name, use.domain, use.opset, use.count,
                      use.count == 1 ? "" : "s");
    if (!use.example.empty()) missing += format(", such as '{}'", use.example);
  }
  if (missing.empty()) {
    const std::string lines = config_lines(uses);
    if (lines.empty()) return;
    fail(ErrorCode::kNotImplemented,
         "it uses operators that this reduced build of Sardonyx leaves out. Add these lines:{}\nto the "
         "build's config, and build again",
         lines);
  }
  fail(ErrorCode::kNotImplemented,
       "it uses operators that Sardonyx lacks:{}\nRegister the library that has them, or export the model "
       "without them; docs/users/operators.md lists those that are supported",
       missing);
}

}  // namespace sardonyx::onnx
