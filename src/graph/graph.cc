#include "graph/graph.h"

#include <algorithm>

#include "graph/custom_op.h"
#include "graph/kernel.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

void check_arity(std::string_view what, int64_t count, Arity arity) {
  if (count >= arity.least && count <= arity.most) return;
  if (arity.least == arity.most) fail("it has {} {}, but takes {}", count, what, arity.least);
  if (count < arity.least) fail("it has {} {}, but takes at least {}", count, what, arity.least);
  fail("it has {} {}, but takes at most {}", count, what, arity.most);
}

/// Others may have been rewritten for the shapes that a custom node announces, which only its run checks.
bool is_needed(const Node& node) {
  return std::ranges::any_of(node.outputs, [&](const Edge* output) {
    return output->is_used() || (is_custom(*node.op) && output->type.shape);
  });
}

}  // namespace

Node* Edge::made_by(std::string_view op) const {
  return producer != nullptr && producer->is(op) ? producer : nullptr;
}

std::optional<double> Edge::scalar() const {
  if (!constant || constant->size() != 1) return std::nullopt;
  const ElementType element = constant->type();
  if (!is_float(element) && !is_integer(element) && element != ElementType::kBool) return std::nullopt;
  return to_double(value());
}

Node::Node() = default;
Node::~Node() = default;

bool Node::is(std::string_view short_name) const {
  if (!short_name.ends_with(op->name) || is_custom(*op)) return false;
  short_name.remove_suffix(op->name.size());
  if (short_name.empty()) return op->domain.empty();
  return short_name.back() == '.' && op->domain.ends_with(short_name.substr(0, short_name.size() - 1));
}

bool Node::is_any(std::string_view short_names) const {
  const size_t bar = short_names.find('|');
  return is(short_names.substr(0, bar)) ||
         (bar != std::string_view::npos && is_any(short_names.substr(bar + 1)));
}

const Tensor* Node::constant(size_t i) const {
  const Edge* edge = input(i);
  return edge != nullptr && edge->constant ? &*edge->constant : nullptr;
}

Graph& Node::subgraph(std::string_view subgraph_name) const {
  const auto found = std::ranges::find(subgraphs, subgraph_name, &Subgraph::name);
  require(found != subgraphs.end(), "the attribute '{}' is required, and must be a graph", subgraph_name);
  return *found->graph;
}

Kernel& Node::kernel() {
  if (!kernel_)
    kernel_ = is_custom(*op) ? static_cast<const CustomOp*>(op)->kernel_for(*this) : op->create(attributes);
  return *kernel_;
}

std::unique_ptr<Kernel> Node::take_kernel() {
  kernel();
  return std::move(kernel_);
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = first_; node != nullptr; node = node->next) nodes.push_back(node);
  return nodes;
}

std::vector<Node*> Graph::nested_nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = first_; node != nullptr; node = node->next) {
    nodes.push_back(node);
    for (const Subgraph& subgraph : node->subgraphs)
      std::ranges::copy(subgraph.graph->nested_nodes(), std::back_inserter(nodes));
  }
  return nodes;
}

Edge* Graph::new_edge(std::string name) {
  Edge& edge = edges_.emplace_back();
  edge.id = edge_count() - 1;
  edge.name = std::move(name);
  return &edge;
}

Edge* Graph::add_input(std::string name, Type type) {
  Edge* edge = inputs_.emplace_back(new_edge(std::move(name)));
  edge->type = std::move(type);
  return edge;
}

Edge* Graph::add_constant(Tensor value, std::string name) {
  Edge* edge = new_edge(std::move(name));
  edge->type = Type::of(value, true);
  edge->constant = std::move(value);
  return edge;
}

void Graph::add_output(Edge* edge) {
  outputs_.push_back(edge);
  ++edge->output_refs;
}

void Graph::set_output(size_t i, Edge* edge) {
  --std::exchange(outputs_[i], edge)->output_refs;
  ++edge->output_refs;
}

Node* Graph::add_node(const OpDef& op, std::string name, std::vector<Edge*> inputs, int output_count,
                      Attributes attributes, Node* before) {
  while (std::ssize(inputs) > op.signature.inputs.least && inputs.back() == nullptr &&
         op.signature.inputs.most != kVariadic) {
    inputs.pop_back();
  }
  check_arity("inputs", std::ssize(inputs), op.signature.inputs);
  check_arity("outputs", output_count, op.signature.outputs);
  for (int i = 0; i < op.signature.inputs.least; ++i)
    require(inputs[i] != nullptr, "input {} is required", i);

  Node* node = &nodes_.emplace_back();
  node->op = &op;
  node->name = std::move(name);
  node->attributes = std::move(attributes);
  set_inputs(node, std::move(inputs));
  for (int i = 0; i < output_count; ++i) node->outputs.emplace_back(new_edge({}))->producer = node;

  node->next = before;
  node->previous = before != nullptr ? before->previous : last_;
  (node->previous != nullptr ? node->previous->next : first_) = node;
  (before != nullptr ? before->previous : last_) = node;
  return node;
}

