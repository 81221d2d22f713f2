// Matrix products: what surrounds one moves into its weights or its epilogue.

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "optimize/halves.h"
#include "optimize/rule.h"
#include "optimize/rules/activations.h"
#include "optimize/view_tracing.h"

namespace sardonyx {
namespace {

constexpr std::string_view kProducts = "MatMul|sardonyx.TransposedMatMul";

bool is_float_matrix(const Edge* edge) {
  return edge->constant && edge->constant->rank() == 2 && computes_in_float(edge);
}

Edge* as_row(Match& m, Edge* constant, const Node& linear) {
  const int rank = std::max(linear.output()->type.rank(), 1);
  const int64_t columns = linear.constant(1)->shape()[linear.attributes.flag("transB") ? 0 : 1];
  return as_vector_along(m, constant, rank, rank - 1, columns);
}

bool exchanges_last_axes(const Node& transpose) {
  const int rank = transpose.inputs[0]->type.rank();
  const std::vector<int64_t>& order = transpose.attributes.integers("perm");
  if (order.empty() || rank < 2) return rank == 2;
  return std::is_sorted(order.begin(), order.end() - 2) && order[rank - 2] == rank - 1 &&
         order[rank - 1] == rank - 2;
}

}  // namespace

/// Packing reads a matrix in either order, so a transposed copy of the weights need never be made.
SARDONYX_RULE(transposed_operand, .needs = {kProducts}, .emits = "sardonyx.TransposedMatMul") {
  const Var a, b;
  const Term transpose = op("Transpose", b);
  return {"MatmulTransposeFusion", Stage::kFuse, op(kProducts, a, transpose), [=](Match& m) -> Replacement {
            if (!exchanges_last_axes(m.node(transpose))) return {};
            Attributes flags = m.root().attributes;
            flags.set("transB", int64_t{flags.flag("transB") ? 0 : 1});
            return m.emit("sardonyx.TransposedMatMul", {m[a], m[b]}, flags);
          }};
}

SARDONYX_RULE(product_with_weights, .needs = {kProducts}, .emits = "sardonyx.Linear") {
  const Var x;
  const Constant weights;
  return {"MatMulAddFusion", Stage::kFuse, op(kProducts, x, weights), [=](Match& m) -> Replacement {
            if (!is_float_matrix(m[weights])) return {};
            Attributes flags = m.root().attributes;
            Edge* rows = m[x];
            if (flags.flag("transA")) {
              // As a node, the transposition can cancel the one before it.
              Shape order = numbers_below(std::max(rows->type.rank(), 0));
              if (order.size() < 2) return {};
              std::swap(order.end()[-2], order.back());
              rows = m.transpose(rows, order);
              flags.erase("transA");
            }
            return m.emit("sardonyx.Linear", {rows, m[weights]}, flags);
          }};
}

SARDONYX_RULE(linear_scale, .needs = {"sardonyx.Linear", "Mul"}, .emits = "Expand") {
  const Term linear = op("sardonyx.Linear", Var(), Constant());
  const Constant factor;
  return {"MatMulScaleFusion", Stage::kFuse, linear * factor, [=](Match& m) -> Replacement {
            const Node& node = m.node(linear);
            if (node.attributes.has("activation") || node.input(3) != nullptr) return {};
            if (!is_worth_scaling(*node.inputs[1]))
              return Match::decline("its weights are too large to copy for a factor");
            if (is_half_matrix(node.inputs[1]))
              return Match::decline("its weights would no longer fit 16 bits");
            Edge* row = as_row(m, m[factor], node);
            if (row == nullptr || !is_moderate(m[factor]->value())) return {};
            Edge* weights = m.emit(
                "Mul", {node.inputs[1], node.attributes.flag("transB") ? m.reshape(row, {-1, 1}) : row});
            Edge* bias = node.input(2) != nullptr ? m.emit("Mul", {node.inputs[2], row}) : nullptr;
            return m.repeat(node, {node.inputs[0], weights, bias});
          }};
}

SARDONYX_RULE(linear_add, .needs = {"sardonyx.Linear", "Add"}, .emits = "Expand") {
  const Term linear = op("sardonyx.Linear", Var(), Constant());
  const Var addend;
  return {"MatMulAddFusion", Stage::kFuse, linear + addend, [=](Match& m) -> Replacement {
            const Node& node = m.node(linear);
            if (node.attributes.has("activation") || m[addend] == m[linear]) return {};
            Edge* bias = node.input(2);
            Edge* residual = node.input(3);
            if (Edge* row = m[addend]->constant ? as_row(m, m[addend], node) : nullptr) {
              bias = bias != nullptr ? m.emit("Add", {bias, row}) : row;
            } else if (residual == nullptr && may_add_elementwise(*m[linear], *m[addend])) {
              residual = m[addend];
            } else {
              return {};
            }
            return m.repeat(node, {node.inputs[0], node.inputs[1], bias, residual});
          }};
}

SARDONYX_RULE(linear_activation, .needs = {"sardonyx.Linear", kActivations}) {
  const Term linear = op("sardonyx.Linear");
  return {"GemmActivationFusion", Stage::kFuse, op(kActivations, linear),
          [=](Match& m) { return with_activation(m, m.node(linear), "sardonyx.Linear"); }};
}

}  // namespace sardonyx
