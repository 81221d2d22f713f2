#include "optimize/matcher.h"

#include <algorithm>
#include <cmath>

#include "base/function_ref.h"
#include "tensor/element_types.h"

namespace sardonyx {
namespace {

using Kind = Term::Data::Kind;

bool equals_number(const Edge& edge, double number) {
  const std::optional<double> value = edge.scalar();
  if (!value) return false;
  // Numbers that every float type holds exactly must be exact: x * 1.0001 is not x.
  if (number * 4 == std::round(number * 4)) return *value == number;
  // Otherwise allow for four digits, or for a constant that was a float16 before it was widened.
  const double tolerance = edge.type.element == ElementType::kBfloat16 ? 4e-3 : 5e-4;
  const bool could_be_half =
      std::ldexp(*value, 10 - std::ilogb(number)) == std::round(std::ldexp(*value, 10 - std::ilogb(number)));
  return std::abs(*value - number) <= std::abs(number) * (could_be_half ? tolerance : 3e-5);
}

/// A backtracking search. Each step calls `rest` to match whatever remains, and undoes itself if that fails.
class Search {
 public:
  using Rest = FunctionRef<bool()>;

  bool match(const Term& term, Edge* edge, Rest rest) {
    const Term::Data& data = term.data();
    if (edge == nullptr) return false;
    const auto bound = std::ranges::find(bindings_, &data, &Match::Bindings::value_type::first);
    if (bound != bindings_.end()) {
      const bool same =
          bound->second == edge || (data.kind == Kind::kNumber && equals_number(*edge, data.number));
      return same && rest();
    }
    bindings_.emplace_back(&data, edge);
    if (match_new(data, edge, rest)) return true;
    bindings_.pop_back();
    return false;
  }

  const Match::Bindings& bindings() const { return bindings_; }

  /// A result inside the match that something outside it needs, or null.
  const Edge* escaping_result(const Node& root) const {
    const auto is_matched = [&](const Use& use) {
      return std::ranges::any_of(bindings_, [&](const auto& binding) {
        return binding.first->kind == Kind::kOperator && binding.second->producer == use.node;
      });
    };
    for (const auto& [data, edge] : bindings_) {
      if (data->kind != Kind::kOperator || data->may_be_shared || edge->producer == &root) continue;
      if (edge->output_refs > 0 || !std::ranges::all_of(edge->uses, is_matched)) return edge;
    }
    return nullptr;
  }

 private:
  bool match_new(const Term::Data& data, Edge* edge, Rest rest) {
    switch (data.kind) {
      case Kind::kAnything:
        return rest();
      case Kind::kConstant:
        return edge->constant && rest();
      case Kind::kScalar:
        return edge->scalar() && rest();
      case Kind::kNumber:
        return equals_number(*edge, data.number) && rest();
      case Kind::kEither:
        return match(data.operands[0], edge, rest) || match(data.operands[1], edge, rest);
      case Kind::kOperator:
        break;
    }
    const Node* node = edge->producer;
    if (node == nullptr || !node->inferred || node->output() != edge) return false;
    if (data.names != "*" && !node->is_any(data.names)) return false;
    const bool may_swap = node->op->has(kCommutative) && node->inputs.size() == 2 && !data.operands.empty();
    return match_operands(data, *node, 0, false, rest) ||
           (may_swap && match_operands(data, *node, 0, true, rest));
  }

  bool match_operands(const Term::Data& data, const Node& node, size_t i, bool swapped, Rest rest) {
    if (i == data.operands.size()) return rest();
    Edge* input = node.input(swapped && i < 2 ? 1 - i : i);
    return match(data.operands[i], input, [&] { return match_operands(data, node, i + 1, swapped, rest); });
  }

  Match::Bindings bindings_;
};

/// Erases the nodes between `last_old` and `root`, which a rule added before it gave up.
void erase_attempt(Graph& graph, const Node* last_old, const Node& root) {
  while (root.previous != last_old) graph.erase_if_unused(root.previous);
}

}  // namespace

Edge* Match::operator[](const Term& term) const {
  const auto bound = std::ranges::find(*bindings_, &term.data(), &Bindings::value_type::first);
  return bound != bindings_->end() ? bound->second : nullptr;
}

Replacement Match::decline(std::string reason) {
  Replacement replacement;
  replacement.declined_because = std::move(reason);
  return replacement;
}

bool may_match(const Term& pattern, const Node& node) {
  const Term::Data& data = pattern.data();
  if (data.kind == Kind::kEither)
    return may_match(data.operands[0], node) || may_match(data.operands[1], node);
  return data.names == "*" || node.is_any(data.names);
}

Replacement try_rule(const Rule& rule, Graph& graph, Node& root) {
  Replacement result;
  Search search;
  search.match(rule.pattern, root.output(), [&] {
    const Node* last_old = root.previous;
    if (const Edge* escaping = search.escaping_result(root)) {
      if (rule.stage == Stage::kSimplify || !result.declined_because.empty()) return false;
      // By operator, since a value that a rule made has no name.
      result.declined_because =
          format("the result of its {} is also used elsewhere", escaping->producer->op->name);
      return false;
    }
    Match match(graph, root, search.bindings());
    Replacement attempt;
    try {
      attempt = rule.rewrite(match);
    } catch (const NotKnown&) {
      attempt.declined_because = "a size that it needs is not known at load";
    } catch (const Error& error) {
      // Such as an operator that a reduced build lacks. The graph runs without the rewrite too.
      if (error.code() != ErrorCode::kNotImplemented) throw;
      attempt.declined_because = error.what();
    }
    if (attempt.edges.empty()) erase_attempt(graph, last_old, root);
    if (!attempt.edges.empty() || !attempt.declined_because.empty()) result = std::move(attempt);
    return !result.edges.empty();
  });
  return result;
}

}  // namespace sardonyx
