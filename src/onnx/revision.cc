#include "onnx/revision.h"

#include <algorithm>
#include <ranges>

#include "onnx/node_order.h"

namespace sardonyx::onnx {
namespace {

/// By how much a folded node may grow the model.
constexpr int64_t kSmallGrowth = 1024;

/// How often each value is read.
using Uses = std::map<std::string_view, int64_t>;

int64_t bytes_of(const Tensor& tensor) {
  if (tensor.type() != ElementType::kString) return stored_size(tensor.type(), tensor.size());
  int64_t bytes = tensor.size();
  for (const std::string& text : tensor.values<std::string>()) bytes += std::ssize(text);
  return bytes;
}

class Reviser {
 public:
  Reviser(const ModelProto& model, TensorReader& tensors, const std::map<std::string, Tensor>& given,
          const NodeFolder* fold)
      : model_(model), tensors_(tensors), given_(given), fold_(fold) {
    if (model.ir_version >= 4) return;
    for (const TensorProto& tensor : model.graph.initializers) fixed_inputs_.insert(tensor.name);
  }

  Revision run() {
    drop_dead(model_.graph);
    fold(model_.graph, nullptr, fold_ != nullptr);
    drop_dead(model_.graph);
    return std::move(revision_);
  }

 private:
  struct Local {
    bool is_constant = false;
    /// A constant's bytes for each of its uses, which is what folding one of them may spend.
    int64_t share = 0;
    int64_t uses_left = 0;
  };

  struct Scope {
    GraphRevision& graph;
    const Uses& uses;
    Scope* outer;
    std::map<std::string_view, Local> locals = {};

    /// Null if no graph defines the name.
    Scope* owner_of(std::string_view name) {
      return locals.contains(name) ? this : outer != nullptr ? outer->owner_of(name) : nullptr;
    }

    void add_constant(std::string_view name, Tensor value) {
      const auto count = uses.find(name);
      if (count == uses.end()) return;
      locals[name] = {true, bytes_of(value) / count->second, count->second};
      graph.constants[name] = std::move(value);
    }
  };

  bool is_fed(const GraphProto& graph, std::string_view input) const {
    return &graph != &model_.graph || !fixed_inputs_.contains(input);
  }

  /// Returns the uses of outer values.
  Uses drop_dead(const GraphProto& graph) {
    const auto [entry, is_new] = revision_.try_emplace(&graph);
    GraphRevision& revised = entry->second;
    if (is_new) revised.nodes = in_running_order(graph.nodes);
    Uses uses;
    for (const ValueInfoProto& output : graph.outputs) ++uses[output.name];
    for (const ValueInfoProto& input : graph.inputs) {
      if (is_fed(graph, input.name)) ++uses[input.name];
    }
    std::set<std::string_view> made;
    for (const NodeProto*& node : std::views::reverse(revised.nodes)) {
      if (std::ranges::any_of(node->outputs, [&](std::string_view name) { return uses.contains(name); })) {
        count_uses(*node, uses);
        made.insert(node->outputs.begin(), node->outputs.end());
      } else {
        node = nullptr;
      }
    }
    std::erase(revised.nodes, nullptr);

    Uses& own = uses_[&graph] = {};
    const auto define = [&](std::string_view name) {
      own.insert(uses.extract(name));
      if (own.contains(name) || made.contains(name)) return;
      revised.dropped.insert(name);
      revised.constants.erase(name);
    };
    for (const ValueInfoProto& input : graph.inputs) define(input.name);
    for (const TensorProto& tensor : graph.initializers) define(tensor.name);
    for (const SparseTensorProto& tensor : graph.sparse_initializers) define(tensor.values.name);
    for (const NodeProto& node : graph.nodes) std::ranges::for_each(node.outputs, define);
    return uses;
  }

