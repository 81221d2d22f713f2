#include "providers/partition/regions.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "graph/op.h"
#include "providers/partition/groups.h"

namespace sardonyx {
namespace {

/// The optimiser keeps the types that the outputs were given, and the provider brings the kernel that runs.
struct Region {
  static void infer(Inference& /*node*/) {}
  static void run(const Args& /*args*/) { fail(ErrorCode::kFail, "its provider has not compiled it"); }
};

// Not in the table of operators, so no file can name it.
constinit const OpDef kRegion =
    detail::define_op<Region>(domains::sardonyx, "Region",
                              {.inputs = {0, kVariadic}, .outputs = {0, kVariadic}, .traits = kTakesHalves});

using EdgeMap = std::unordered_map<const Edge*, Edge*>;

/// Moves the nodes to `graph` with their constants and types. `edges` has the other values that they read,
/// and gets those that they make.
void move_nodes(std::span<Node* const> nodes, const Provider& provider, Graph& graph, Node* before,
                EdgeMap& edges) {
  for (Node* node : nodes) {
    for (const Edge* input : node->inputs) {
      if (!edges.contains(input)) edges[input] = graph.add_constant(*input->constant, input->name);
    }
    Node* moved =
        graph.adopt_node(*node, transformed(node->inputs, [&](Edge* x) { return edges[x]; }), before);
    moved->provider = &provider;
    moved->inferred = node->inferred;
    moved->moved_channels = node->moved_channels;
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      moved->outputs[i]->type = node->outputs[i]->type;
      edges[node->outputs[i]] = moved->outputs[i];
    }
  }
}

/// Takes the attributes and subgraphs out of the group's nodes, which must be erased afterwards.
std::unique_ptr<Graph> body_of(const Group& group, const Border& border, const Provider& provider) {
  auto body = std::make_unique<Graph>();
  EdgeMap inner{{nullptr, nullptr}};
  for (const Edge* input : border.inputs) inner[input] = body->add_input(input->name, input->type);
  move_nodes(group, provider, *body, nullptr, inner);
  for (const Edge* output : border.outputs) body->add_output(inner[output]);
  return body;
}

/// The region stands where the group ended, which may be after some of its readers.
Node* replace_by_region(Graph& graph, const Group& group, const Provider& provider) {
  const Border border = border_of(group);
  Node* region = graph.add_node(kRegion, name_of(*group.front()), border.inputs,
                                static_cast<int>(border.outputs.size()), {}, group.back());
  region->subgraphs.push_back({"body", body_of(group, border, provider)});
  region->provider = &provider;
  region->inferred = true;
  for (size_t i = 0; i < border.outputs.size(); ++i) graph.substitute(border.outputs[i], region->outputs[i]);
  for (Node* node : group) graph.erase_if_unused(node);
  return region;
}

/// The nodes in an order in which they can run, as near to their present one as may be.
std::vector<Node*> running_order(const std::vector<Node*>& nodes) {
  std::unordered_map<const Node*, size_t> positions;
  std::vector<int64_t> waiting(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    positions[nodes[i]] = i;
    waiting[i] = std::ranges::count_if(
        nodes[i]->inputs, [](const Edge* input) { return input != nullptr && input->producer != nullptr; });
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<Node*> order;
  while (!ready.empty()) {
    order.push_back(nodes[ready.top()]);
    ready.pop();
    for (const Edge* output : order.back()->outputs) {
      for (const Use& use : output->uses) {
        if (const size_t reader = positions.at(use.node); --waiting[reader] == 0) ready.push(reader);
      }
    }
  }
  if (order.size() != nodes.size())
    fail(ErrorCode::kFail, "Internal error: regions wait for each other. Please report it with the model.");
  return order;
}

void restore_running_order(Graph& graph) {
  const std::vector<Node*> order = running_order(graph.nodes());
  // The graph keeps its two ends to itself, so placeholders hold those while the rest is linked anew.
  Node* head = graph.add_node(kRegion, {}, {}, 0, {}, graph.first());
  Node* tail = graph.add_node(kRegion, {}, {}, 0, {});
  Node* last = head;
  const auto append = [&](Node* node) {
    last->next = node;
    node->previous = std::exchange(last, node);
  };
  std::ranges::for_each(order, append);
  append(tail);
  graph.erase_if_unused(head);
  graph.erase_if_unused(tail);
}

std::vector<Node*> replace_by_regions(Graph& graph, const std::vector<Group>& groups,
                                      const Provider& provider) {
  std::vector<Node*> regions =
      transformed(groups, [&](const Group& group) { return replace_by_region(graph, group, provider); });
  if (!regions.empty()) restore_running_order(graph);
  return regions;
}

}  // namespace

std::vector<Node*> gather_regions(Graph& graph, const Provider& provider) {
  graph.erase_unused();
  std::vector<Node*> regions = replace_by_regions(graph, connected_groups(graph, provider), provider);
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    if (is_region(*node)) continue;
    for (const Subgraph& subgraph : node->subgraphs) {
      const std::vector<Node*> inner = gather_regions(*subgraph.graph, provider);
      regions.insert(regions.end(), inner.begin(), inner.end());
    }
  }
  return regions;
}

std::vector<Node*> gather_regions(Graph& graph, const Provider& provider, std::span<Node* const> nodes) {
  graph.erase_unused();
  return replace_by_regions(graph, fewest_groups(graph, nodes), provider);
}

void dissolve_region(Graph& graph, Node& region) {
  const Graph& body = region.subgraph("body");
  EdgeMap outer{{nullptr, nullptr}};
  for (size_t i = 0; i < region.inputs.size(); ++i) outer[body.inputs()[i]] = region.inputs[i];
  move_nodes(body.nodes(), *region.provider, graph, &region, outer);
  for (size_t i = 0; i < region.outputs.size(); ++i)
    graph.substitute(region.outputs[i], outer[body.outputs()[i]]);
  graph.erase_if_unused(&region);
}

}  // namespace sardonyx
