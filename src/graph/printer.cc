#include "graph/graph.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

std::string reference_to(const Edge* edge) {
  if (edge == nullptr) return "_";
  if (!edge->constant) return format("%{}", edge->id);
  if (edge->type.content) return to_text(*edge->type.content);
  if (const auto value = edge->scalar()) return format("{:.6g}", *value);
  return to_text(edge->type);
}

std::string list_of(const std::vector<Edge*>& edges, bool with_types) {
  const auto text_of = [&](const Edge* edge) {
    return reference_to(edge) + (with_types ? ": " + to_text(edge->type) : "");
  };
  return to_text(transformed(edges, text_of));
}

void print(const Graph& graph, const std::string& indent, std::string& text) {
  text += format("{}inputs {}\n", indent, list_of(graph.inputs(), true));
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    const std::string attributes = to_text(node->attributes);
    text += format("{}{} = {}({}{}{})", indent, list_of(node->outputs, true), short_name(*node->op),
                   list_of(node->inputs, false), attributes.empty() ? "" : "; ", attributes);
    text += node->name.empty() ? "\n" : format("  # {}\n", node->name);
    for (const Subgraph& subgraph : node->subgraphs) {
      text += format("{}  {}:\n", indent, subgraph.name);
      print(*subgraph.graph, indent + "    ", text);
    }
  }
  text += format("{}outputs {}\n", indent, list_of(graph.outputs(), false));
}

}  // namespace

std::string label_of(const Node& node) {
  if (!node.name.empty()) return format("{} node '{}'", node.op->name, node.name);
  return format("the {} node that makes '{}'", node.op->name,
                node.outputs.empty() ? "" : node.output()->name);
}

std::string to_text(const Node& node) {
  const auto type_of = [](const Edge* input) { return input != nullptr ? to_text(input->type) : "none"; };
  return format("{} with inputs ({})", label_of(node), transformed(node.inputs, type_of));
}

std::string to_text(const Graph& graph) {
  std::string text;
  print(graph, "", text);
  return text;
}

}  // namespace sardonyx
