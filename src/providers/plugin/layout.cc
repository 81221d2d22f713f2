#include "providers/plugin/layout.h"

#include <algorithm>
#include <unordered_map>

#include "tensor/permutation.h"
#include "tensor/values.h"

namespace sardonyx::plugin {
namespace {

bool is_scalar(const Edge* edge) {
  return edge == nullptr || (edge->type.shape && std::ranges::all_of(*edge->type.shape, [](const Dim& size) {
                               return size == 1;
                             }));
}

/// With one scale for the whole tensor.
bool rescales(const Node& node, std::string_view op) { return node.is(op) && is_scalar(node.input(1)); }

class Mover {
 public:
  Mover(Graph& graph, const std::unordered_set<const Node*>& claimed) : graph_(graph), claimed_(claimed) {}

  bool run(FunctionRef<bool(const Node&)> converts) {
    bool has_moved = false;
    for (Node* node : graph_.nodes()) {
      if (node->erased || !claimed_.contains(node) || node->outputs.size() != 1 ||
          node->output()->type.rank() < 3)
        continue;
      if (can_convert(*node) && converts(*node)) {
        convert(*node);
        has_moved = true;
      } else if (follows_its_inputs(*node)) {
        follow(*node);
      }
    }
    graph_.erase_unused();
    return has_moved;
  }

 private:
  static bool can_convert(const Node& node) {
    const int rank = node.output()->type.rank();
    if (node.input(0) == nullptr || node.inputs[0]->type.rank() != rank) return false;
    if (!node.is("Resize")) return true;
    const auto lists_axes = [&](size_t i, int64_t count) {
      return node.input(i) == nullptr || (node.constant(i) != nullptr && (node.constant(i)->size() == 0 ||
                                                                          node.constant(i)->size() == count));
    };
    return !node.attributes.has("axes") && lists_axes(1, 0) && lists_axes(2, rank) && lists_axes(3, rank);
  }

  void convert(Node& node) {
    std::vector<Edge*> inputs = node.inputs;
    inputs[0] = last(inputs[0], node);
    for (size_t i = 2; node.is("Resize") && i < inputs.size(); ++i) {
      if (inputs[i] != nullptr && inputs[i]->constant->size() > 0) inputs[i] = permuted_list(*inputs[i]);
    }
    replace(node, repeat(node, std::move(inputs), node.attributes, node))->moved_channels = true;
  }

  /// Whether the node costs no more transpositions with its channels last.
  bool follows_its_inputs(const Node& node) const {
    const bool joins = node.is("Concat");
    if (!joins && !node.op->has(kElementwise) && !rescales(node, "QuantizeLinear")) return false;
    const int rank = node.output()->type.rank();
    const auto is_image = [&](const Edge* input) {
      return input != nullptr && input->type.rank() == rank && is_last(input);
    };
    return std::ranges::any_of(node.inputs, is_image) &&
           std::ranges::all_of(node.inputs, [&](const Edge* input) {
             return is_image(input) || (!joins && (is_scalar(input) || varies_along_one_axis(*input)));
           });
  }

  void follow(Node& node) {
    const size_t rank = node.output()->type.rank();
    const std::vector<Edge*> inputs = transformed(node.inputs, [&](Edge* input) {
      if (input != nullptr && std::cmp_equal(input->type.rank(), rank) && is_last(input))
        return last(input, node);
      return is_scalar(input) ? input : reshaped_constant(*input, rank);
    });
    Attributes attributes = node.attributes;
    if (node.is("Concat"))
      attributes.set("axis", channels_to_second(rank)[normalize_axis(attributes.integer("axis"), rank)]);
    replace(node, repeat(node, inputs, std::move(attributes), node));
  }

  static bool varies_along_one_axis(const Edge& edge) {
    return edge.constant && std::ranges::count(edge.constant->shape(), edge.constant->size()) == 1;
  }

  /// Plugins find a quantised operator by the DequantizeLinear right before it, so that one moves with its
  /// reader.
  const Node* dequantizer_of(const Edge* edge) const {
    const Node* maker = edge->producer;
    return claimed_.contains(maker) && rescales(*maker, "DequantizeLinear") ? maker : nullptr;
  }

