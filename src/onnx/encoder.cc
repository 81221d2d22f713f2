#include "onnx/encoder.h"

#include <algorithm>

#include "onnx/raw_fields.h"

// Bare numbers are the field numbers of onnx.proto.

namespace sardonyx::onnx {
namespace {

Message without_field(std::string_view message, uint32_t number) {
  Message rest;
  for_each_raw_field({message}, [&](const RawField& field) {
    if (field.number != number) rest.encoded(field.encoded);
  });
  return rest;
}

std::string_view name_of_value(std::string_view value_info) {
  const MessageParts names = contents_of({value_info}, 1);
  return names.empty() ? std::string_view() : names.back();
}

Message entry(std::string_view key, std::string_view value) {
  return Message().bytes(1, key).bytes(2, value);
}

/// Of a tensor that has a shape, or of an optional one.
Message encode_type(const TypeProto& type) {
  Message axes;
  for (size_t i = 0; i < type.shape->size(); ++i) {
    const auto& [size, name] = (*type.shape)[i];
    Message axis;
    if (size) axis.integer(1, *size);
    if (!size && !name.empty()) axis.bytes(2, name);
    if (i < type.denotations.size() && !type.denotations[i].empty()) axis.bytes(3, type.denotations[i]);
    axes.message(1, axis);
  }
  const Message tensor =
      Message().message(1, Message().integer(1, static_cast<int64_t>(type.type.element)).message(2, axes));
  return type.type.optional ? Message().message(9, Message().message(1, tensor)) : tensor;
}

Message encode_value_info(std::string_view name, const Tensor& tensor) {
  TypeProto type;
  type.type.element = tensor.type();
  type.shape.emplace();
  for (const int64_t size : tensor.shape()) type.shape->push_back({size, {}});
  return Message().bytes(1, name).message(2, encode_type(type));
}

/// Such as sizes, axes and scales. ONNX's shape inference fails if it finds one of those in another file.
bool may_shape_results(const Tensor& tensor) {
  const bool holds_sizes = tensor.type() == ElementType::kInt64 || tensor.type() == ElementType::kInt32;
  return tensor.rank() <= 1 && tensor.size() <= (holds_sizes ? 4096 : 16);
}

class Encoder {
 public:
  Encoder(const RevisedModel& model, const std::optional<ExternalData>& external)
      : source_(model), external_(external) {}

  EncodedModel run() {
    constexpr uint32_t kGraph = 7, kTrainingInfo = 20;
    Message model;
    bool has_graph = false;
    for_each_raw_field({source_.bytes}, [&](const RawField& field) {
      // Training refers to initializers that may be gone.
      if (field.number != kGraph && field.number != kTrainingInfo) copy(field, Content::kModel, model);
      if (field.number == kGraph && !std::exchange(has_graph, true))
        model.message(kGraph, encode_graph(source_.proto.graph, contents_of({source_.bytes}, kGraph)));
    });
    return {std::move(model), std::move(data_)};
  }

 private:
  Message encode_graph(const GraphProto& graph, const MessageParts& stored) {
    constexpr uint32_t kNode = 1, kInitializer = 5, kInput = 11, kValueInfo = 13, kSparseInitializer = 15;
    const GraphRevision& revised = source_.revision.at(&graph);
    Message message;
    Message added_inputs;
    add_constants(graph, message, added_inputs);
    const MessageParts nodes = contents_of(stored, kNode);
    for (const NodeProto* node : revised.nodes)
      message.message(kNode, encode_node(*node, nodes.at(node - graph.nodes.data())));

    size_t input = 0, sparse = 0;
    for_each_raw_field(stored, [&](const RawField& field) {
      if (field.number == kNode || field.number == kInitializer) return;
      if (field.number == kInput) return add_input(graph, graph.inputs.at(input++), field, message);
      if (field.number == kValueInfo && revised.dropped.contains(name_of_value(field.content))) return;
      if (field.number == kSparseInitializer &&
          revised.dropped.contains(graph.sparse_initializers.at(sparse++).values.name))
        return;
      copy(field, Content::kGraph, message);
    });
    return message.fields(added_inputs);
  }

