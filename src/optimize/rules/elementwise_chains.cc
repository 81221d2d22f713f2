// Joins connected float operators into one that passes over memory once: see ops/elementwise/fused.cc.

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "optimize/rule.h"

namespace sardonyx {
namespace {

constexpr std::string_view kFused = "sardonyx.FusedElementwise";
constexpr std::string_view kBinary = "Add|Mul|Sub|Div|Pow|Max|Min|PRelu";
constexpr std::string_view kUnary =
    "Abs|Atan|Ceil|Clip|Cos|Elu|Erf|Exp|Floor|Gelu|HardSigmoid|HardSwish|LeakyRelu|Log|Mish|Neg|Reciprocal|"
    "Relu|Round|Selu|Sigmoid|Sign|Sin|Softplus|Softsign|Sqrt|Swish|Tanh";
// A chain is copied whenever it joins a longer one. The limit keeps that linear in the size of the graph.
constexpr size_t kMostStepsToCopy = 32;

/// Whether the node can be one step of a chain.
bool is_step(const Node& node) {
  if (!node.op->has(kElementwise)) return false;
  const auto is_float = [](const Edge* input) {
    return input == nullptr || (input->type.is_tensor() && input->type.element == ElementType::kFloat);
  };
  if (!std::ranges::all_of(node.inputs, is_float)) return false;
  if (node.is_any(kBinary)) return node.inputs.size() == 2 && node.inputs[1] != nullptr;
  return node.is_any(kUnary) && node.scalar(1, 0) && node.scalar(2, 0);
}

bool is_short_chain(const Node& node) {
  return node.is(kFused) && node.attributes.texts("operators").size() <= kMostStepsToCopy;
}

/// Whether `part` is known to be broadcast in `whole`. In a chain it would be computed again for each copy.
bool is_repeated(const Edge& part, const Edge& whole) {
  if (!part.type.shape || !whole.type.shape) return false;
  const auto long_axes = [](const Dims& shape) {
    return std::ssize(shape) - std::ranges::count(shape, Dim(1));
  };
  return long_axes(*part.type.shape) < long_axes(*whole.type.shape);
}

/// Whether the value will be inside the chain of its only user.
bool joins_its_user(const Edge& edge) {
  if (edge.output_refs > 0 || edge.uses.empty() || edge.uses.size() > 2) return false;
  const Node& user = *edge.uses.front().node;
  return edge.uses.back().node == &user && is_step(user) && !is_repeated(edge, *user.output());
}

/// The root and the nodes that only it needs, in an order in which they can run.
std::vector<const Node*> members_of_chain(const Node& root) {
  std::vector<const Node*> members;
  std::vector<const Node*> pending{&root};
  std::unordered_map<const Edge*, size_t> uses_inside;
  while (!pending.empty()) {
    members.push_back(pending.back());
    pending.pop_back();
    for (const Edge* input : members.back()->inputs) {
      if (input == nullptr || input->producer == nullptr || input->output_refs > 0) continue;
      if (++uses_inside[input] < input->uses.size() || is_repeated(*input, *root.output())) continue;
      const Node& node = *input->producer;
      if (node.inferred && (is_step(node) || is_short_chain(node))) pending.push_back(&node);
    }
  }
  std::ranges::reverse(members);
  return members;
}

class ChainWriter {
 public:
  void add(const Node& node) {
    node.is(kFused) ? add_chain(node) : add_step(node);
    numbers_[node.output()] = std::ssize(operators_) - 1;
  }

  Edge* emit(Builder& graph) {
    // In the order of their names, no attribute has to move another.
    Attributes attributes;
    for (auto& [name, value] : attributes_) attributes.set(name, std::move(value));
    attributes.set("operands", std::move(operands_)).set("operators", std::move(operators_));
    return graph.emit(kFused, std::move(inputs_), std::move(attributes));
  }

 private:
  void add_step(const Node& node) {
    const size_t step = operators_.size();
    operators_.emplace_back(node.op->name);
    operands_.push_back(number_of(node.inputs[0]));
    if (node.is("Clip")) {
      set(step, "min", static_cast<float>(*node.scalar(1, -INFINITY)));
      set(step, "max", static_cast<float>(*node.scalar(2, INFINITY)));
      return;
    }
    if (node.inputs.size() == 2) operands_.push_back(number_of(node.inputs[1]));
    for (const auto& [name, value] : node.attributes.entries()) set(step, name, value);
  }

  void add_chain(const Node& node) {
    const size_t first = operators_.size();
    const std::vector<std::string>& operators = node.attributes.texts("operators");
    operators_.insert(operators_.end(), operators.begin(), operators.end());
    for (const int64_t operand : node.attributes.integers("operands")) {
      operands_.push_back(operand < 0 ? number_of(node.inputs[-1 - operand])
                                      : operand + static_cast<int64_t>(first));
    }
    for (size_t step = 0; step < operators.size(); ++step) {
      const Attributes own = node.attributes.of_part(step);
      for (const auto& [name, value] : own.entries()) set(first + step, name, value);
    }
  }

  void set(size_t step, std::string_view name, Attribute value) {
    attributes_.emplace(format("{}.{}", step, name), std::move(value));
  }

  /// A value that no step has made becomes an input.
  int64_t number_of(Edge* edge) {
    const auto [entry, is_new] = numbers_.try_emplace(edge, -1 - std::ssize(inputs_));
    if (is_new) inputs_.push_back(edge);
    return entry->second;
  }

  std::vector<std::string> operators_;
  std::vector<int64_t> operands_;
  std::map<std::string, Attribute> attributes_;
  std::vector<Edge*> inputs_;
  std::unordered_map<const Edge*, int64_t> numbers_;
};

}  // namespace

SARDONYX_RULE(elementwise_chain, .emits = kFused) {
  return {"ElementwiseChainFusion", Stage::kGather, either(op(kBinary), op(kUnary)),
          [](Match& m) -> Replacement {
            if (!is_step(m.root()) || joins_its_user(*m.root().output())) return {};
            const std::vector<const Node*> members = members_of_chain(m.root());
            if (members.size() == 1) return {};
            ChainWriter chain;
            for (const Node* member : members) chain.add(*member);
            return chain.emit(m);
          }};
}

}  // namespace sardonyx
