// The functions through which a plugin reads graphs, nodes and values.

#include "c_api/arguments.h"
#include "c_api/metadata.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/slots.h"

struct OrtExternalInitializerInfo;

namespace sardonyx::plugin {
namespace {

using namespace c_api;

/// `ORT_NOT_FOUND`.
constexpr auto kNotFound = static_cast<ErrorCode>(14);

template <class T>
const T* address_of(const T& item) {
  return &item;
}
template <class T>
const T* address_of(T* const& item) {
  return item;
}
template <class T>
const T* address_of(const std::unique_ptr<T>& item) {
  return item.get();
}

template <class List, class Item>
void copy_addresses(const List& list, const Item** out, size_t room) {
  out = with_room_for(list.size(), out, room, "items");
  for (const auto& item : list) *out++ = address_of(item);
}

/// Sets the two slots that give the length of a list and its items.
template <const Slot& kCount, const Slot& kItems, auto kList, class Item, class Owner>
void set_list(Table& table) {
  table.set<kCount>([](const Owner& owner) { return (owner.*kList).size(); });
  table.set<kItems>(
      [](const Owner& owner, const Item** out, size_t room) { copy_addresses(owner.*kList, out, room); });
}

const OrtOpAttr* attribute_by_name(const OrtNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &OrtOpAttr::name);
  if (found != node.attributes.end()) return &*found;
  if (std::ranges::count(node.attribute_names, name) == 0)
    fail(kNotFound, "The operator {} has no attribute '{}'.", node.op, name);
  return nullptr;
}

void set_value_info_slots(Table& table) {
  using Info = const OrtValueInfo&;
  table.set<slot::GetValueInfoName>([](Info info) { return info.name.c_str(); });
  table.set<slot::GetValueInfoTypeInfo>([](Info info) { return &info.type; });
  table.set<slot::ValueInfo_GetValueProducer>([](Info info, const OrtNode*& node, size_t* output) {
    node = info.producer;
    if (output != nullptr) *output = info.producer_output;
  });
  table.set<slot::ValueInfo_GetValueNumConsumers>([](Info info) { return info.consumers.size(); });
  table.set<slot::ValueInfo_GetValueConsumers>(
      [](Info info, const OrtNode** nodes, int64_t* inputs, size_t room) {
        with_room_for(info.consumers.size(), nodes, room, "consumers");
        with_room_for(info.consumers.size(), inputs, room, "consumers");
        for (const auto& [node, input] : info.consumers) {
          *nodes++ = node;
          *inputs++ = input;
        }
      });
  table.set<slot::ValueInfo_GetInitializerValue>([](Info info) { return info.value(); });
  // The reader has resolved external data, so every initializer is given by its value.
  table.set<slot::ValueInfo_GetExternalInitializerInfo>(
      [](Info) -> OrtExternalInitializerInfo* { return nullptr; });
  table.set<slot::ReleaseExternalInitializerInfo>([](OrtExternalInitializerInfo* /*always_null*/) {});
  table.set<slot::ValueInfo_IsRequiredGraphInput>([](Info info) { return info.is_input; });
  // The session supplies an input's default, so a plugin gets a value on every run.
  table.set<slot::ValueInfo_IsOptionalGraphInput>([](Info) { return false; });
  table.set<slot::ValueInfo_IsGraphOutput>([](Info info) { return info.is_output; });
  table.set<slot::ValueInfo_IsConstantInitializer>([](Info info) { return info.constant.has_value(); });
  table.set<slot::ValueInfo_IsFromOuterScope>([](Info info) { return info.is_from_outer_scope; });
}

void set_node_slots(Table& table) {
  using View = const OrtNode&;
  table.set<slot::ReleaseNode, release<OrtNode>>();
  table.set<slot::Node_GetId>([](View node) { return node.id; });
  table.set<slot::Node_GetName>([](View node) { return node.name.c_str(); });
  table.set<slot::Node_GetOperatorType>([](View node) { return node.op.c_str(); });
  table.set<slot::Node_GetDomain>([](View node) { return node.domain.c_str(); });
  table.set<slot::Node_GetSinceVersion>([](View node) { return node.since_version; });
  table.set<slot::Node_GetGraph>([](View node) { return node.graph; });
  // The header promises null for none, but ONNX Runtime gives an empty name, and its C++ wrapper needs that.
  table.set<slot::Node_GetEpName>([](View node) { return node.provider ? node.provider->c_str() : ""; });
  set_list<slot::Node_GetNumInputs, slot::Node_GetInputs, &OrtNode::inputs, OrtValueInfo, OrtNode>(table);
  set_list<slot::Node_GetNumOutputs, slot::Node_GetOutputs, &OrtNode::outputs, OrtValueInfo, OrtNode>(table);
  set_list<slot::Node_GetNumImplicitInputs, slot::Node_GetImplicitInputs, &OrtNode::implicit_inputs,
           OrtValueInfo, OrtNode>(table);
  set_list<slot::Node_GetNumAttributes, slot::Node_GetAttributes, &OrtNode::attributes, OrtOpAttr, OrtNode>(
      table);
  table.set<slot::Node_GetAttributeByName, attribute_by_name>();
  table.set<slot::Node_GetNumSubgraphs>([](View node) { return node.subgraphs.size(); });
  table.set<slot::Node_GetSubgraphs>([](View node, const OrtGraph** graphs, size_t room, const char** names) {
    copy_addresses(node.subgraphs, graphs, room);
    for (size_t i = 0; names != nullptr && i < node.subgraphs.size(); ++i)
      names[i] = node.subgraphs[i]->name.c_str();
  });
}

}  // namespace

