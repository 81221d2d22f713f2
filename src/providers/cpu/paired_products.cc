#include "providers/cpu/paired_products.h"

#include <set>

#include "graph/builder.h"
#include "kernels/gemm/paired_gemm.h"
#include "providers/cpu/half_weights.h"

namespace sardonyx {

void use_paired_products(Graph& graph, Optimizer& optimizer) {
  constexpr std::string_view kPairedLinear = "sardonyx.PairedLinear";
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
    if (!packs_float_matrix(node) || embeddings.contains(node.constant(1)->raw_data())) return {};
    const Shape& shape = node.constant(1)->shape();
    const bool transposed = node.attributes.flag("transB");
    if (!kernels::pairing_pays(shape[transposed ? 1 : 0], shape[transposed ? 0 : 1])) return {};
    return {Builder(owner, node).emit(kPairedLinear, node.inputs, node.attributes)};
  });
}

}  // namespace sardonyx
