#include "providers/plugin/graph_view.h"

#include <algorithm>
#include <unordered_set>

#include "graph/custom_op.h"
#include "graph/region.h"
#include "onnx/downgrade.h"
#include "onnx/inventory.h"
#include "onnx/model.h"
#include "optimize/optimizer.h"
#include "providers/plugin/layout.h"
#include "tensor/values.h"

using namespace sardonyx;

ValueInfo plugin::describe_type(const Type& type) {
  ValueInfo info{{}, notation_of(type), type.element, {}};
  if (type.shape && type.kind == Type::Kind::kTensor) {
    info.shape.emplace();
    for (const Dim& size : *type.shape) {
      // A plugin takes a name for the model's own, so formulas and made-up symbols go without.
      const std::string text = to_text(size);
      const bool is_named = !size.is_number() && text.find_first_of("?+-*/(") == std::string::npos;
      info.shape->push_back(
          {size.is_number() ? std::optional(size.number()) : std::nullopt, is_named ? text : ""});
    }
  }
  return info;
}

namespace {

bool has_type(const Edge* edge) { return edge->type.element != ElementType::kUndefined; }

/// Inlining repeats names, and the reader's own values have none.
class Namer {
 public:
  /// Inputs and outputs come first, so that they have the names that the model declares.
  void name(const onnx::Model& model) {
    const Graph& graph = model.graph;
    for (Edge* input : graph.inputs()) name(input);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (!values_.try_emplace(model.outputs[i].name, 0).second) continue;
      if (named_.insert(graph.outputs()[i]).second) graph.outputs()[i]->name = model.outputs[i].name;
    }
    name(graph, nullptr);
  }

 private:
  void name(const Graph& graph, const Node* owner) {
    const std::span<Edge* const> inputs = graph.inputs();
    const size_t captures = owner != nullptr ? owner->capture_count : 0;
    for (Edge* input : inputs.first(inputs.size() - captures)) name(input);
    for (size_t i = 0; i < captures; ++i) {
      inputs.last(captures)[i]->name = std::span(owner->inputs).last(captures)[i]->name;
      named_.insert(inputs.last(captures)[i]);
    }
    const std::vector<Node*> nodes = graph.nodes();
    for (Node* node : nodes) {
      if (!node->name.empty()) node->name = unique(node->name, nodes_);
      for (Edge* input : node->inputs) name(input);
      for (Edge* output : node->outputs) name(output);
    }
    for (Edge* output : graph.outputs()) name(output);
    for (const Node* node : nodes) {
      if (is_region(*node)) continue;
      for (const Subgraph& subgraph : node->subgraphs) name(*subgraph.graph, node);
    }
  }

  /// For each name that is taken, the last number that was tried after it.
  using Taken = std::unordered_map<std::string, int64_t>;

  static std::string unique(const std::string& wanted, Taken& taken) {
    std::string name = wanted;
    while (!taken.try_emplace(name, 0).second) name = format("{}_{}", wanted, ++taken[wanted]);
    return name;
  }

  void name(Edge* edge) {
    if (edge == nullptr || (edge->name.empty() && !edge->is_used()) || !named_.insert(edge).second) return;
    edge->name = unique(edge->name.empty() ? "value" : edge->name, values_);
  }

  Taken nodes_;
  Taken values_;
  std::unordered_set<const Edge*> named_;
};

}  // namespace

plugin::ViewedModel::ViewedModel(const PlainModel& plain)
    : model(plain.model),
      path(plain.path),
      ir_version(plain.proto.ir_version),
      opsets(plain.proto.opsets.begin(), plain.proto.opsets.end()),
      metadata(plain.model.metadata) {
  for (const auto& [key, function] : plain.proto.functions)
    opsets.insert(function.opsets.begin(), function.opsets.end());
  opsets.emplace(domains::sardonyx, onnx::kSardonyxOpset);
  plain.optimizer.settle_plainly(plain.model.graph);
  plain.model.graph.erase_unused();
  name_uniquely();
}

void plugin::ViewedModel::name_uniquely() const { Namer().name(model); }

const OrtValue* OrtValueInfo::value() const {
  if (!constant) return nullptr;
  std::call_once(made_, [&] { value_.emplace(aligned(*constant)); });
  return &*value_;
}

OrtGraph::OrtGraph(plugin::ViewedModel& viewed, std::string graph_name, const Graph& graph,
                   const OrtNode* owner)
    : model(viewed), name(std::move(graph_name)), parent(owner) {
  const size_t declared = graph.inputs().size() - (owner != nullptr ? owner->source->capture_count : 0);
  for (size_t i = 0; i < declared; ++i) add_input(graph.inputs()[i]);
  for (size_t i = declared; i < graph.inputs().size(); ++i)
    value_for(graph.inputs()[i])->is_from_outer_scope = true;
  for (Node* node : graph.nodes()) add_node(*node);
  for (Edge* output : graph.outputs()) add_output(output);
}

