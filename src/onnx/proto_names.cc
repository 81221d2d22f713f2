#include "onnx/proto_names.h"

#include <algorithm>

namespace sardonyx::onnx {

template <class Items>
void ProtoNames::adopt(Items& items) {
  for (auto& item : items) adopt(item);
}

template <class Key, class Item>
void ProtoNames::adopt(std::map<Key, Item>& items) {
  std::map<Key, Item> adopted;
  while (!items.empty()) {
    auto entry = items.extract(items.begin());
    adopt_each(entry.key(), entry.mapped());
    adopted.insert(std::move(entry));
  }
  items = std::move(adopted);
}

void ProtoNames::adopt(std::string_view& name) {
  constexpr size_t kChunk = 32 << 10;
  if (chunks_.empty() || chunks_.back().capacity() - chunks_.back().size() < name.size())
    chunks_.emplace_back().reserve(std::max(kChunk, name.size()));
  const std::string_view chunk = chunks_.back().append(name);
  name = chunk.substr(chunk.size() - name.size());
}

void ProtoNames::adopt(TensorProto& tensor) { adopt_each(tensor.name, tensor.external_data); }

void ProtoNames::adopt(SparseTensorProto& tensor) { adopt_each(tensor.values, tensor.indices); }

void ProtoNames::adopt(ValueInfoProto& value) {
  adopt(value.name);
  if (value.type) adopt(value.type->denotations);
}

void ProtoNames::adopt(AttributeProto& attribute) {
  adopt_each(attribute.name, attribute.reference);
  if (attribute.graph) adopt(*attribute.graph);
}

void ProtoNames::adopt(NodeProto& node) {
  adopt_each(node.name, node.op_type, node.domain, node.overload, node.inputs, node.outputs, node.attributes);
}

void ProtoNames::adopt(GraphProto& graph) {
  adopt_each(graph.name, graph.nodes, graph.initializers, graph.sparse_initializers, graph.inputs,
             graph.outputs);
}

void ProtoNames::adopt(FunctionProto& function) {
  adopt_each(function.inputs, function.outputs, function.defaults, function.nodes, function.opsets);
}

void ProtoNames::adopt(ModelProto& model) { adopt_each(model.opsets, model.graph, model.functions); }

}  // namespace sardonyx::onnx
