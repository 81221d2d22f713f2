#pragma once

// All that a plugin can learn of a graph, as JSON. The tests' names need no escapes.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <sstream>

namespace probe {

using Fields = std::vector<std::pair<std::string, std::string>>;

inline std::string json(const std::string& text) { return '"' + text + '"'; }
inline std::string json(int64_t number) { return std::to_string(number); }
inline std::string json(float number) {
  std::ostringstream text;
  text.precision(9);
  text << std::showpoint << number;
  return text.str();
}
inline std::string json(Ort::ConstValueInfo value);
inline std::string json(Ort::ConstNode node);
inline std::string json(const Ort::ValueInfoConsumerProducerInfo& use) {
  return use.node ? "[" + json(use.node.GetName()) + "," + json(use.index) + "]" : "null";
}

template <class T>
std::string json(const std::vector<T>& items) {
  std::string text;
  for (const T& item : items) text += (text.empty() ? "" : ",") + json(item);
  return "[" + text + "]";
}

inline std::string object(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) text += (text.empty() ? "" : ",") + json(name) + ":" + value;
  return "{" + text + "}";
}

inline std::string bytes_of(Ort::ConstValue tensor) {
  const auto* first = static_cast<const uint8_t*>(tensor.GetTensorRawData());
  return json(std::vector<int64_t>(first, first + tensor.GetTensorSizeInBytes()));
}

inline std::string json(Ort::ConstValueInfo value) {
  if (!value) return "null";
  Fields fields{{"name", json(value.GetName())},
                {"output", json(int64_t{value.IsGraphOutput()})},
                {"input", json(int64_t{value.IsRequiredGraphInput()})},
                {"outer", json(int64_t{value.IsFromOuterScope()})},
                {"producer", json(value.GetProducerNode())},
                {"consumers", json(value.GetConsumers())}};
  if (value.TypeInfo().GetONNXType() == ONNX_TYPE_TENSOR) {
    const auto tensor = value.TypeInfo().GetTensorTypeAndShapeInfo();
    fields.emplace_back("type", json(int64_t{tensor.GetElementType()}));
    fields.emplace_back("shape", json(tensor.GetShape()));
  }
  if (value.IsConstantInitializer()) {
    Ort::ConstValue constant;
    Ort::ThrowOnError(value.GetInitializer(constant));
    fields.emplace_back("bytes", bytes_of(constant));
  }
  return object(fields);
}

template <class T>
std::string read(Ort::ConstOpAttr attribute, bool is_list) {
  T one{};
  std::vector<T> list;
  Ort::ThrowOnError(is_list ? attribute.GetValueArray(list) : attribute.GetValue(one));
  return is_list ? json(list) : json(one);
}

inline std::string json(Ort::ConstOpAttr attribute) {
  const OrtOpAttrType type = attribute.GetType();
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS)
    return read<int64_t>(attribute, type == ORT_OP_ATTR_INTS);
  if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS)
    return read<float>(attribute, type == ORT_OP_ATTR_FLOATS);
  if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS)
    return read<std::string>(attribute, type == ORT_OP_ATTR_STRINGS);
  if (type != ORT_OP_ATTR_TENSOR) return json(int64_t{type});
  Ort::Value tensor;
  Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
  return bytes_of(tensor.GetConst());
}

inline std::string json(Ort::ConstGraph graph) {
  Fields opsets;
  for (const auto& [domain, version] : graph.GetOperatorSets()) opsets.emplace_back(domain, json(version));
  const Ort::ConstNode parent = graph.GetParentNode();
  return object({{"parent", parent ? json(parent.GetName()) : "null"},
                 {"path", json(std::filesystem::path(graph.GetModelPath()).string())},
                 {"ir", json(graph.GetOnnxIRVersion())},
                 {"opsets", object(opsets)},
                 {"inputs", json(graph.GetInputs())},
                 {"outputs", json(graph.GetOutputs())},
                 {"initializers", json(graph.GetInitializers())},
                 {"nodes", json(graph.GetNodes())}});
}

inline std::string json(Ort::ConstNode node) {
  Fields attributes;
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes())
    attributes.emplace_back(attribute.GetName(), json(attribute));
  Fields subgraphs;
  for (const auto& [name, graph] : node.GetSubgraphs()) subgraphs.emplace_back(name, json(graph));
  Fields lookups;
  for (const std::string name : {"axis", "kernel_shape"}) {
    Ort::ConstOpAttr found;
    const Ort::Status status = node.GetAttributeByName(name, found);
    lookups.emplace_back(
        name, status.IsOK() ? json(found ? "set" : "unset") : json(int64_t{status.GetErrorCode()}));
  }
  return object({{"id", json(static_cast<int64_t>(node.GetId()))},
                 {"name", json(node.GetName())},
                 {"op", json(node.GetOperatorType())},
                 {"domain", json(node.GetDomain())},
                 {"since", json(int64_t{node.GetSinceVersion()})},
                 {"inputs", json(node.GetInputs())},
                 {"outputs", json(node.GetOutputs())},
                 {"captures", json(node.GetImplicitInputs())},
                 {"attributes", object(attributes)},
                 {"lookups", object(lookups)},
                 {"subgraphs", object(subgraphs)}});
}

}  // namespace probe
