#include "providers/cpu/tied_embeddings.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>

#include "graph/builder.h"
#include "graph/evaluate.h"
#include "graph/region.h"
#include "optimize/halves.h"
#include "providers/cpu/half_weights.h"

namespace sardonyx {
namespace {

constexpr std::string_view kGatherColumns = "sardonyx.GatherColumns";
constexpr std::string_view kGatherHalfColumns = "sardonyx.GatherHalfColumns";

bool reads_embedding(const Node& node) {
  return node.is("Gather") && node.inferred && node.attributes.integer("axis", 0) % 2 == 0 &&
         is_large_matrix(node.constant(0)) && computes_in_float(node.inputs[0]);
}

void find_nodes(const Graph& graph, std::vector<const Node*>& gathers, std::vector<const Node*>& products) {
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    if (reads_embedding(*node)) gathers.push_back(node);
    if (packs_float_matrix(*node) || (node->is(kHalfLinear) && is_large_matrix(node->constant(1))))
      products.push_back(node);
    if (is_region(*node)) continue;
    for (const Subgraph& subgraph : node->subgraphs) find_nodes(*subgraph.graph, gathers, products);
  }
}

/// A product's right-hand side.
struct Head {
  Tensor weights;
  bool transposed;
  ElementType held_as;

  int64_t depth() const { return weights.shape()[transposed ? 1 : 0]; }
  int64_t columns() const { return weights.shape()[transposed ? 0 : 1]; }

  /// Whether the columns from `first` on have the bits of these rows, which have the weights' type.
  template <class Bits>
  bool has_columns(int64_t first, const Tensor& rows) const {
    const int64_t length = depth();
    const int64_t stride = columns();
    const int64_t count = rows.shape()[0];
    const auto* given = static_cast<const std::byte*>(rows.raw_data());
    const auto* own = static_cast<const std::byte*>(weights.raw_data());
    if (transposed) return std::memcmp(own + first * length * sizeof(Bits), given, rows.byte_size()) == 0;
    // A strip is a cache line of each row, and as many runs of the weights. Both are too short for the
    // processor to fetch ahead by itself.
    constexpr int64_t kStrip = 16;
    for (int64_t strip = 0; strip < length; strip += kStrip) {
      const int64_t end = std::min(strip + kStrip, length);
      uint32_t differences = 0;
      for (int64_t j = 0; j < count; ++j) {
        __builtin_prefetch(given + (j * length + std::min(end + kStrip, length) - 1) * sizeof(Bits));
        __builtin_prefetch(own +
                           (std::min(end + j % kStrip, length - 1) * stride + first + j) * sizeof(Bits));
        for (int64_t k = strip; k < end; ++k)
          differences |= bits_at<Bits>(own, k * stride + first + j) ^ bits_at<Bits>(given, j * length + k);
      }
      if (differences != 0) return false;
    }
    return true;
  }

  /// Weights may be misaligned.
  template <class Bits>
  static uint32_t bits_at(const std::byte* weights, int64_t i) {
    Bits bits = 0;
    std::memcpy(&bits, weights + i * sizeof bits, sizeof bits);
    return bits;
  }
};

bool are_tied(const Tensor& table, const Head& head) {
  const int64_t count = table.shape()[0];
  const int64_t width = table.shape()[1];
  const bool is_float = head.weights.type() == ElementType::kFloat;
  if (count != head.columns() || width != head.depth() || (!is_float && table.type() != head.weights.type()))
    return false;
  if (head.transposed && table.raw_data() == head.weights.raw_data() && table.type() == head.weights.type())
    return true;
  constexpr int64_t kBand = 256;
  const auto* bytes = static_cast<const std::byte*>(table.raw_data());
  const auto row_bytes = static_cast<int64_t>(size_of(table.type())) * width;
  // The first row alone tells nearly all unequal matrices apart.
  for (int64_t first = 0, rows = 1; first < count; first += rows, rows = std::min(kBand, count - first)) {
    const Tensor band = Tensor::borrow(table.type(), {rows, width}, bytes + first * row_bytes);
    if (is_float ? !head.has_columns<uint32_t>(first, converted(band, ElementType::kFloat))
                 : !head.has_columns<uint16_t>(first, band))
      return false;
  }
  return true;
}

}  // namespace

void share_tied_embeddings(Graph& graph, Optimizer& optimizer) {
  std::vector<const Node*> gathers;
  std::vector<const Node*> products;
  if (find_op(kGatherColumns) != nullptr) find_nodes(graph, gathers, products);
  const auto identity_of = [](const Tensor& table) {
    return std::tuple(table.raw_data(), table.type(), table.shape()[0], table.shape()[1]);
  };
  std::map<decltype(identity_of(Tensor())), std::optional<Head>> heads;
  for (const Node* gather : gathers) {
    const Tensor& table = *gather->constant(0);
    const auto [entry, is_new] = heads.try_emplace(identity_of(table));
    for (size_t i = 0; is_new && !entry->second && i < products.size(); ++i) {
      const Attributes& attributes = products[i]->attributes;
      Head head{*products[i]->constant(1), attributes.flag("transB"),
                attributes.element_type("held_as", ElementType::kFloat)};
      if (are_tied(table, head)) entry->second = std::move(head);
    }
    optimizer.source().evict(table.raw_data(), table.byte_size());
  }
  std::erase_if(heads, [](const auto& entry) { return !entry.second; });
  if (heads.empty()) return;
  optimizer.lower(graph, [&](Graph& owner, Node& node) -> std::vector<Edge*> {
    const auto found = reads_embedding(node) ? heads.find(identity_of(*node.constant(0))) : heads.end();
    if (found == heads.end()) return {};
    Builder builder(owner, node);
    const Head& head = *found->second;
    Attributes attributes{{"transB", int64_t{head.transposed ? 1 : 0}}};
    if (is_half(head.held_as)) attributes.set("held_as", static_cast<int64_t>(head.held_as));
    Edge* rows = builder.emit(is_half(head.held_as) ? kGatherHalfColumns : kGatherColumns,
                              {builder.constant(head.weights), node.inputs[1]}, attributes);
    return {is_half_tensor(node.output()) ? builder.cast(rows, node.output()->type.element) : rows};
  });
}

}  // namespace sardonyx
