#include "providers/cpu/half_weights.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "graph/builder.h"
#include "graph/evaluate.h"
#include "optimize/halves.h"

namespace sardonyx {
namespace {

bool holds_exactly(ElementType half, const Tensor& floats, const SourceBytes& source) {
  constexpr int64_t kPiece = 16 << 10;
  const auto* bytes = static_cast<const std::byte*>(floats.raw_data());
  bool holds = true;
  // The first few values tell nearly all other weights apart.
  for (int64_t first = 0, count = 64; holds && first < floats.size();
       first += count, count = std::min(kPiece, floats.size() - first)) {
    const Tensor piece = Tensor::borrow(ElementType::kFloat, {count}, bytes + first * sizeof(float));
    const Tensor back = converted(converted(piece, half), ElementType::kFloat);
    holds = std::memcmp(back.raw_data(), piece.raw_data(), piece.byte_size()) == 0;
  }
  source.evict(bytes, floats.byte_size());
  return holds;
}

ElementType narrowest_type(const Tensor& floats, const SourceBytes& source) {
  for (const ElementType half : {ElementType::kBfloat16, ElementType::kFloat16}) {
    if (holds_exactly(half, floats, source)) return half;
  }
  return ElementType::kFloat;
}

}  // namespace

bool has_half_products() { return find_op(kHalfLinear) != nullptr; }

bool packs_float_matrix(const Node& node) {
  return node.is_any("sardonyx.Linear|MatMul|sardonyx.TransposedMatMul") && node.inferred &&
         !node.attributes.flag("transA") && is_large_matrix(node.constant(1)) &&
         node.constant(1)->type() == ElementType::kFloat;
}

void use_half_products(Graph& graph, Optimizer& optimizer) {
  // By address and size. Each entry keeps its weights alive, and so the address taken.
  std::map<std::pair<const void*, int64_t>, std::pair<Tensor, ElementType>> judged;
  const auto held_type = [&](const Node& node) {
    if (node.is("sardonyx.Linear") && is_half_matrix(node.inputs[1])) return node.inputs[1]->type.element;
    if (!packs_float_matrix(node) || !optimizer.allows(kNarrowingRewrite)) return ElementType::kFloat;
    const Tensor& weights = *node.constant(1);
    const auto [entry, is_new] = judged.try_emplace({weights.raw_data(), weights.size()});
    if (is_new) entry->second = {weights, narrowest_type(weights, optimizer.source())};
    return entry->second.second;
  };
  optimizer.lower(graph, [&](Graph& owner, Node& node) -> std::vector<Edge*> {
    const ElementType type = held_type(node);
    if (!is_half(type)) return {};
    Attributes attributes = node.attributes;
    attributes.set("held_as", static_cast<int64_t>(type));
    return {Builder(owner, node).emit(kHalfLinear, node.inputs, std::move(attributes))};
  });
}

}  // namespace sardonyx