Node* Graph::adopt_node(Node& foreign, std::vector<Edge*> inputs, Node* before) {
  Node* node = add_node(*foreign.op, foreign.name, std::move(inputs),
                        static_cast<int>(foreign.outputs.size()), std::move(foreign.attributes), before);
  node->subgraphs = std::move(foreign.subgraphs);
  node->capture_count = foreign.capture_count;
  for (size_t i = 0; i < node->outputs.size(); ++i) node->outputs[i]->name = foreign.outputs[i]->name;
  return node;
}

void Graph::attach(Node* node, int i) {
  Edge* edge = node->inputs[i];
  if (edge == nullptr) return;
  node->use_positions_[i] = static_cast<int>(edge->uses.size());
  edge->uses.push_back({node, i});
}

void Graph::detach(Node* node, int i) {
  Edge* edge = node->inputs[i];
  if (edge == nullptr) return;
  const int position = node->use_positions_[i];
  const Use moved = edge->uses.back();
  edge->uses[position] = moved;
  moved.node->use_positions_[moved.input] = position;
  edge->uses.pop_back();
}

void Graph::set_input(Node* node, int i, Edge* edge) {
  detach(node, i);
  node->inputs[i] = edge;
  attach(node, i);
  node->inferred = false;
}

void Graph::set_inputs(Node* node, std::vector<Edge*> inputs) {
  for (int i = 0; i < std::ssize(node->inputs); ++i) detach(node, i);
  node->inputs = std::move(inputs);
  node->use_positions_.resize(node->inputs.size());
  for (int i = 0; i < std::ssize(node->inputs); ++i) attach(node, i);
  node->inferred = false;
}

void Graph::replace(Edge* old, Edge* replacement) {
  if (old == replacement) return;
  while (!old->uses.empty()) set_input(old->uses.back().node, old->uses.back().input, replacement);
  // Outputs are mostly replaced in their order, so the search goes on from where the last one ended.
  thread_local size_t position = 0;
  for (int left = old->output_refs; left > 0; ++position) {
    if (position >= outputs_.size()) position = 0;
    if (outputs_[position] != old) continue;
    outputs_[position] = replacement;
    --left;
  }
  replacement->output_refs += std::exchange(old->output_refs, 0);
  if (replacement->name.empty()) replacement->name = old->name;
}

void Graph::substitute(Edge* old, Edge* equal) {
  std::vector<Node*> inferred;
  for (const Use& use : old->uses) {
    if (use.node->inferred) inferred.push_back(use.node);
  }
  equal->type = old->type;
  replace(old, equal);
  for (Node* node : inferred) node->inferred = true;
}

void Graph::set_type(Edge* edge, Type type) {
  if (edge->type == type) return;
  edge->type = std::move(type);
  for (const Use& use : edge->uses) use.node->inferred = false;
}

// `next` stays, so that a walk that stands on the node can go on.
void Graph::unlink(Node* node) {
  (node->previous != nullptr ? node->previous->next : first_) = node->next;
  (node->next != nullptr ? node->next->previous : last_) = node->previous;
  node->erased = true;
  node->kernel_.reset();
  node->attributes = {};
  node->subgraphs.clear();
}

void Graph::erase_if_unused(Node* node) {
  std::vector<Node*> candidates{node};
  while (!candidates.empty()) {
    Node* candidate = candidates.back();
    candidates.pop_back();
    if (candidate == nullptr || candidate->erased || is_needed(*candidate)) continue;
    const std::vector<Edge*> inputs = candidate->inputs;
    set_inputs(candidate, {});
    unlink(candidate);
    for (Edge* input : inputs) {
      if (input == nullptr || input->is_used()) continue;
      input->drop_constant();
      candidates.push_back(input->producer);
    }
  }
}

void Graph::erase_unused() {
  for (Node* node : nodes()) erase_if_unused(node);
  for (Edge& edge : edges_) {
    if (!edge.is_used()) edge.drop_constant();
  }
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.edge_count());
  std::vector<size_t> uses(graph.edge_count());
  const auto check = [](bool holds, const std::string& place, std::string_view fault) {
    if (!holds)
      fail(ErrorCode::kFail, "Internal error at {}: {}. Please report it with the model.", place, fault);
  };
  for (const Edge* input : graph.inputs()) defined[input->id] = true;
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    for (const Edge* input : node->inputs) {
      if (input == nullptr) continue;
      if (!input->constant && !defined[input->id])
        check(false, label_of(*node), "an input is not yet defined");
      if (++uses[input->id] > input->uses.size()) check(false, label_of(*node), "a use is not recorded");
    }
    for (const Subgraph& subgraph : node->subgraphs) {
      check(std::ssize(subgraph.graph->inputs()) >= node->capture_count, label_of(*node),
            "captures are missing");
      verify(*subgraph.graph);
    }
    for (const Edge* output : node->outputs) defined[output->id] = true;
  }
  for (const Edge* output : graph.outputs()) {
    check(output->constant || defined[output->id], output->name, "the output is not defined");
  }
}

}  // namespace sardonyx
