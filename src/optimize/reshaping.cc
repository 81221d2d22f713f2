#include "optimize/reshaping.h"

#include <algorithm>

namespace sardonyx {
namespace {

Shape unit_axes(const Dims& shape) {
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

const Dims& known_shape(const Edge* edge) {
  if (!edge->type.shape) throw NotKnown{};
  return *edge->type.shape;
}

std::optional<Shape> constant_target(const Dims& from, const Dims& to, bool may_forget) {
  Shape target(to.size());
  const Dim* open = nullptr;
  // As in Reshape's shape rule, axes that are carried over cancel out.
  Dims rest = from;
  Dim others = 1;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_number() && to[axis] != 0) {
      target[axis] = to[axis].number();
    } else if (axis >= from.size() || from[axis] != to[axis]) {
      if (open != nullptr) return std::nullopt;
      open = &to[axis];
      target[axis] = -1;
      continue;
    }
    if (axis < from.size() && from[axis] == to[axis]) {
      rest[axis] = 1;
    } else {
      others = others * to[axis];
    }
  }
  if (open == nullptr) return target;
  return may_forget || floor_div(product(rest), others) == *open ? std::optional(target) : std::nullopt;
}

bool states_its_sizes(const Node& node) {
  if (!node.is("Reshape") || node.inputs[1]->type.element != ElementType::kInt64) return false;
  const std::optional<Dims>& target = node.inputs[1]->type.content;
  const std::optional<Dims>& shape = node.output()->type.shape;
  const auto states = [](const Dim& stated, const Dim& size) { return stated == -1 || stated == size; };
  return target && shape && std::ranges::equal(*target, *shape, states);
}

Dims without_unit_axes(Dims shape) {
  std::erase(shape, Dim(1));
  return shape;
}

Edge* move_unit_axes(Builder& graph, Edge* x, const Dims& from, const Dims& to) {
  if (from == to) return x;
  if (const auto target = constant_target(from, to)) return graph.reshape(x, *target);
  if (const Shape axes = unit_axes(from); !axes.empty()) x = graph.emit("Squeeze", {x, graph.ints(axes)});
  if (const Shape axes = unit_axes(to); !axes.empty()) x = graph.emit("Unsqueeze", {x, graph.ints(axes)});
  return x;
}

}  // namespace sardonyx
