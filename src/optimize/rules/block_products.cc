// MatMulNBits nodes that share their rows, or their weights with an embedding.

#include <algorithm>
#include <array>
#include <cstring>

#include "optimize/optimizer.h"
#include "optimize/rule.h"

namespace sardonyx {
namespace {

enum Input { kRows, kCodes, kScales, kZeroPoints, kBlockOfRow, kBias, kResidual };

constexpr std::string_view kProducts = "microsoft.MatMulNBits|sardonyx.FusedMatMulNBits";
constexpr std::string_view kJointProducts = "sardonyx.JointMatMulNBits";
/// How far a sibling is looked for, and an output head from the first output. It keeps the search linear.
constexpr int kFurthestNode = 64;

bool has_constant_blocks(const Node& node) {
  const auto is_constant = [&](int i) { return node.input(i) == nullptr || node.constant(i) != nullptr; };
  return node.is_any(kProducts) && node.inferred && node.input(kBlockOfRow) == nullptr &&
         std::ranges::all_of(std::array{kCodes, kScales, kZeroPoints, kBias}, is_constant) &&
         node.constant(kCodes)->size() > 0;
}

bool have_like_blocks(const Node& a, const Node& b, int64_t default_block_size = 0) {
  return a.attributes.integer("bits", 4) == b.attributes.integer("bits", 4) &&
         a.attributes.integer("block_size", default_block_size) == b.attributes.integer("block_size");
}

bool rounds_its_rows(const Node& node) {
  return has_constant_blocks(node) && node.attributes.integer("accuracy_level", 0) == 4 &&
         node.input(kResidual) == nullptr;
}

bool can_follow(const Node& first, const Node& node) {
  return node.input(kRows) == first.input(kRows) && rounds_its_rows(node) &&
         !node.attributes.has("activation") && have_like_blocks(first, node) &&
         node.attributes.integer("K") == first.attributes.integer("K");
}

std::vector<Edge*> join(Builder& graph, const std::vector<const Node*>& products, size_t output_count) {
  std::vector<Edge*> inputs{products.front()->inputs[kRows]};
  std::vector<int64_t> columns;
  for (const Node* product : products) {
    for (const int i : {kCodes, kScales, kZeroPoints, kBias}) inputs.push_back(product->input(i));
    columns.push_back(product->attributes.integer("N"));
  }
  Attributes attributes = products.front()->attributes;
  return graph.emit_many(kJointProducts, inputs, output_count, attributes.set("N", columns));
}

bool have_equal_bytes(const Tensor* a, const Tensor* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->type() == b->type() && a->size() == b->size() &&
         (a->raw_data() == b->raw_data() || std::memcmp(a->raw_data(), b->raw_data(), a->byte_size()) == 0);
}

/// Whether the rows of a GatherBlockQuantized's table are the product's columns.
bool are_tied(const Node& gather, const Node& product) {
  constexpr int64_t kDefaultBlockSize = 128;
  if (!has_constant_blocks(product) || !have_like_blocks(gather, product, kDefaultBlockSize)) return false;
  const int64_t depth = product.attributes.integer("K");
  // The optimiser has given equal weights one address.
  return gather.constant(0)->raw_data() == product.constant(kCodes)->raw_data() &&
         gather.constant(0)->shape()[0] == product.attributes.integer("N") &&
         gather.output()->type.shape->back() == depth &&
         depth % product.attributes.integer("block_size") == 0 &&
         have_equal_bytes(gather.constant(2), product.constant(kScales)) &&
         have_equal_bytes(gather.constant(3), product.constant(kZeroPoints));
}

}  // namespace

/// A feed-forward layer's gate and its other projection.
SARDONYX_RULE(gated_block_product, .needs = {"sardonyx.FusedMatMulNBits", "Mul"}, .emits = kJointProducts) {
  const Var x;
  const Term gate = op("sardonyx.FusedMatMulNBits", x);
  const Term up = op(kProducts, x);
  return {"JointMatMulNBits", Stage::kFuse, gate * up, [=](Match& m) -> Replacement {
            const Node& first = m.node(gate);
            if (!first.attributes.has("activation") || !rounds_its_rows(first) ||
                !can_follow(first, m.node(up)) ||
                first.attributes.integer("N") != m.node(up).attributes.integer("N")) {
              return {};
            }
            return join(m, {&first, &m.node(up)}, 1);
          }};
}

/// Attention's queries, keys and values.
SARDONYX_RULE(sibling_block_products, .needs = {kProducts}, .emits = kJointProducts) {
  return {"JointMatMulNBits", Stage::kGather, op(kProducts), [](Match& m) -> Replacement {
            const Node& root = m.root();
            if (!can_follow(root, root)) return {};
            std::vector<const Node*> products{&root};
            const Node* node = root.next;
            for (int distance = 0; node != nullptr && distance < kFurthestNode;
                 ++distance, node = node->next) {
              if (can_follow(root, *node) && node->output()->is_used()) products.push_back(node);
            }
            if (products.size() == 1) return {};
            const std::vector<Edge*> results = join(m, products, products.size());
            for (size_t i = 1; i < products.size(); ++i) m.graph().replace(products[i]->output(), results[i]);
            return results.front();
          }};
}

SARDONYX_RULE(tied_block_embedding, .needs = {"microsoft.GatherBlockQuantized"},
              .emits = "sardonyx.GatherBlockColumns", .kept_with = kProducts) {
  const Constant table, scales;
  const Var positions;
  return {kTiedEmbeddingsRewrite, Stage::kGather,
          op("microsoft.GatherBlockQuantized", table, positions, scales), [=](Match& m) -> Replacement {
            const Node& gather = m.root();
            if (m[table]->type.element != ElementType::kUint8 || m[table]->type.rank() != 2 ||
                !gather.output()->type.shape || gather.attributes.integer("gather_axis", 0) % 2 != 0 ||
                gather.attributes.integer("quantize_axis", 1) % 2 == 0 ||
                (gather.input(3) != nullptr && gather.constant(3) == nullptr)) {
              return {};
            }
            const Node* head = m.graph().outputs().front()->producer;
            for (int distance = 0; head != nullptr && distance < kFurthestNode;
                 ++distance, head = head->previous) {
              if (!are_tied(gather, *head)) continue;
              return m.emit(
                  "sardonyx.GatherBlockColumns",
                  {m[positions], head->inputs[kCodes], head->inputs[kScales], head->input(kZeroPoints)},
                  head->attributes);
            }
            return {};
          }};
}

}  // namespace sardonyx
