#include "session/cache/stored_graph.h"

namespace sardonyx::cache {

void transfer(Archive& archive, Assumption& assumption) {
  auto& [size, excuse] = assumption;
  archive(size, excuse);
}

namespace {

enum class Holds : uint8_t { kNothing, kSmallConstant, kLargeConstant };

/// An edge is described where it is first met, and goes by its position in that order afterwards.
constexpr int32_t kLeftOut = -1;
constexpr int32_t kNew = -2;

Holds what_is_held(const Edge& edge) {
  constexpr size_t kSmallestLarge = 4096;
  if (!edge.constant) return Holds::kNothing;
  // Indices are checked and then trusted, so they cannot stay in a file that may be written to.
  const ElementType type = edge.constant->type();
  const bool may_index = type == ElementType::kInt64 || type == ElementType::kInt32;
  const bool can_be_mapped = type != ElementType::kString && !may_index && edge.constant->is_dense();
  return can_be_mapped && edge.constant->byte_size() >= kSmallestLarge ? Holds::kLargeConstant
                                                                       : Holds::kSmallConstant;
}

/// What a node has besides its operator, its edges, its attributes and its subgraphs.
void transfer_marks(Archive& archive, Node& node) {
  archive(node.name, node.capture_count, node.moved_channels, node.inferred);
}

/// The same for an edge. The bindings that are left unused follow from the graph, or serve the optimiser
/// alone.
void transfer_marks(Archive& archive, Edge& edge) {
  [[maybe_unused]] auto& [id, name, type, constant, unrounded, producer, uses, output_refs, space] = edge;
  archive(name, type, space.device);
}

class GraphWriter {
 public:
  GraphWriter(Archive& archive, const Graph& graph, ConstantNumbering number_of)
      : archive_(archive), graph_(graph), number_of_(number_of), positions_(graph.edge_count(), kNew) {}

  void write() {
    archive_.write(graph_.assumptions());
    archive_.write(graph_.inputs().size());
    for (Edge* input : graph_.inputs()) describe(*input);
    const std::vector<Node*> nodes = graph_.nodes();
    archive_.write(nodes.size());
    for (Node* node : nodes) write(*node);
    mention(graph_.outputs());
  }

 private:
  void write(Node& node) {
    archive_.write(short_name(*node.op));
    mention(node.inputs);
    archive_.write(node.attributes.entries());
    archive_.write(static_cast<int>(node.outputs.size()));
    transfer_marks(archive_, node);
    for (Edge* output : node.outputs) describe(*output);
    archive_.write(transformed(node.subgraphs, &Subgraph::name));
    for (const Subgraph& subgraph : node.subgraphs) write_graph(archive_, *subgraph.graph, number_of_);
  }

  void mention(const std::vector<Edge*>& edges) {
    archive_.write(edges.size());
    for (Edge* edge : edges) {
      const int32_t position = edge != nullptr ? positions_[edge->id] : kLeftOut;
      archive_.write(position);
      if (position == kNew) describe(*edge);
    }
  }

  void describe(Edge& edge) {
    positions_[edge.id] = described_++;
    transfer_marks(archive_, edge);
    const Holds holds = what_is_held(edge);
    archive_.write(holds);
    if (holds == Holds::kSmallConstant) archive_(*edge.constant);
    if (holds != Holds::kLargeConstant) return;
    archive_.write(number_of_(edge));
    archive_.write(edge.constant->type());
    archive_.write(edge.constant->shape());
  }

  Archive& archive_;
  const Graph& graph_;
  ConstantNumbering number_of_;
  std::vector<int32_t> positions_;  // By edge id.
  int32_t described_ = 0;
};

class GraphReader {
 public:
  GraphReader(Archive& archive, Graph& graph, ConstantSource constant_of)
      : archive_(archive), graph_(graph), constant_of_(constant_of) {}

  void read() {
    for (const Assumption& assumption : archive_.read<std::vector<Assumption>>())
      graph_.add_assumption(assumption);
    for (auto left = archive_.read<size_t>(); left > 0; --left) fill_in(graph_.add_input({}, {}));
    for (auto left = archive_.read<size_t>(); left > 0; --left) read_node();
    for (Edge* output : read_edges()) graph_.add_output(output);
  }

 private:
  void read_node() {
    const auto name = archive_.read<std::string>();
    const OpDef* op = find_op(name);
    require(op != nullptr, "it holds the unknown operator {}", name);
    const std::vector<Edge*> inputs = read_edges();
    Attributes attributes;
    for (auto& [key, value] : archive_.read<std::vector<Attributes::Entry>>())
      attributes.set(std::move(key), std::move(value));
    Node* node = graph_.add_node(*op, {}, inputs, archive_.read<int>(), std::move(attributes));
    if (node->inputs.size() != inputs.size()) graph_.set_inputs(node, inputs);  // The last are left out.
    transfer_marks(archive_, *node);
    for (Edge* output : node->outputs) fill_in(output);
    for (std::string& subgraph : archive_.read<std::vector<std::string>>()) {
      node->subgraphs.push_back({std::move(subgraph), std::make_unique<Graph>()});
      read_graph(archive_, *node->subgraphs.back().graph, constant_of_);
    }
  }

  std::vector<Edge*> read_edges() {
    std::vector<Edge*> edges(archive_.read<size_t>());
    for (Edge*& edge : edges) {
      const auto position = archive_.read<int32_t>();
      if (position == kLeftOut) continue;
      // One that no input or node has made is a constant.
      edge = position == kNew ? fill_in(graph_.add_constant({})) : edges_.at(position);
    }
    return edges;
  }

  Edge* fill_in(Edge* edge) {
    transfer_marks(archive_, *edge);
    const auto holds = archive_.read<Holds>();
    if (holds == Holds::kSmallConstant) edge->constant = archive_.read<Tensor>();
    if (holds == Holds::kLargeConstant) {
      const auto number = archive_.read<uint32_t>();
      const auto type = archive_.read<ElementType>();
      edge->constant = constant_of_(number, type, archive_.read<Shape>());
    }
    return edges_.emplace_back(edge);
  }

  Archive& archive_;
  Graph& graph_;
  ConstantSource constant_of_;
  std::vector<Edge*> edges_;
};

}  // namespace

void write_graph(Archive& archive, const Graph& graph, ConstantNumbering number_of) {
  GraphWriter(archive, graph, number_of).write();
}

void read_graph(Archive& archive, Graph& graph, ConstantSource constant_of) {
  GraphReader(archive, graph, constant_of).read();
}

}  // namespace sardonyx::cache
