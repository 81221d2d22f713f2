#include "providers/cpu/cache_readers.h"

#include <algorithm>

#include "providers/cpu/cpu_provider.h"

namespace sardonyx {
namespace {

bool is_past(const Use& use) {
  const Node& node = *use.node;
  const Caches caches = node.op->signature.caches;
  return use.input >= caches.input && use.input < caches.input + caches.count && runs_on_cpu(node) &&
         (node.is("Attention") || node.is("microsoft.GroupQueryAttention") ||
          node.is("microsoft.MultiHeadAttention") || node.is("microsoft.SparseAttention") ||
          node.is("sardonyx.ProjectedAttention"));
}

}  // namespace

bool runs_on_cpu(const Node& node) { return node.provider->name() == kCpuProviderName; }

bool reads_shape(const Use& use) { return use.node->op->has(kReadsShapeOnly) && runs_on_cpu(*use.node); }

bool reads_as_cache(const Use& use) {
  const Node& node = *use.node;
  if (is_past(use)) return true;
  if ((use.input != 1 && use.input != 2) || !runs_on_cpu(node)) return false;
  if (node.is("sardonyx.FusedAttention")) return true;
  // The others may also append them to a past, or return them as a present.
  const auto is_used = [](const Edge* output) { return output->is_used(); };
  const size_t past = node.op->signature.caches.input;
  return (node.is("Attention") || node.is("microsoft.MultiHeadAttention")) &&
         node.inputs[use.input]->type.rank() == 4 && node.input(past) == nullptr &&
         std::none_of(node.outputs.begin() + 1, node.outputs.end(), is_used);
}

Edge* present_of(const Use& use) {
  if (!is_past(use)) return nullptr;
  const Caches caches = use.node->op->signature.caches;
  const size_t output = caches.output + use.input - caches.input;
  return output < use.node->outputs.size() ? use.node->outputs[output] : nullptr;
}

}  // namespace sardonyx
