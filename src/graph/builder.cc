#include "graph/builder.h"

#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {

std::vector<Edge*> Builder::emit_many(std::string_view op, std::vector<Edge*> inputs, size_t output_count,
                                      Attributes attributes) {
  const OpDef* def = find_op(op);
  if (def == nullptr)
    fail(ErrorCode::kNotImplemented, "it needs the operator {}, which this build lacks", op);
  Node* node = graph_->add_node(*def, name_, std::move(inputs), static_cast<int>(output_count),
                                std::move(attributes), before_);
  if (before_ != nullptr) {
    node->provider = before_->provider;
    node->moved_channels = before_->moved_channels;
  }
  return node->outputs;
}

Edge* Builder::emit(std::string_view op, std::vector<Edge*> inputs, Attributes attributes) {
  return emit_many(op, std::move(inputs), 1, std::move(attributes)).front();
}

Edge* Builder::ints(const std::vector<int64_t>& values) { return constant(ints_tensor(values)); }

Edge* Builder::scalar_like(double value, Edge* like) {
  const ElementType type = like->type.element;
  if (is_half(type)) return narrow(constant(scalar_tensor(ElementType::kFloat, value)), type);
  if (type != ElementType::kUndefined) return constant(scalar_tensor(type, value));
  return emit("CastLike", {constant(scalar_tensor(ElementType::kDouble, value)), like});
}

Edge* Builder::cast(Edge* x, ElementType to) {
  return x->type.element == to ? x : emit("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}

Edge* Builder::narrow(Edge* x, ElementType half) {
  Edge* narrowed = emit("Cast", {x}, {{"to", static_cast<int64_t>(half)}, {"implicit", int64_t{1}}});
  narrowed->type.element = half;
  return narrowed;
}

Edge* Builder::transpose(Edge* x, std::vector<int64_t> permutation) {
  return emit("Transpose", {x}, {{"perm", std::move(permutation)}});
}

}  // namespace sardonyx
