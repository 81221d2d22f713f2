#include "providers/cpu/paired_products.h"

#include <algorithm>
#include <set>

#include "graph/builder.h"
#include "kernels/gemm/paired_gemm.h"
#include "optimize/rule.h"
#include "providers/cpu/half_weights.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

constexpr std::string_view kPairedLinear = "sardonyx.PairedLinear";

/// Narrow layers spend the gain on scaling their many rows, and those with few pixels wait for their weights.
bool is_worth_pairing(const Shape& matrix, const Edge& image) {
  constexpr int64_t kLeastChannels = 192;
  constexpr int64_t kLeastPixels = 128;
  // Where the size varies, this many channels suggest few pixels.
  constexpr int64_t kManyChannels = 2048;
  const Dims& shape = *image.type.shape;
  const Dim pixels = product(shape, 1, shape.size() - 1);
  return std::ranges::min(matrix) >= kLeastChannels &&
         (pixels.is_number() ? pixels.number() >= kLeastPixels : std::ranges::max(matrix) < kManyChannels);
}

/// A pointwise convolution of a channels-last image is a product with the pixels as its rows.
std::vector<Edge*> pair_convolution(Graph& graph, Node& conv) {
  const Tensor* weights = conv.constant(1);
  const Attributes& attributes = conv.attributes;
  const auto all_are = [&](std::string_view name, int64_t value) {
    const std::vector<int64_t>& values = attributes.integers(name);
    return std::ranges::count(values, value) == std::ssize(values);
  };
  if (!conv.inferred || weights == nullptr || weights->type() != ElementType::kFloat ||
      !attributes.flag("channels_last") || attributes.integer("group", 1) != 1 || !all_are("strides", 1) ||
      !all_are("pads", 0) || conv.inputs[0]->type.rank() != weights->rank()) {
    return {};
  }
  const Shape matrix(weights->shape().begin(), weights->shape().begin() + 2);
  if (element_count(matrix) != weights->size() || !kernels::pairing_pays(matrix[1], matrix[0])) return {};
  if (!is_worth_pairing(matrix, *conv.output())) return {};
  Attributes kept{{"transB", int64_t{1}}};
  for (const auto& [name, value] : attributes.entries()) {
    if (name.starts_with("activation")) kept.set(name, value);
  }
  Builder builder(graph, conv);
  return {builder.emit(
      kPairedLinear,
      {conv.inputs[0], builder.constant(weights->reshaped(matrix)), conv.input(2), conv.input(3)}, kept)};
}

}  // namespace

void use_paired_products(Graph& graph, Optimizer& optimizer) {
  if (find_op(kPairedLinear) == nullptr || optimizer.level() < OptimizationLevel::kExtended ||
      !optimizer.allows(kPairingRewrite))
    return;
  // An embedding reads the plain panels, and a second copy of those would cost more than pairing gains.
  std::set<const void*> embeddings;
  optimizer.lower(graph, [&](Graph& /*owner*/, Node& node) -> std::vector<Edge*> {
    if (node.is("sardonyx.GatherColumns") && node.constant(0) != nullptr)
      embeddings.insert(node.constant(0)->raw_data());
    return {};
  });
  optimizer.lower(graph, [&](Graph& owner, Node& node) -> std::vector<Edge*> {
    if (node.is_any(kConvs)) return pair_convolution(owner, node);
    if (!packs_float_matrix(node) || embeddings.contains(node.constant(1)->raw_data())) return {};
    const Shape& shape = node.constant(1)->shape();
    const bool transposed = node.attributes.flag("transB");
    if (!kernels::pairing_pays(shape[transposed ? 1 : 0], shape[transposed ? 0 : 1])) return {};
    return {Builder(owner, node).emit(kPairedLinear, node.inputs, node.attributes)};
  });
}

}  // namespace sardonyx
