// Python lists reach a model as sequences, whose items have no shapes at load. Most need not exist at all.

#include "optimize/rule.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = "SequenceElimination";
// Longer lists of sizes are not compared by value, so each item would get a Split of its own.
constexpr int64_t kMostItems = 64;

std::optional<size_t> position_among(int64_t position, int64_t count) {
  if (position < -count || position >= count) return {};
  return position < 0 ? position + count : position;
}

/// Every item asks for the same Split, and these are then merged.
Replacement listed_part(Match& m, Edge* x, Edge* sizes, int64_t count, int64_t axis, int64_t position) {
  const std::optional<size_t> index = position_among(position, count);
  if (!index || count > kMostItems) return {};
  if (sizes->type.element != ElementType::kInt64) sizes = m.cast(sizes, ElementType::kInt64);
  return m.emit_many("Split", {x, sizes}, count, {{"axis", axis}})[*index];
}

Replacement equal_part(Match& m, Edge* x, int64_t size, int64_t axis, int64_t position) {
  if (size <= 0 || size > INT32_MAX || position > INT32_MAX) return {};
  const Dim length = x->type.shape ? (*x->type.shape)[normalize_axis(axis, x->type.rank())] : Dim::unknown();
  if (length.is_number()) {
    const int64_t count = ceil_div(length.number(), size);
    if (count == 0 || count > kMostItems) return {};
    std::vector<int64_t> sizes(count, size);
    sizes.back() = length.number() - (count - 1) * size;
    return listed_part(m, x, m.ints(sizes), count, axis, position);
  }
  if (position < 0) return {};
  return m.emit("Slice", {x, m.ints({position * size}), m.ints({(position + 1) * size}), m.ints({axis})});
}

}  // namespace

SARDONYX_RULE(item_of_list, .needs = {"SequenceAt", "SequenceConstruct"}) {
  const Scalar position;
  const Term list = shared(op("SequenceConstruct"));
  return {kName, Stage::kSimplify, op("SequenceAt", list, position), [=](Match& m) -> Replacement {
            const std::vector<Edge*>& items = m.node(list).inputs;
            const auto index = position_among(to_int(*m[position]->constant), std::ssize(items));
            return index ? Replacement(items[*index]) : Replacement();
          }};
}

SARDONYX_RULE(item_of_split, .needs = {"SequenceAt", "SplitToSequence"}, .emits = "Gather|Slice|Split") {
  const Var x;
  const Scalar index;
  const Term parts = shared(op("SplitToSequence", x));
  return {kName, Stage::kSimplify, op("SequenceAt", parts, index), [=](Match& m) -> Replacement {
            const Node& split = m.node(parts);
            const int64_t axis = split.attributes.integer("axis", 0);
            const int64_t position = to_int(*m[index]->constant);
            Edge* sizes = split.input(1);
            if (!split.inferred) return {};
            const bool keeps_axis = split.attributes.flag("keepdims", true);
            if (sizes == nullptr || (!keeps_axis && sizes->type.rank() == 0 && sizes->scalar() == 1.0)) {
              const Shape shape = keeps_axis ? Shape{1} : Shape{};
              return m.emit("Gather", {m[x], m.constant(ints_tensor({position}).reshaped(shape))},
                            {{"axis", axis}});
            }
            if (sizes->type.rank() == 1 && sizes->type.has_fixed_shape()) {
              return listed_part(m, m[x], sizes, sizes->type.shape->front().number(), axis, position);
            }
            if (sizes->type.rank() != 0 || !sizes->constant) return {};
            return equal_part(m, m[x], to_int(*sizes->constant), axis, position);
          }};
}

SARDONYX_RULE(append_to_list, .needs = {"SequenceInsert"}, .emits = "SequenceConstruct") {
  const Var item;
  const Term list = shared(op("SequenceConstruct|SequenceEmpty"));
  return {kName, Stage::kSimplify, op("SequenceInsert", list, item), [=](Match& m) -> Replacement {
            std::vector<Edge*> items = m.node(list).inputs;
            if (m.root().input(2) != nullptr || std::ssize(items) >= kMostItems) return {};
            items.push_back(m[item]);
            return m.emit("SequenceConstruct", items);
          }};
}

SARDONYX_RULE(concatenate_list, .needs = {"ConcatFromSequence", "SequenceConstruct"}, .emits = "Concat") {
  const Term list = shared(op("SequenceConstruct"));
  return {kName, Stage::kSimplify, op("ConcatFromSequence", list), [=](Match& m) -> Replacement {
            std::vector<Edge*> items = m.node(list).inputs;
            const int64_t axis = m.root().attributes.integer("axis");
            if (!m.node(list).inferred) return {};
            if (m.root().attributes.flag("new_axis")) {
              for (Edge*& item : items) item = m.emit("Unsqueeze", {item, m.ints({axis})});
            }
            return m.emit("Concat", items, {{"axis", axis}});
          }};
}

}  // namespace sardonyx
