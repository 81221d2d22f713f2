// Removes copies that change nothing, or that the next operator makes needless.

#include <algorithm>

#include "optimize/reshaping.h"
#include "optimize/rule.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

bool keeps_shape(const Node& node) {
  return node.inputs[0]->type.shape && node.inputs[0]->type.shape == node.output()->type.shape;
}

/// The pads at the start of every axis and then those at the end, if they are constant.
std::optional<Shape> constant_pads(const Node& pad) {
  if (pad.constant(1) == nullptr || (pad.input(3) != nullptr && pad.constant(3) == nullptr))
    return std::nullopt;
  const size_t rank = known_shape(pad.inputs[0]).size();
  Shape listed = to_ints(*pad.constant(1));
  if (pad.input(3) == nullptr) return listed;
  const Shape axes = to_ints(*pad.constant(3));
  Shape pads(2 * rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], rank);
    pads[axis] = listed[i];
    pads[rank + axis] = listed[axes.size() + i];
  }
  return pads;
}

int joined_axis(const Node& concat) {
  return normalize_axis(concat.attributes.integer("axis"), known_shape(concat.output()).size());
}

}  // namespace

SARDONYX_RULE(copy_of_same_shape, .needs = {"Expand|Tile|Split|CenterCropPad"}) {
  return {"NoopElimination", Stage::kSimplify, op("Expand|Tile|Split|CenterCropPad"),
          [](Match& m) -> Replacement {
            return m.root().outputs.size() == 1 && keeps_shape(m.root()) ? m.root().inputs[0] : Replacement{};
          }};
}

SARDONYX_RULE(slice_of_everything, .needs = {"Slice"}) {
  return {"EliminateSlice", Stage::kSimplify, op("Slice"), [](Match& m) -> Replacement {
            const Node& slice = m.root();
            if (!keeps_shape(slice)) return {};
            const bool forwards =
                slice.input(4) == nullptr ||
                (slice.constant(4) != nullptr &&
                 std::ranges::all_of(to_ints(*slice.constant(4)), [](int64_t step) { return step > 0; }));
            return forwards ? slice.inputs[0] : Replacement{};
          }};
}

SARDONYX_RULE(pad_of_nothing, .needs = {"Pad"}) {
  return {"NoopElimination", Stage::kSimplify, op("Pad"), [](Match& m) -> Replacement {
            const Tensor* pads = m.root().constant(1);
            const bool none = pads != nullptr && std::ranges::count(to_ints(*pads), 0) == pads->size();
            return none ? m.root().inputs[0] : Replacement{};
          }};
}

SARDONYX_RULE(gather_of_only_slice, .needs = {"Gather"}) {
  Var x;
  Scalar index;
  return {"NoopElimination", Stage::kSimplify, op("Gather", x, index), [=](Match& m) -> Replacement {
            if (!m[x]->type.shape || (m[index]->scalar() != 0.0 && m[index]->scalar() != -1.0)) return {};
            const Dims& shape = known_shape(m[x]);
            if (shape[normalize_axis(m.root().attributes.integer("axis", 0), shape.size())] != 1) return {};
            return move_unit_axes(m, m[x], shape, known_shape(m.root().output()));
          }};
}

// Takes in the parts of inner Concats, and drops empty parts.
SARDONYX_RULE(flat_concat, .needs = {"Concat"}) {
  return {"ConcatFusion", Stage::kSimplify, op("Concat"), [](Match& m) -> Replacement {
            const Node& concat = m.root();
            if (concat.inputs.size() == 1) return concat.inputs[0];
            if (!concat.output()->type.shape) return {};
            const int axis = joined_axis(concat);
            std::vector<Edge*> parts;
            for (Edge* part : concat.inputs) {
              const Node* inner =
                  part->is_used_once() && part->type.shape ? part->made_by("Concat") : nullptr;
              if (inner != nullptr && inner->inferred && joined_axis(*inner) == axis) {
                parts.insert(parts.end(), inner->inputs.begin(), inner->inputs.end());
              } else if (!part->type.shape || known_shape(part)[axis] != 0) {
                parts.push_back(part);
              }
            }
            if (parts.empty() || parts == concat.inputs) return {};
            return m.emit("Concat", parts, concat.attributes);
          }};
}

SARDONYX_RULE(expand_before_broadcast, .needs = {"Expand"}) {
  const Term root = op("Add|Sub|Mul|Div|Where|And|Or|Equal|Less|Greater|LessOrEqual|GreaterOrEqual");
  return {"ExpandElimination", Stage::kSimplify, root, [](Match& m) -> Replacement {
            const Node& node = m.root();
            for (size_t i = 0; i < node.inputs.size(); ++i) {
              const Node* expand = node.inputs[i]->made_by("Expand");
              if (expand == nullptr || !expand->inferred) continue;
              std::vector<Edge*> inputs = node.inputs;
              inputs[i] = expand->inputs[0];
              Dims shape;
              for (const Edge* input : inputs) shape = broadcast(shape, known_shape(input));
              if (shape == known_shape(node.output())) return m.repeat(node, inputs);
            }
            return {};
          }};
}

// A pool would not do: its padding is no zero.
SARDONYX_RULE(zero_pad_before_conv, .needs = {"Pad", "Conv"}) {
  Var x;
  const Term padded = shared(op("Pad", x));
  return {"Pad_Fusion", Stage::kSimplify, op("Conv", padded), [=](Match& m) -> Replacement {
            constexpr int64_t kWidestPad = 1 << 20;
            const Node& pad = m.node(padded);
            Attributes attributes = m.root().attributes;
            const std::string auto_pad = attributes.text("auto_pad", "NOTSET");
            if (pad.attributes.text("mode", "constant") != "constant" || pad.scalar(2, 0) != 0.0) return {};
            if (auto_pad.starts_with("SAME") || attributes.flag("channels_last")) return {};
            const std::optional<Shape> extra = constant_pads(pad);
            if (!extra || extra->size() < 6) return {};
            const size_t rank = extra->size() / 2;
            Shape pads = auto_pad == "VALID" ? Shape{} : attributes.integers("pads");
            if (pads.empty()) pads.resize(2 * (rank - 2));
            if (pads.size() != 2 * (rank - 2)) return {};
            auto own = pads.begin();
            for (size_t i = 0; i < extra->size(); ++i) {
              const bool spatial = i % rank >= 2;
              if ((*extra)[i] < 0 || (*extra)[i] > (spatial ? kWidestPad : 0)) return {};
              if (!spatial) continue;
              *own = checked_add(*own, (*extra)[i]);
              ++own;
            }
            attributes.set("pads", pads).erase("auto_pad");
            std::vector<Edge*> inputs = m.root().inputs;
            inputs[0] = m[x];
            return m.emit("Conv", inputs, attributes);
          }};
}

}  // namespace sardonyx
