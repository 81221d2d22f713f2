// Merges, cancels and avoids transpositions.

#include <algorithm>
#include <map>

#include "optimize/reshaping.h"
#include "optimize/rule.h"
#include "tensor/permutation.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = "TransposeOptimizer";

Shape permutation_of(const Node& transpose) {
  return resolve_permutation(transpose.attributes.integers("perm"), known_shape(transpose.output()).size());
}

/// The axes in the list whose size is not 1.
Shape long_axes(Shape axes, const Dims& shape) {
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

bool moves_elements(const Shape& permutation, const Dims& shape) {
  return !std::ranges::is_sorted(long_axes(permutation, shape));
}

/// The runs of axes of `fine` whose sizes multiply to the sizes of `coarse`, if there are such.
std::optional<std::vector<Shape>> group_axes(const Dims& fine, const Dims& coarse) {
  std::vector<Shape> groups(coarse.size());
  int64_t next = 0;
  for (size_t i = 0; i < coarse.size(); ++i) {
    Dim size = 1;
    while (next < std::ssize(fine) && (size != coarse[i] || groups[i].empty() || i + 1 == coarse.size())) {
      size = size * fine[next];
      groups[i].push_back(next++);
    }
    if (size != coarse[i]) return std::nullopt;
  }
  return next == std::ssize(fine) ? std::optional(groups) : std::nullopt;
}

/// The permutation of single axes that a permutation of their groups comes to.
Shape ungrouped(const std::vector<Shape>& groups, const Shape& permutation) {
  Shape axes;
  for (const int64_t group : permutation) axes.insert(axes.end(), groups[group].begin(), groups[group].end());
  return axes;
}

/// The elementwise nodes that compute a Transpose's input, and serve nothing else.
class ElementwiseRegion {
 public:
  explicit ElementwiseRegion(const Node& transpose)
      : transpose_(transpose), permutation_(permutation_of(transpose)) {
    // A node joins after all its users, so `nodes_` is in reverse running order.
    nodes_.push_back(&transpose);
    for (size_t i = 0; i < nodes_.size() && nodes_.size() < kMostNodes; ++i) {
      for (const Edge* input : nodes_[i]->inputs) {
        if (input != nullptr && can_join(*input)) nodes_.push_back(input->producer);
      }
    }
    for (const Node* node : nodes_) {
      for (Edge* input : node->inputs) {
        const bool enters = input != nullptr && !contains(input->producer);
        if (enters && std::ranges::find(entries_, input) == entries_.end()) entries_.push_back(input);
      }
    }
  }

  /// Whether fewer transpositions remain if the values that enter are transposed instead of the result.
  bool pays_to_transpose_entries() const {
    if (nodes_.size() == 1) return false;
    int removed = 0;
    int added = 0;
    for (const Edge* entry : entries_) {
      if (!entry->type.shape || entry->type.rank() > rank()) return false;
      const Node* earlier = entry->type.rank() == rank() ? entry->made_by("Transpose") : nullptr;
      if (earlier != nullptr && earlier->inputs[0]->type.shape) {
        removed += serves_only_region(*entry) ? 1 : 0;
        const Shape merged = permuted(permutation_of(*earlier), permutation_);
        added += moves_elements(merged, known_shape(earlier->inputs[0])) ? 1 : 0;
      } else if (!entry->constant) {
        Dims shape = *entry->type.shape;
        shape.insert(shape.begin(), rank() - shape.size(), 1);
        added += moves_elements(permutation_, shape) ? 1 : 0;
      }
    }
    return added <= removed &&
           std::ranges::any_of(entries_, [](const Edge* entry) { return entry->made_by("Transpose"); });
  }

  Edge* emit_on_transposed_entries(Builder& graph) const {
    std::map<const Edge*, Edge*> moved;
    for (Edge* entry : entries_) {
      Edge*& value = moved[entry] = entry;
      if (without_unit_axes(known_shape(entry)).empty()) continue;
      const Shape missing = numbers_below(rank() - entry->type.rank());
      if (!missing.empty()) value = graph.emit("Unsqueeze", {value, graph.ints(missing)});
      value = graph.transpose(value, permutation_);
    }
    for (size_t i = nodes_.size(); i-- > 1;) {
      const auto inputs = transformed(nodes_[i]->inputs, [&](Edge* input) { return moved[input]; });
      moved[nodes_[i]->output()] = graph.repeat(*nodes_[i], inputs);
    }
    return moved[transpose_.inputs[0]];
  }

 private:
  static constexpr size_t kMostNodes = 32;

  int rank() const { return static_cast<int>(permutation_.size()); }
  bool contains(const Node* node) const { return std::ranges::find(nodes_, node) != nodes_.end(); }
  bool serves_only_region(const Edge& value) const {
    return value.output_refs == 0 &&
           std::ranges::all_of(value.uses, [&](const Use& use) { return contains(use.node); });
  }
  bool can_join(const Edge& value) const {
    const Node* node = value.producer;
    return node != nullptr && node->op->has(kElementwise) && !node->op->has(kRandom) &&
           node->outputs.size() == 1 && value.type.rank() == rank() && !contains(node) &&
           serves_only_region(value);
  }

  const Node& transpose_;
  Shape permutation_;
  std::vector<const Node*> nodes_;
  std::vector<Edge*> entries_;
};

}  // namespace