  void add_constants(const GraphProto& graph, Message& to, Message& added_inputs) {
    std::map<std::string_view, Tensor> pending = source_.revision.at(&graph).constants;
    for (const TensorProto& tensor : graph.initializers) {
      if (const auto constant = pending.extract(tensor.name))
        to.message(5, encode_tensor(tensor.name, constant.mapped(), tensor.message));
    }
    // Before IR version 4 an initializer must be an input too, which a subgraph's cannot be.
    const bool must_be_input = source_.proto.ir_version < 4;
    for (const NodeProto& node : graph.nodes) {
      for (const std::string_view name : node.outputs) {
        const auto folded = pending.extract(name);
        if (!folded) continue;
        const Message tensor = encode_tensor(name, folded.mapped(), {});
        if (must_be_input && &graph != &source_.proto.graph) {
          Message value = Message().bytes(1, "value").message(5, tensor).integer(20, AttributeProto::kTensor);
          to.message(1, Message().bytes(2, name).bytes(4, "Constant").message(5, value));
          continue;
        }
        to.message(5, tensor);
        if (must_be_input) added_inputs.message(11, encode_value_info(name, folded.mapped()));
      }
    }
  }

  void add_input(const GraphProto& graph, const ValueInfoProto& input, const RawField& stored, Message& to) {
    if (source_.revision.at(&graph).dropped.contains(input.name)) return;
    const auto loaded = std::ranges::find(source_.inputs, input.name, &ValueInfo::name);
    const bool is_overridden =
        &graph == &source_.proto.graph && loaded != source_.inputs.end() && loaded->shape &&
        !std::ranges::equal(*loaded->shape, *input.type->shape, {}, &Dimension::size, &Dimension::size);
    if (is_overridden) {
      const TypeProto type{input.type->type, loaded->shape, input.type->denotations};
      to.message(stored.number, without_field(stored.content, 2).message(2, encode_type(type)));
    } else {
      to.encoded(stored.encoded);
    }
  }

  Message encode_node(const NodeProto& node, std::string_view stored) {
    Message message;
    size_t attribute = 0;
    for_each_raw_field({stored}, [&](const RawField& field) {
      const GraphProto* graph = field.number == 5 ? node.attributes.at(attribute++).graph.get() : nullptr;
      if (graph == nullptr) return copy(field, Content::kNode, message);
      const Message body = encode_graph(*graph, contents_of({field.content}, 6));
      message.message(5, without_field(field.content, 6).message(6, body));
    });
    return message;
  }

  /// Copies a field of a `message`, and brings along the tensors in it that lie elsewhere.
  void copy(const RawField& field, Content message, Message& to) {
    const Content content = content_of(message, field.number);
    if (content == Content::kOther) {
      to.encoded(field.encoded);
    } else if (content == Content::kTensor) {
      to.message(field.number, copy_tensor(field.content, message == Content::kGraph));
    } else {
      Message inner;
      for_each_raw_field({field.content}, [&](const RawField& each) { copy(each, content, inner); });
      to.message(field.number, inner);
    }
  }

  Message copy_tensor(std::string_view stored, bool is_initializer) {
    const TensorProto tensor = parse_tensor({stored});
    const auto given = is_initializer ? source_.given.find(std::string(tensor.name)) : source_.given.end();
    if (given != source_.given.end()) return encode_tensor(tensor.name, given->second, tensor.message);
    if (tensor.external) return encode_tensor(tensor.name, source_.tensors.read(tensor), tensor.message);
    return Message().encoded(stored);
  }

  /// It keeps the description and the metadata of `stored`.
  Message encode_tensor(std::string_view name, const Tensor& tensor, const MessageParts& stored) {
    Message message;
    message.integers(1, tensor.shape()).integer(2, static_cast<int64_t>(tensor.type())).bytes(8, name);
    for_each_raw_field(stored, [&](const RawField& field) {
      if (field.number == 12 || field.number == 16) message.encoded(field.encoded);
    });
    if (tensor.type() == ElementType::kString) {
      for (const std::string& text : tensor.values<std::string>()) message.bytes(6, text);
      return message;
    }
    const int64_t length = stored_size(tensor.type(), tensor.size());
    if (!external_ || length == 0 || length < external_->least_bytes || may_shape_results(tensor))
      return message.elements(9, tensor);
    message.message(13, entry("location", external_->location));
    message.message(13, entry("offset", std::to_string(data_.append_aligned(tensor))));
    message.message(13, entry("length", std::to_string(length)));
    return message.integer(14, 1);
  }

  const RevisedModel& source_;
  const std::optional<ExternalData>& external_;
  Message data_;
};

}  // namespace

EncodedModel encode(const RevisedModel& model, const std::optional<ExternalData>& external) {
  return Encoder(model, external).run();
}

}  // namespace sardonyx::onnx
