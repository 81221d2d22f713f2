// The functions through which a plugin reads graphs, nodes, values and attributes.

#include <cstring>

#include "c_api/arguments.h"
#include "c_api/metadata.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/slots.h"

enum class OrtOpAttrType : int {
  kUndefined,
  kInt,
  kInts,
  kFloat,
  kFloats,
  kString,
  kStrings,
  kGraph,
  kTensor
};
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

OrtOpAttrType type_of(const OrtOpAttr& attribute) {
  using enum OrtOpAttrType;
  // In the order of `Attribute`'s alternatives.
  constexpr OrtOpAttrType kTypes[] = {kInt, kFloat, kString, kTensor, kInts, kFloats, kStrings, kUndefined};
  static_assert(std::size(kTypes) == std::variant_size_v<Attribute>);
  return attribute.value ? kTypes[attribute.value->index()] : kGraph;
}

/// A single string has no terminator; each of a list has.
struct AttributeBytes {
  template <class T>
  std::string operator()(const T& value) const {
    if constexpr (std::is_arithmetic_v<T>) {
      return {reinterpret_cast<const char*>(&value), sizeof value};
    } else if constexpr (std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Type>) {
      fail("ReadOpAttr reads only numbers and strings.");
    } else {
      std::string bytes;
      for (const auto& item : value) {
        bytes += (*this)(item);
        if constexpr (std::is_same_v<T, std::vector<std::string>>) bytes += '\0';
      }
      return bytes;
    }
  }
};

void read_attribute(const OrtOpAttr& attribute, OrtOpAttrType type, void* data, size_t room, size_t& size) {
  size = 0;
  require(attribute.value && type == type_of(attribute), "The attribute '{}' cannot be read as that type.",
          attribute.name);
  const std::string bytes = std::visit(AttributeBytes(), *attribute.value);
  size = bytes.size();
  bytes.copy(with_room_for(size, static_cast<char*>(data), room, "bytes"), size);
}

const OrtOpAttr* attribute_by_name(const OrtNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &OrtOpAttr::name);
  if (found != node.attributes.end()) return &*found;
  if (std::ranges::count(node.attribute_names, name) == 0)
    fail(kNotFound, "The operator {} has no attribute '{}'.", node.op, name);
  return nullptr;
}

void set_attribute_slots(Table& table) {
  table.set<slot::OpAttr_GetName>([](const OrtOpAttr& attribute) { return attribute.name.c_str(); });
  table.set<slot::OpAttr_GetType, type_of>();
  table.set<slot::ReadOpAttr, read_attribute>();
  table.set<slot::OpAttr_GetTensorAttributeAsOrtValue>([](const OrtOpAttr& attribute) {
    require(type_of(attribute) == OrtOpAttrType::kTensor, "The attribute '{}' is no tensor.", attribute.name);
    return new OrtValue(std::get<Tensor>(*attribute.value).clone());
  });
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
  table.set<slot::Node_GetId>([](View node) { return node.id; });
  table.set<slot::Node_GetName>([](View node) { return node.name.c_str(); });
  table.set<slot::Node_GetOperatorType>([](View node) { return node.op.c_str(); });
  table.set<slot::Node_GetDomain>([](View node) { return node.domain.c_str(); });
  table.set<slot::Node_GetSinceVersion>([](View node) { return node.since_version; });
  table.set<slot::Node_GetGraph>([](View node) { return node.graph; });
  table.set<slot::Node_GetEpName>([](View node) { return node.provider ? node.provider->c_str() : nullptr; });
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
  set_attribute_slots(table);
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
