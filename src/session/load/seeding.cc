#include "session/load/seeding.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <random>

#include "graph/custom_op.h"
#include "graph/kernel.h"
#include "sardonyx/seed.h"

namespace sardonyx {
namespace {

std::atomic<int64_t> last_seed{0};
std::atomic<bool> has_seed{false};

}  // namespace

void set_seed(std::optional<int64_t> seed) {
  if (seed) last_seed = *seed;
  has_seed = seed.has_value();
}

std::optional<int64_t> process_seed() { return has_seed ? std::optional(last_seed.load()) : std::nullopt; }

void seed_random_operators(Graph& graph, int64_t seed) {
  std::mt19937_64 source(static_cast<uint64_t>(seed));
  for (Node* node : graph.nested_nodes()) {
    if (!node->op->has(kRandom) || is_custom(*node->op) || node->attributes.has("seed")) continue;
    // Any 30 bits make a finite float, which is the attribute's type everywhere but in Dropout.
    const auto bits = static_cast<uint32_t>(source() >> 34);
    node->attributes.set(
        "seed", node->is("Dropout") ? Attribute(int64_t{bits}) : Attribute(std::bit_cast<float>(bits)));
    node->take_kernel();  // Inference made it from the former attributes.
  }
}

bool draws_from_seed(const Graph& graph) {
  const auto is_seeded = [](const Node* node) {
    return node->op->has(kRandom) && node->attributes.has("seed");
  };
  return std::ranges::any_of(graph.nested_nodes(), is_seeded);
}

}  // namespace sardonyx