OrtGraph::OrtGraph(const OrtGraph& whole, std::span<const OrtNode* const> chosen)
    : model(whole.model), name(whole.name), parent(whole.parent) {
  std::unordered_set<const Node*> members;
  for (const OrtNode* node : chosen) {
    require(node->graph == &whole, "The node '{}' does not belong to the graph '{}'.", node->name,
            whole.name);
    members.insert(node->source);
  }
  std::vector<Edge*> needed;
  for (const OrtNode& node : whole.nodes) {
    if (!members.contains(node.source)) continue;
    for (Edge* input : node.source->inputs) {
      if (input != nullptr && !input->constant && !members.contains(input->producer)) needed.push_back(input);
    }
    add_node(*node.source);
    nodes.back().provider = node.provider;
  }
  // The inputs that it shares with the whole keep their order.
  std::ranges::sort(needed, {}, [&](const Edge* edge) {
    return std::pair(std::ranges::find(whole.inputs, edge->name, &OrtValueInfo::name), edge->id);
  });
  for (Edge* input : needed) {
    if (!value_for(input)->is_input) add_input(input);
  }
  const auto is_outside = [&](const Use& use) { return !members.contains(use.node); };
  for (const OrtNode* node : chosen) {
    for (Edge* output : node->source->outputs) {
      const bool leaves = output->output_refs > 0 || std::ranges::any_of(output->uses, is_outside);
      if (leaves && !value_for(output)->is_output) add_output(output);
    }
  }
}

OrtValueInfo* OrtGraph::value_for(Edge* edge) {
  if (edge == nullptr) return nullptr;
  const auto [entry, is_new] = values_.try_emplace(edge);
  OrtValueInfo& value = entry->second;
  if (is_new) {
    value.name = edge->name;
    value.source = edge;
    if (has_type(edge)) value.type = c_api::type_info_of(plugin::describe_type(edge->type));
    value.constant = edge->constant;
    if (value.constant) initializers.push_back(&value);
  }
  return &value;
}

void OrtGraph::add_input(Edge* edge) {
  value_for(edge)->is_input = true;
  inputs.push_back(value_for(edge));
}

void OrtGraph::add_output(Edge* edge) {
  value_for(edge)->is_output = true;
  if (std::ranges::count(outputs, value_for(edge)) == 0 || parent != nullptr)
    outputs.push_back(value_for(edge));
}

void OrtGraph::add_node(Node& source) {
  OrtNode& node = nodes.emplace_back();
  const auto named =
      std::ranges::find_if(source.outputs, [](const Edge* edge) { return !edge->name.empty(); });
  const std::string& key = named != source.outputs.end() ? (*named)->name : source.name;
  node.id = model.node_ids.try_emplace(key, model.node_ids.size()).first->second;
  node.name = source.name;
  node.graph = this;
  node.source = &source;
  const auto read = [&](Edge* edge, int64_t position) {
    OrtValueInfo* value = value_for(edge);
    if (value != nullptr) value->consumers.push_back({&node, position});
    return value;
  };
  for (Edge* input : describe(node)) node.inputs.push_back(read(input, std::ssize(node.inputs)));
  if (node.disguised_because.empty()) {
    for (Edge* capture : std::span(source.inputs).last(source.capture_count))
      node.implicit_inputs.push_back(read(capture, -1));
  }
  for (Edge* output : source.outputs) {
    const bool is_left_out = !output->is_used() && (!has_type(output) || output->name.empty());
    OrtValueInfo* value = is_left_out ? nullptr : value_for(output);
    if (value != nullptr) {
      value->producer = &node;
      value->producer_output = node.outputs.size();
    }
    node.outputs.push_back(value);
  }
}

std::vector<Edge*> OrtGraph::describe(OrtNode& node) {
  const Node& source = *node.source;
  const auto disguise = [&](std::string reason) {
    node.op = "Opaque";
    node.domain = domains::sardonyx;
    node.subgraphs.clear();
    node.disguised_because = std::move(reason);
    return source.inputs;
  };
  if (source.op->domain == domains::sardonyx) return disguise("it is an operator of Sardonyx's own");
  if (is_custom(*source.op)) return disguise("it is a custom operator");
  if (!source.inferred) return disguise("it is invalid for the shapes of its inputs");
  const auto opset = model.opsets.find(source.op->domain);
  std::optional<onnx::StandardNode> standard;
  if (opset != model.opsets.end()) standard = onnx::downgrade(source, opset->second);
  if (!standard) {
    return disguise(
        "a plugin sees only what opset 7 or newer defines, and the model's opset has no such node");
  }
  for (const Subgraph& subgraph : source.subgraphs) {
    const OrtGraph& view = *node.subgraphs.emplace_back(
        std::make_unique<OrtGraph>(model, subgraph.name, *subgraph.graph, &node));
    if (std::ranges::any_of(view.nodes,
                            [](const OrtNode& inner) { return !inner.disguised_because.empty(); }))
      return disguise("its subgraphs hold a node that a plugin cannot be shown");
  }
  node.op = standard->form.op;
  node.domain = source.op->domain;
  node.since_version = standard->version.since;
  node.type_parameters = standard->version.type_parameters;
  if (source.moved_channels) {
    node.domain = plugin::kChannelsLastDomain;
    node.since_version = plugin::channels_last_version(node.op, node.since_version);
  }
  node.attribute_names = std::move(standard->version.attribute_names);
  for (const auto& [attribute, value] : standard->form.attributes.entries())
    node.attributes.push_back({attribute, value});
  for (const Subgraph& subgraph : source.subgraphs) node.attributes.push_back({subgraph.name, {}});
  return std::move(standard->form.inputs);
}