  /// Whether the value is at hand with its channels last.
  bool is_last(const Edge* edge) const {
    return twins_.contains(edge) || (dequantizer_of(edge) != nullptr && is_last(edge->producer->inputs[0]));
  }

  Edge* last(Edge* edge, Node& reader) {
    if (const auto known = twins_.find(edge); known != twins_.end()) return known->second;
    Edge* twin = nullptr;
    if (const Node* maker = dequantizer_of(edge)) {
      std::vector<Edge*> inputs = maker->inputs;
      inputs[0] = last(inputs[0], reader);
      twin = repeat(*maker, std::move(inputs), maker->attributes, reader)->output();
    } else {
      twin = transposed(edge, channels_to_last(edge->type.rank()), reader);
      twin->name = edge->name + "_nhwc";
    }
    return twins_[edge] = twin;
  }

  /// The node again, with the channels of its output last.
  Node* repeat(const Node& node, std::vector<Edge*> inputs, Attributes attributes, Node& before) {
    Node* twin = graph_.add_node(*node.op, node.name, std::move(inputs), 1, std::move(attributes), &before);
    twin->output()->name = node.output()->name + "_nhwc";
    give_type(*twin, node.output()->type, channels_to_last(node.output()->type.rank()));
    return twin;
  }

  /// The old node goes when the sweep is done, so that the constants of its inputs last until then.
  Node* replace(Node& node, Node* twin) {
    Edge* back = transposed(twin->output(), channels_to_second(node.output()->type.rank()), node);
    graph_.substitute(node.output(), back);
    twins_[back] = twin->output();
    return twin;
  }

  Edge* transposed(Edge* edge, const Shape& order, Node& before) {
    Node* node = graph_.add_node(*find_op("Transpose"), {}, {edge}, 1, {{"perm", order}}, &before);
    give_type(*node, edge->type, order);
    return node->output();
  }

  static void give_type(Node& node, const Type& like, const Shape& order) {
    node.output()->type = Type::tensor(like.element, permuted(*like.shape, order));
    node.inferred = true;
  }

  Edge* reshaped_constant(const Edge& edge, size_t rank) {
    Shape shape = edge.constant->shape();
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return graph_.add_constant(edge.constant->reshaped(permuted(shape, channels_to_last(rank))),
                               edge.name + "_nhwc");
  }

  /// Of a list with an item for each axis.
  Edge* permuted_list(const Edge& edge) {
    Tensor list = edge.constant->clone();
    const auto width = static_cast<ptrdiff_t>(size_of(list.type()));
    auto* bytes = static_cast<std::byte*>(list.raw_data());
    std::rotate(bytes + width, bytes + 2 * width, bytes + list.byte_size());
    return graph_.add_constant(std::move(list), edge.name + "_nhwc");
  }

  Graph& graph_;
  const std::unordered_set<const Node*>& claimed_;
  /// The same value with its channels last.
  std::unordered_map<const Edge*, Edge*> twins_;
};

}  // namespace

bool is_converted_by_default(const Node& node) {
  return node.is_any(
      "AveragePool|BatchNormalization|Conv|ConvTranspose|DepthToSpace|GlobalAveragePool|GlobalMaxPool|"
      "GridSample|InstanceNormalization|LRN|MaxPool|QLinearConv|Resize|SpaceToDepth");
}

int channels_last_version(std::string_view op, int version) {
  constexpr std::pair<std::string_view, int> kNewest[] = {
      {"AveragePool", 19}, {"Conv", 11},         {"ConvTranspose", 11}, {"GlobalAveragePool", 1},
      {"GlobalLpPool", 2}, {"GlobalMaxPool", 1}, {"GridSample", 20},    {"InstanceNormalization", 6},
      {"LpPool", 18},      {"MaxPool", 12}};
  const auto* newest = std::ranges::find(kNewest, op, &std::pair<std::string_view, int>::first);
  return newest != std::end(kNewest) ? std::min(version, newest->second) : version;
}

bool move_channels_last(Graph& graph, const std::unordered_set<const Node*>& claimed,
                        FunctionRef<bool(const Node&)> converts) {
  return Mover(graph, claimed).run(converts);
}

}  // namespace sardonyx::plugin
