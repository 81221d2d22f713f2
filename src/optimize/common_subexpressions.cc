#include "optimize/common_subexpressions.h"

#include <algorithm>

#include "tensor/values.h"

namespace sardonyx {
namespace {

// Bounds the search among nodes that differ only in their attributes.
constexpr size_t kMostCandidates = 8;

/// Exporters repeat small constants for each use, so those are compared by value.
bool is_small_constant(const Edge* edge) {
  return edge != nullptr && edge->constant && edge->constant->size() <= 64 &&
         edge->constant->type() != ElementType::kString;
}

size_t hash_of(const Node& node) {
  size_t hash = std::hash<const void*>{}(node.op);
  for (const Edge* input : node.inputs) {
    size_t part = std::hash<const void*>{}(input);
    if (is_small_constant(input)) {
      const Tensor& value = *input->constant;
      part = std::hash<std::string_view>{}({static_cast<const char*>(value.raw_data()), value.byte_size()});
    }
    hash = hash * 1000003 + part;
  }
  return hash;
}

bool same_value(const Edge* a, const Edge* b) {
  return a == b || (is_small_constant(a) && is_small_constant(b) && a->type.element == b->type.element &&
                    identical(a->value(), b->value()));
}

}  // namespace

void SeenNodes::add(Node& node) {
  if (node.op->has(kRandom) || !node.subgraphs.empty()) return;
  std::pmr::vector<const Node*>& candidates = by_hash_[hash_of(node)];
  if (candidates.size() == kMostCandidates) candidates.erase(candidates.begin());
  candidates.push_back(&node);
}

const Node* SeenNodes::find_twin(const Node& node) const {
  const auto is_its_own = [](const Edge* input) {
    return input && !input->constant && input->uses.size() == 1;
  };
  if (std::ranges::any_of(node.inputs, is_its_own)) return nullptr;
  const auto candidates = by_hash_.find(hash_of(node));
  if (candidates == by_hash_.end()) return nullptr;
  const auto twin = std::ranges::find_if(candidates->second, [&](const Node* other) {
    return !other->erased && other != &node && other->op == node.op && other->provider == node.provider &&
           other->outputs.size() == node.outputs.size() &&
           std::ranges::equal(other->inputs, node.inputs, same_value) && other->attributes == node.attributes;
  });
  return twin != candidates->second.end() ? *twin : nullptr;
}

}  // namespace sardonyx
