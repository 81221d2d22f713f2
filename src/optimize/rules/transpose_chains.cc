// Transpositions with reshapes between them become one: a channel shuffle, or an image cut into patches, then
// takes no more passes in one layout than in another.

#include <algorithm>

#include "optimize/reshaping.h"
#include "optimize/rule.h"
#include "tensor/permutation.h"

namespace sardonyx {
namespace {

/// A source's axes, cut so finely that each transposition moves whole pieces.
class Pieces {
 public:
  explicit Pieces(const Dims& source) : sizes_(source), order_(numbers_below(source.size())) {}

  /// In the source's order.
  const Dims& sizes() const { return sizes_; }
  /// The permutation of those that all the transpositions so far come to.
  const Shape& order() const { return order_; }

  /// False if the sizes of its input cannot be made of pieces.
  bool follow(const Node& transpose) {
    const Dims& shape = known_shape(transpose.inputs[0]);
    Shape ends{0};
    size_t next = 0;
    for (Dim left : shape) {
      while (left != 1) {
        if (next == order_.size() || sizes_.size() >= kMostPieces) return false;
        if (!divides(sizes_[order_[next]], left)) {
          if (!divides(left, sizes_[order_[next]])) return false;
          cut(next, left);
        }
        left = floor_div(left, sizes_[order_[next++]]);
      }
      ends.push_back(static_cast<int64_t>(next));
    }
    const auto is_unit = [&](int64_t piece) { return sizes_[piece] == 1; };
    Shape moved(order_.begin() + ends.back(), order_.end());
    if (!std::ranges::all_of(moved, is_unit)) return false;
    for (const int64_t axis : resolve_permutation(transpose.attributes.integers("perm"), shape.size()))
      moved.insert(moved.end(), order_.begin() + ends[axis], order_.begin() + ends[axis + 1]);
    order_ = std::move(moved);
    return true;
  }

 private:
  static constexpr size_t kMostPieces = 12;

  static bool divides(const Dim& part, const Dim& whole) {
    return part != 0 && whole != 0 && floor_div(whole, part) * part == whole;
  }

  /// Cuts the piece at this place in two, of which the outer has this size.
  void cut(size_t place, const Dim& outer) {
    const int64_t piece = order_[place];
    sizes_.insert(sizes_.begin() + piece + 1, floor_div(sizes_[piece], outer));
    sizes_[piece] = outer;
    for (int64_t& other : order_) other += other > piece ? 1 : 0;
    order_.insert(order_.begin() + static_cast<int64_t>(place) + 1, piece + 1);
  }

  Dims sizes_;
  Shape order_;
};

}  // namespace

SARDONYX_RULE(transposes_around_reshape, .kept_with = "Concat|LayerNormalization|Softmax|Split") {
  const Var x;
  const Term inner = op("Transpose", x);
  return {"TransposeOptimizer", Stage::kGather,
          op("Transpose", op("Reshape|Flatten|Squeeze|Unsqueeze", inner)), [=](Match& m) -> Replacement {
            if (!m[x]->type.shape || !m.root().inputs[0]->type.shape) return {};
            Pieces pieces(known_shape(m[x]));
            if (!pieces.follow(m.node(inner)) || !pieces.follow(m.root())) return {};
            const auto cut = constant_target(known_shape(m[x]), pieces.sizes());
            const auto joined =
                constant_target(permuted(pieces.sizes(), pieces.order()), known_shape(m.root().output()));
            if (!cut || !joined) return {};
            return m.reshape(m.transpose(m.reshape(m[x], *cut), pieces.order()), *joined);
          }};
}

}  // namespace sardonyx
