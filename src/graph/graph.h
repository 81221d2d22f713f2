#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/op_def.h"

namespace sardonyx {

class Graph;
class Provider;
struct Node;

struct Use {
  Node* node;
  int input;
};

/// The space of an input whose elements nothing in its graph reads, and of its views: it stays where it is
/// given.
inline constexpr MemorySpace kAnywhere{-1};

/// A value in a graph: an input, a constant, or a node's output. Only `Graph` changes who makes and uses it.
struct Edge {
  /// Unique in its graph, and below `Graph::edge_count`.
  int id = 0;
  std::string name;
  Type type;
  /// A large one may lie in the model's file, at any address: see `aligned`.
  std::optional<Tensor> constant;
  /// For a half-precision constant that was computed: the float result, which `constant` rounds. Arithmetic
  /// reads this one.
  std::optional<Tensor> unrounded;
  Node* producer = nullptr;
  std::vector<Use> uses;
  /// How often the graph lists this as an output.
  int output_refs = 0;
  /// Where it lies during a run: see providers/partition/copies.h.
  MemorySpace space;

  bool is_used() const { return !uses.empty() || output_refs > 0; }
  bool is_used_once() const { return uses.size() == 1 && output_refs == 0; }
  /// The producer, if it is the operator of this short name.
  Node* made_by(std::string_view op) const;
  /// A constant, as arithmetic reads it.
  const Tensor& value() const { return unrounded ? *unrounded : *constant; }
  /// The same, for a numeric constant of one element.
  std::optional<double> scalar() const;
  void drop_constant() { constant = unrounded = std::nullopt; }
};

struct Subgraph {
  std::string name;
  std::unique_ptr<Graph> graph;
};

struct Node {
  Node();
  ~Node();

  const OpDef* op = nullptr;
  std::string name;
  /// Null where an optional input is left out. Change them through `Graph`.
  std::vector<Edge*> inputs;
  std::vector<Edge*> outputs;
  /// Fixed once the node exists: a rewrite makes a new node.
  Attributes attributes;
  std::vector<Subgraph> subgraphs;
  /// The last inputs of the node are also the last inputs of each subgraph: the outer values that they use.
  int capture_count = 0;
  /// Where the node runs; null until it is placed.
  const Provider* provider = nullptr;
  /// Whether a change of layout has moved the channels of its images from the second axis to the last.
  bool moved_channels = false;
  /// Whether the outputs' types follow from the inputs' present types.
  bool inferred = false;
  bool erased = false;
  Node* previous = nullptr;
  Node* next = nullptr;

  bool is(std::string_view short_name) const;
  /// For short names joined by '|'.
  bool is_any(std::string_view short_names) const;
  Edge* input(size_t i) const { return i < inputs.size() ? inputs[i] : nullptr; }
  Edge* output() const { return outputs.front(); }
  /// The constant value of an input, or null.
  const Tensor* constant(size_t i) const;
  /// `Edge::scalar` of an input, or `absent` if it is left out.
  std::optional<double> scalar(size_t i, double absent) const {
    return input(i) != nullptr ? input(i)->scalar() : absent;
  }
  Graph& subgraph(std::string_view subgraph_name) const;

  /// Made from the attributes on first use.
  Kernel& kernel();
  std::unique_ptr<Kernel> take_kernel();

 private:
  friend class Graph;
  std::vector<int> use_positions_;  // Of each input in its edge's `uses`.
  std::unique_ptr<Kernel> kernel_;
};

/// Nodes in an order in which they can run. Nodes and edges keep their addresses for the graph's lifetime.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const std::vector<Edge*>& inputs() const { return inputs_; }
  const std::vector<Edge*>& outputs() const { return outputs_; }
  Node* first() const { return first_; }
  /// A snapshot, so the graph may change during a loop over it.
  std::vector<Node*> nodes() const;
  /// The same, each followed by those of its subgraphs at any depth.
  std::vector<Node*> nested_nodes() const;
  int edge_count() const { return static_cast<int>(edges_.size()); }

  Edge* add_input(std::string name, Type type);
  Edge* add_constant(Tensor value, std::string name = {});
  void add_output(Edge* edge);
  void set_output(size_t i, Edge* edge);
  /// Reorders the inputs, or drops unused ones.
  void set_inputs(std::vector<Edge*> inputs) { inputs_ = std::move(inputs); }

  /// Inserts a node before `before`, or at the end. Throws if the operator takes other numbers of values.
  Node* add_node(const OpDef& op, std::string name, std::vector<Edge*> inputs, int output_count,
                 Attributes attributes, Node* before = nullptr);
  /// Moves a node of another graph here, with new inputs and outputs. The other graph must be dropped.
  Node* adopt_node(Node& foreign, std::vector<Edge*> inputs, Node* before);

  void set_input(Node* node, int i, Edge* edge);
  void set_inputs(Node* node, std::vector<Edge*> inputs);
  /// Makes every user of `old`, the graph's outputs included, use `replacement`.
  void replace(Edge* old, Edge* replacement);
  /// The same for a new edge that holds the very same value: it takes the type, and the users stay inferred.
  void substitute(Edge* old, Edge* equal);
  /// Records what is known of an edge; if that is news, its users need inferring again.
  static void set_type(Edge* edge, Type type);

  /// What must hold whenever this graph runs, for its types and its rewrites to be right.
  const std::vector<Assumption>& assumptions() const { return assumptions_; }
  void add_assumption(const Assumption& assumption) { assumptions_.push_back(assumption); }

  /// Erases the node if nothing uses it, and then whatever only it used.
  void erase_if_unused(Node* node);
  void erase_unused();

 private:
  Edge* new_edge(std::string name);
  static void attach(Node* node, int i);
  static void detach(Node* node, int i);
  void unlink(Node* node);

  std::deque<Edge> edges_;
  std::deque<Node> nodes_;
  std::vector<Edge*> inputs_;
  std::vector<Edge*> outputs_;
  std::vector<Assumption> assumptions_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
};

/// The node's name, or else its first output's. Rewrites keep it.
inline const std::string& name_of(const Node& node) {
  return node.name.empty() ? node.output()->name : node.name;
}
/// Such as "Conv node 'stem'", for messages.
std::string label_of(const Node& node);
/// The label and the types of the inputs.
std::string to_text(const Node& node);
/// A node a line, subgraphs indented.
std::string to_text(const Graph& graph);

/// Throws if order, use lists or captures are inconsistent, which is a fault of Sardonyx and not of the
/// model.
void verify(const Graph& graph);

}  // namespace sardonyx
