// An 8-bit code has 256 values, so whatever is computed from one code alone is looked up in a table. The
// table is those same nodes, applied to every code and folded.

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "optimize/rules/quantization.h"

namespace sardonyx {
namespace {

constexpr std::string_view kLookup = "sardonyx.ByteLookup";
constexpr std::string_view kArithmetic = "microsoft.QLinearAdd|microsoft.QLinearMul";

/// The nodes that compute a root's codes from those of one source, element by element.
class CodeFunction {
 public:
  explicit CodeFunction(const Node& root) : rank_(root.output()->type.rank()) {
    if (!holds_bytes(root.output()) || !add(root)) source_ = nullptr;
  }

  bool is_worth_a_table() const { return source_ != nullptr && rank_ >= 0 && source_->type.rank() == rank_; }

  Edge* emit_lookup(Builder& graph) const {
    // It has the source's rank, since PRelu's slope may not have more axes than its input.
    Shape shape(std::max(rank_, 1), 1);
    shape.back() = kCodes;
    Tensor codes(source_->type.element, shape);
    auto* bytes = static_cast<uint8_t*>(codes.raw_data());
    std::iota(bytes, bytes + kCodes, uint8_t{0});
    std::unordered_map<const Edge*, Edge*> tables{{source_, graph.constant(std::move(codes))}};
    for (const Node* node : nodes_) {
      const auto table_of = [&](Edge* input) { return tables.contains(input) ? tables[input] : input; };
      Edge* table = graph.repeat(*node, transformed(node->inputs, table_of));
      tables[node->output()] = table;
    }
    return graph.emit(kLookup, {source_, graph.reshape(tables[nodes_.back()->output()], {kCodes})});
  }

 private:
  static constexpr int64_t kCodes = 256;
  static constexpr int kMostNodes = 24;

  bool add(const Node& node) {
    if (std::ranges::count(nodes_, &node) > 0) return true;
    const bool is_elementwise = node.op->has(kElementwise) && !node.op->has(kRandom);
    const bool takes_two = node.is_any(kArithmetic);
    if (!is_elementwise && !takes_two && !node.is(kLookup) && !node.is_any("QuantizeLinear|DequantizeLinear"))
      return false;
    if (node.outputs.size() != 1 || !node.inferred || ++visited_ > kMostNodes) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge* input = node.inputs[i];
      if (input == nullptr ||
          (input->constant && (input->constant->size() == 1 || (node.is(kLookup) && i == 1))))
        continue;
      const bool is_operand = is_elementwise || i == 0 || (takes_two && i == 3);
      if (!is_operand || input->constant || !add(input)) return false;
    }
    nodes_.push_back(&node);
    return true;
  }

  bool add(Edge* value) {
    if (holds_bytes(value) && value->made_by(kLookup) == nullptr) {
      const Edge* earlier = std::exchange(source_, value);
      return earlier == nullptr || earlier == value;
    }
    // Integers could fail on a code that never occurs, and halves round by rules of their own.
    const bool is_harmless = holds_bytes(value) || Types<float, bool>::contains(value->type.element);
    return is_harmless && value->producer != nullptr && add(*value->producer);
  }

  int rank_;
  int visited_ = 0;
  Edge* source_ = nullptr;
  /// In running order.
  std::vector<const Node*> nodes_;
};

}  // namespace

SARDONYX_RULE(function_of_one_code, .needs = {"QuantizeLinear|microsoft.QLinearAdd|microsoft.QLinearMul"},
              .emits = kLookup) {
  return {"QDQSelectorActionTransformer", Stage::kRecognize, either(op("QuantizeLinear"), op(kArithmetic)),
          [](Match& m) -> Replacement {
            const CodeFunction function(m.root());
            return function.is_worth_a_table() ? function.emit_lookup(m) : Replacement{};
          }};
}

}  // namespace sardonyx
