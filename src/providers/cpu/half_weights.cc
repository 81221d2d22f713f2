#include "providers/cpu/half_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "graph/builder.h"
#include "optimize/halves.h"

namespace sardonyx {
namespace {

/// The half that holds every value exactly, or else float.
ElementType narrowest_type(const Tensor& floats, const SourceBytes& source) {
  constexpr size_t kPiece = 256;  // A fixed number, so that the loop is vectorised.
  constexpr float kLargestHalf = 65504;
  const auto* bytes = static_cast<const std::byte*>(floats.raw_data());
  uint32_t all_bits = 0;
  uint32_t out_of_range = 0;
  const auto fits_bfloat16 = [&] { return (all_bits & 0xFFFF) == 0; };
  const auto fits_float16 = [&] { return (all_bits & 0x1FFF) == 0 && out_of_range == 0; };
  // The first piece tells nearly all other weights apart.
  for (size_t done = 0; done < floats.byte_size() && (fits_bfloat16() || fits_float16());
       done += kPiece * sizeof(float)) {
    std::array<float, kPiece> piece{};
    std::memcpy(piece.data(), bytes + done, std::min(sizeof piece, floats.byte_size() - done));
    for (const float value : piece) {
      const float size = std::abs(value);
      all_bits |= std::bit_cast<uint32_t>(value);
      // Adding a half rounds to a multiple of the smallest float16.
      out_of_range |= (static_cast<uint32_t>(size > kLargestHalf) & static_cast<uint32_t>(size != INFINITY)) |
                      static_cast<uint32_t>((size + 0.5F) - 0.5F != size);
    }
  }
  source.evict(bytes, floats.byte_size());
  return fits_bfloat16()  ? ElementType::kBfloat16
         : fits_float16() ? ElementType::kFloat16
                          : ElementType::kFloat;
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
