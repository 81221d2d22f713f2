#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// Adds the nodes that stand in for one node: under its name, and before it. Operators go by short name.
class Builder {
 public:
  Builder(Graph& graph, std::string name, Node* before)
      : graph_(&graph), name_(std::move(name)), before_(before) {}
  Builder(Graph& graph, Node& replaced) : Builder(graph, replaced.name, &replaced) {}

  /// Adds a node of one output, and returns that.
  Edge* emit(std::string_view op, std::vector<Edge*> inputs, Attributes attributes = {});
  std::vector<Edge*> emit_many(std::string_view op, std::vector<Edge*> inputs, size_t output_count,
                               Attributes attributes = {});

  /// Adds a node of the operator and the attributes of `node`, on other inputs.
  Edge* repeat(const Node& node, std::vector<Edge*> inputs) {
    return emit(short_name(*node.op), std::move(inputs), node.attributes);
  }

  Edge* constant(Tensor value) { return graph_->add_constant(std::move(value)); }
  /// A constant of rank 1.
  Edge* ints(const std::vector<int64_t>& values);
  /// A constant of rank 0 with the element type of `like`.
  Edge* scalar_like(double value, Edge* like);

  Edge* cast(Edge* x, ElementType to);
  /// Gives a float the type of a half. Arithmetic that reads the result still gets the float.
  Edge* narrow(Edge* x, ElementType half);
  Edge* reshape(Edge* x, const std::vector<int64_t>& shape) { return emit("Reshape", {x, ints(shape)}); }
  Edge* transpose(Edge* x, std::vector<int64_t> permutation);

  Graph& graph() const { return *graph_; }

 private:
  Graph* graph_;
  std::string name_;
  Node* before_;
};

}  // namespace sardonyx