void set_graph_slots(Table& table) {
  set_value_info_slots(table);
  set_node_slots(table);

  using View = const OrtGraph&;
  table.set<slot::Graph_GetName>([](View graph) { return graph.name.c_str(); });
  table.set<slot::Graph_GetModelPath>([](View graph) { return graph.model.path.c_str(); });
  table.set<slot::Graph_GetModelMetadata>(
      [](View graph) { return new OrtModelMetadata{graph.model.metadata}; });
  table.set<slot::Graph_GetOnnxIRVersion>([](View graph) { return graph.model.ir_version; });
  table.set<slot::Graph_GetNumOperatorSets>([](View graph) { return graph.model.opsets.size(); });
  table.set<slot::Graph_GetOperatorSets>([](View graph, const char** names, int64_t* versions, size_t room) {
    with_room_for(graph.model.opsets.size(), names, room, "opsets");
    with_room_for(graph.model.opsets.size(), versions, room, "opsets");
    for (const auto& [domain, version] : graph.model.opsets) {
      *names++ = domain.c_str();
      *versions++ = version;
    }
  });
  set_list<slot::Graph_GetNumInputs, slot::Graph_GetInputs, &OrtGraph::inputs, OrtValueInfo, OrtGraph>(table);
  set_list<slot::Graph_GetNumOutputs, slot::Graph_GetOutputs, &OrtGraph::outputs, OrtValueInfo, OrtGraph>(
      table);
  set_list<slot::Graph_GetNumInitializers, slot::Graph_GetInitializers, &OrtGraph::initializers, OrtValueInfo,
           OrtGraph>(table);
  set_list<slot::Graph_GetNumNodes, slot::Graph_GetNodes, &OrtGraph::nodes, OrtNode, OrtGraph>(table);
  table.set<slot::Graph_GetParentNode>([](View graph) { return graph.parent; });
  table.set<slot::Graph_GetGraphView>([](View graph, const OrtNode** nodes, size_t count) {
    return new OrtGraph(graph, array_without_nulls(nodes, count, "nodes"));
  });
  table.set<slot::ReleaseGraph, release<OrtGraph>>();
}

}  // namespace sardonyx::plugin
