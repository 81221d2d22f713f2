// A product with a one-hot encoding picks rows, and whatever is then done to each row can be done at load.

#include <algorithm>
#include <cmath>

#include "optimize/reshaping.h"
#include "optimize/rule.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = "OneHotMatMulFusion";
constexpr std::string_view kLookup = "sardonyx.RowLookup";
/// In elements. Each rewritten node makes a table of its own, if only for a while.
constexpr int64_t kLargestRewrittenTable = int64_t{1} << 20;

bool fits_int64(const Edge* keys) {
  return is_integer(keys->type.element) && keys->type.element != ElementType::kUint64;
}

Replacement look_up(Match& m, Edge* weights, int64_t depth, Edge* keys, ElementType key_type,
                    Attributes attributes) {
  const Tensor& matrix = *weights->constant;
  if (matrix.rank() != 2 || matrix.shape()[0] != depth) return {};
  if (!std::ranges::all_of(to_doubles(matrix), [](double weight) { return std::isfinite(weight); })) {
    return Match::decline("a weight is not finite, so the rows that are multiplied by zero count too");
  }
  if (!kIndices.contains(key_type)) keys = m.cast(keys, ElementType::kInt64);
  return m.emit(kLookup, {m.emit("Pad", {weights, m.ints({0, 0, 1, 0})}), keys}, std::move(attributes));
}

/// Whether all of a constant lies along its last axis.
bool is_row(const Tensor& constant) {
  return constant.rank() == 0 || constant.shape().back() == constant.size();
}

const Node* lookup_in_small_table(const Edge* value) {
  const Node* lookup = value != nullptr ? value->made_by(kLookup) : nullptr;
  const Tensor* table = lookup != nullptr ? lookup->constant(0) : nullptr;
  return table != nullptr && table->size() <= kLargestRewrittenTable ? lookup : nullptr;
}

}  // namespace

SARDONYX_RULE(one_hot_product, .needs = {"OneHot", "MatMul"}, .emits = "Pad|sardonyx.RowLookup") {
  Var keys;
  Scalar depth;
  Constant values;
  Constant weights;
  const Term encoding = shared(op("OneHot", keys, depth, values));
  return {kName, Stage::kSimplify, op("MatMul", either(encoding, shared(op("Cast", encoding))), weights),
          [=](Match& m) -> Replacement {
            const int64_t axis = m.node(encoding).attributes.integer("axis", -1);
            if (!fits_int64(m[keys]) || (axis != -1 && axis != m[keys]->type.rank())) return {};
            const Tensor& off_and_on = *m[values]->constant;
            if (!(kNumbers + kBools).contains(off_and_on.type()) ||
                to_doubles(off_and_on) != std::vector{0.0, 1.0})
              return {};
            return look_up(m, m[weights], to_int(*m[depth]->constant), m[keys], m[keys]->type.element,
                           {{"wraps", int64_t{1}}});
          }};
}

SARDONYX_RULE(comparison_with_range_product, .needs = {"Equal", "MatMul"},
              .emits = "Pad|sardonyx.RowLookup") {
  Var keys;
  Constant range;
  Constant weights;
  return {kName, Stage::kSimplify,
          op("MatMul", shared(op("Cast", shared(op("Equal", keys, range)))), weights),
          [=](Match& m) -> Replacement {
            const Tensor& row = *m[range]->constant;
            const Dims& shape = known_shape(m[keys]);
            if (!fits_int64(m[keys]) || shape.empty() || shape.back() != 1) return {};
            if (!is_row(row) || row.size() == 0 || row.rank() > std::ssize(shape)) return {};
            const std::vector<int64_t> numbers = to_ints(row);
            const auto breaks_run = [](int64_t a, int64_t b) { return b <= a || b - 1 != a; };
            if (std::ranges::adjacent_find(numbers, breaks_run) != numbers.end()) return {};
            return look_up(m, m[weights], row.size(), m.emit("Squeeze", {m[keys], m.ints({-1})}),
                           m[keys]->type.element, {{"first", numbers.front()}});
          }};
}

SARDONYX_RULE(elementwise_into_lookup_table, .needs = {kLookup}) {
  return {kName, Stage::kSimplify, op("*"), [](Match& m) -> Replacement {
            const Node& node = m.root();
            if (!node.op->has(kElementwise) || node.op->has(kRandom) || node.outputs.size() != 1) return {};
            const auto found = std::ranges::find_if(node.inputs, lookup_in_small_table);
            if (found == node.inputs.end() || known_shape(*found) != known_shape(node.output())) return {};
            const Node& first = *(*found)->producer;
            std::vector<Edge*> inputs = node.inputs;
            for (Edge*& input : inputs) {
              if (const Node* lookup = lookup_in_small_table(input)) {
                const bool same_rows = lookup->inputs[1] == first.inputs[1] &&
                                       lookup->attributes == first.attributes &&
                                       lookup->constant(0)->shape() == first.constant(0)->shape();
                if (!same_rows) return {};
                input = lookup->inputs[0];
              } else if (input != nullptr) {
                if (!input->constant || !is_row(*input->constant) || input->constant->size() == 0) return {};
                if (input->type.rank() > 2) input = m.reshape(input, {-1});
              }
            }
            return m.repeat(first, {m.repeat(node, inputs), first.inputs[1]});
          }};
}

}  // namespace sardonyx
