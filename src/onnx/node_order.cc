#include "onnx/node_order.h"

#include <unordered_map>
#include <unordered_set>

namespace sardonyx::onnx {
namespace {

/// The node's inputs, and the outer values that its subgraphs use.
std::vector<std::string_view> names_used_by(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const GraphProto& graph = *attribute.graph;
    std::unordered_set<std::string_view> seen;
    for (const ValueInfoProto& input : graph.inputs) seen.insert(input.name);
    for (const TensorProto& initializer : graph.initializers) seen.insert(initializer.name);
    for (const NodeProto& inner : graph.nodes) seen.insert(inner.outputs.begin(), inner.outputs.end());
    const auto use = [&](std::string_view name) {
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const NodeProto& inner : graph.nodes) {
      for (const std::string_view name : names_used_by(inner)) use(name);
    }
    for (const ValueInfoProto& output : graph.outputs) use(output.name);
  }
  return names;
}

}  // namespace

std::vector<const NodeProto*> in_running_order(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  producers.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      require(name.empty() || producers.emplace(name, i).second, "two nodes make the value '{}'", name);
    }
  }

  enum class State : uint8_t { kUnseen, kWaiting, kPlaced };
  struct Visit {
    size_t node;
    std::vector<std::string_view> pending;
  };
  std::vector<State> states(nodes.size(), State::kUnseen);
  std::vector<Visit> stack;
  std::vector<const NodeProto*> order;
  const auto visit = [&](size_t node) {
    if (states[node] != State::kUnseen) return;
    states[node] = State::kWaiting;
    stack.push_back({node, names_used_by(nodes[node])});
  };
  for (size_t start = 0; start < nodes.size(); ++start) {
    for (visit(start); !stack.empty();) {
      Visit& top = stack.back();
      if (top.pending.empty()) {
        states[top.node] = State::kPlaced;
        order.push_back(&nodes[top.node]);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(top.pending.back());
      top.pending.pop_back();
      if (producer == producers.end()) continue;
      require(states[producer->second] != State::kWaiting, "the graph has a cycle through '{}'",
              producer->first);
      visit(producer->second);
    }
  }
  return order;
}

}  // namespace sardonyx::onnx