SARDONYX_RULE(transpose_of_transpose) {
  Var x;
  const Term inner = shared(op("Transpose", x));
  return {kName, Stage::kSimplify, op("Transpose", inner), [=](Match& m) -> Replacement {
            const Shape merged = permuted(permutation_of(m.node(inner)), permutation_of(m.root()));
            return std::ranges::is_sorted(merged) ? m[x] : m.transpose(m[x], merged);
          }};
}

SARDONYX_RULE(transpose_that_moves_nothing) {
  Var x;
  return {kName, Stage::kSimplify, op("Transpose", x), [=](Match& m) -> Replacement {
            if (!m[x]->type.shape || moves_elements(permutation_of(m.root()), known_shape(m[x]))) return {};
            return move_unit_axes(m, m[x], known_shape(m[x]), known_shape(m.root().output()));
          }};
}

SARDONYX_RULE(transposes_around_unit_axes) {
  Var x;
  const Term inner = shared(op("Transpose", x));
  const Term view = shared(op("Reshape|Squeeze|Unsqueeze", inner));
  return {kName, Stage::kSimplify, op("Transpose", view), [=](Match& m) -> Replacement {
            const Dims& shape = known_shape(m[x]);
            const Dims& viewed = known_shape(m[view]);
            if (without_unit_axes(known_shape(m[inner])) != without_unit_axes(viewed)) return {};
            // The view keeps the long axes in order, so each of its own can be traced to one of x.
            const Shape traced = long_axes(permutation_of(m.node(inner)), shape);
            const Shape places = long_axes(numbers_below(viewed.size()), viewed);
            Shape merged = numbers_below(shape.size());
            auto slot = merged.begin();
            for (const int64_t axis : long_axes(permutation_of(m.root()), viewed)) {
              while (shape[slot - merged.begin()] == 1) ++slot;
              *slot++ = traced[std::ranges::find(places, axis) - places.begin()];
            }
            return move_unit_axes(m, m.transpose(m[x], merged), permuted(shape, merged),
                                  known_shape(m.root().output()));
          }};
}

// Exporters fold leading axes into one to transpose a batch of matrices, and unfold them again.
SARDONYX_RULE(transpose_of_grouped_axes) {
  Var x;
  const Term grouped = shared(op("Reshape|Flatten", x));
  const Term transposed = op("Transpose", grouped);
  return {kName, Stage::kSimplify, op("Reshape", transposed), [=](Match& m) -> Replacement {
            const auto groups = group_axes(known_shape(m[x]), known_shape(m[grouped]));
            if (!groups) return {};
            const Shape permutation = ungrouped(*groups, permutation_of(m.node(transposed)));
            if (permuted(known_shape(m[x]), permutation) != known_shape(m.root().output())) return {};
            return m.transpose(m[x], permutation);
          }};
}

// A channels-last image that becomes a sequence of tokens was in the right order all along.
SARDONYX_RULE(transposes_around_grouped_axes) {
  Var x;
  const Term inner = shared(op("Transpose", x));
  const Term grouped = shared(op("Reshape|Flatten", inner));
  return {kName, Stage::kSimplify, op("Transpose", grouped), [=](Match& m) -> Replacement {
            const auto groups = group_axes(known_shape(m[inner]), known_shape(m[grouped]));
            if (!groups) return {};
            const Shape order = ungrouped(*groups, permutation_of(m.root()));
            if (moves_elements(permuted(permutation_of(m.node(inner)), order), known_shape(m[x]))) return {};
            const auto target = constant_target(known_shape(m[x]), known_shape(m.root().output()));
            return target ? m.reshape(m[x], *target) : Replacement{};
          }};
}

SARDONYX_RULE(transposes_around_elementwise) {
  return {kName, Stage::kSimplify, op("Transpose"), [](Match& m) -> Replacement {
            if (!m.root().output()->type.shape) return {};
            const ElementwiseRegion region(m.root());
            return region.pays_to_transpose_entries() ? region.emit_on_transposed_entries(m) : Replacement{};
          }};
}

}  // namespace sardonyx