  void count_uses(const NodeProto& node, Uses& uses) {
    for (const std::string_view name : node.inputs) {
      if (!name.empty()) ++uses[name];
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graph) continue;
      for (const auto& [name, count] : drop_dead(*attribute.graph)) uses[name] += count;
    }
  }

  void fold(const GraphProto& graph, Scope* outer, bool may_fold) {
    Scope scope{revision_.at(&graph), uses_.at(&graph), outer};
    for (const TensorProto& tensor : graph.initializers) {
      if (!scope.uses.contains(tensor.name)) continue;
      const auto given = given_.find(std::string(tensor.name));
      scope.add_constant(tensor.name, given != given_.end() ? given->second : tensors_.read(tensor));
    }
    for (const SparseTensorProto& tensor : graph.sparse_initializers) scope.locals[tensor.values.name] = {};
    for (const ValueInfoProto& input : graph.inputs) {
      if (is_fed(graph, input.name)) scope.locals[input.name] = {};
    }
    std::vector<const NodeProto*> kept;
    for (const NodeProto* node : scope.graph.nodes) {
      // A function may hold anything, and gives a graph that it is passed other outer values.
      const bool is_operator = may_fold && model_.function_of(*node) == nullptr;
      bool has_subgraph = false;
      for (const AttributeProto& attribute : node->attributes) {
        if (attribute.graph) fold(*attribute.graph, &scope, is_operator);
        has_subgraph = has_subgraph || attribute.graph;
      }
      if (is_operator && !has_subgraph && try_folding(*node, scope)) continue;
      kept.push_back(node);
      for (const std::string_view name : node->outputs) scope.locals[name] = {};
    }
    scope.graph.nodes = std::move(kept);
  }

  bool try_folding(const NodeProto& node, Scope& scope) {
    const auto is_taken = [&](std::string_view name) { return !name.empty() && scope.locals.contains(name); };
    if (std::ranges::any_of(node.outputs, is_taken)) return false;
    if (node.domain.empty() && node.op_type == "Constant" && node.attributes.size() == 1 &&
        node.outputs.size() == 1 && node.attributes[0].kind == AttributeProto::kTensor) {
      scope.add_constant(node.outputs[0], tensors_.read(parse_tensor(node.attributes[0].message)));
      return true;
    }
    std::map<std::string, Tensor> inputs;
    int64_t allowance = kSmallGrowth;
    for (const std::string_view name : node.inputs) {
      if (name.empty()) continue;
      Scope* owner = scope.owner_of(name);
      if (owner == nullptr || !owner->locals[name].is_constant) return false;
      inputs.emplace(name, owner->graph.constants.at(name));
      allowance += owner->locals[name].share;
    }
    const std::vector<Tensor> results = (*fold_)(node, std::move(inputs));
    for (const Tensor& result : results) allowance -= bytes_of(result);
    if (results.empty() || allowance < 0) return false;

    for (const std::string_view name : node.inputs) {
      // So that a long chain of folds does not hold a weight in each of its forms.
      Scope* owner = name.empty() ? nullptr : scope.owner_of(name);
      if (owner != nullptr && --owner->locals[name].uses_left == 0) owner->graph.constants.erase(name);
    }
    auto result = results.begin();
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) scope.add_constant(name, *result++);
    }
    return true;
  }

  const ModelProto& model_;
  TensorReader& tensors_;
  const std::map<std::string, Tensor>& given_;
  const NodeFolder* fold_;
  /// Before IR version 4 every initializer had to be listed as an input, and is a constant all the same.
  std::set<std::string_view> fixed_inputs_;
  Revision revision_;
  /// Of each graph's own values, by its live nodes and its interface.
  std::map<const GraphProto*, Uses> uses_;
};

}  // namespace

Revision revise(const ModelProto& model, TensorReader& tensors, const std::map<std::string, Tensor>& given,
                const NodeFolder* fold) {
  return Reviser(model, tensors, given, fold).run();
}

}  // namespace sardonyx::onnx
