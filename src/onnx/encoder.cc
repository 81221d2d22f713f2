#include "onnx/encoder.h"

#include <set>
#include <tuple>
#include <unordered_map>

#include "onnx/tensor_reader.h"
#include "onnx/unique_names.h"
#include "onnx/upgrade.h"

// The first argument of each call on a `Message` is a field number of onnx.proto.

namespace sardonyx::onnx {
namespace {

constexpr int64_t kIrVersion = 14;
constexpr int64_t kNewestMlOpset = 5;

using DeclaredShape = std::optional<std::vector<Dimension>>;

int64_t newest_opset(std::string_view domain) {
  if (domain == domains::sardonyx) return kSardonyxOpset;
  return domain == domains::onnx ? kNewestOpset : domain == domains::ml ? kNewestMlOpset : 1;
}

Message entry(std::string_view key, std::string_view value) {
  return Message().bytes(1, key).bytes(2, value);
}

DeclaredShape fixed_sizes(const Type& type) {
  if (!type.shape) return {};
  std::vector<Dimension> shape;
  for (const Dim& size : *type.shape)
    shape.push_back({size.is_number() ? std::optional(size.number()) : std::nullopt, {}});
  return shape;
}

Message encode_type(const Type& type, const DeclaredShape& shape) {
  Message tensor;
  tensor.integer(1, static_cast<int64_t>(type.element));
  if (shape && type.kind == Type::Kind::kTensor) {
    Message axes;
    for (const auto& [size, name] : *shape) {
      axes.message(1, size           ? Message().integer(1, *size)
                      : name.empty() ? Message()
                                     : Message().bytes(2, name));
    }
    tensor.message(2, axes);
  }
  Message result = Message().message(1, tensor);
  if (type.kind == Type::Kind::kMap || type.kind == Type::Kind::kSequenceOfMaps) {
    result = Message().message(5, Message().integer(1, static_cast<int64_t>(type.key)).message(2, result));
  }
  if (type.kind == Type::Kind::kSequence || type.kind == Type::Kind::kSequenceOfMaps) {
    result = Message().message(4, Message().message(1, result));
  }
  return type.optional ? Message().message(9, Message().message(1, result)) : result;
}

Message encode_value_info(std::string_view name, const Type& type, const DeclaredShape& shape) {
  return Message().bytes(1, name).message(2, encode_type(type, shape));
}

Message tensor_header(const Tensor& tensor) {
  return Message().integers(1, tensor.shape()).integer(2, static_cast<int64_t>(tensor.type()));
}

Message encode_tensor(const Tensor& tensor) {
  Message message = tensor_header(tensor);
  if (tensor.type() != ElementType::kString) return message.elements(9, tensor);
  for (const std::string& text : tensor.values<std::string>()) message.bytes(6, text);
  return message;
}

/// Adds an attribute's value, and returns its kind.
struct AttributeValue {
  Message& message;

  template <class T>
  AttributeProto::Kind operator()(const T& value) const {
    if constexpr (std::is_same_v<T, float>) {
      message.real(2, value);
      return AttributeProto::kFloat;
    } else if constexpr (std::is_same_v<T, int64_t>) {
      message.integer(3, value);
      return AttributeProto::kInt;
    } else if constexpr (std::is_same_v<T, std::string>) {
      message.bytes(4, value);
      return AttributeProto::kString;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      message.message(5, encode_tensor(value));
      return AttributeProto::kTensor;
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      message.reals(7, value);
      return AttributeProto::kFloats;
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      message.integers(8, value);
      return AttributeProto::kInts;
    } else if constexpr (std::is_same_v<T, Type>) {
      message.message(14, encode_type(value, fixed_sizes(value)));
      return AttributeProto::kTypeProto;
    } else {
      for (const std::string& text : value) message.bytes(9, text);
      return AttributeProto::kStrings;
    }
  }
};

class Encoder {
 public:
  Encoder(const Model& model, const std::optional<ExternalData>& external)
      : model_(model), external_(external) {}

  EncodedModel run() {
    const Metadata& metadata = model_.metadata;
    Message model;
    model.integer(1, kIrVersion).bytes(2, metadata.producer_name).bytes(3, metadata.producer_version);
    model.bytes(4, metadata.domain).integer(5, metadata.version).bytes(6, metadata.description);
    model.message(7, main_graph());
    for (const std::string_view domain : domains_)
      model.message(8, Message().bytes(1, domain).integer(2, newest_opset(domain)));
    for (const auto& [key, value] : metadata.custom) model.message(14, entry(key, value));
    return {std::move(model), std::move(data_)};
  }

 private:
  Message main_graph() {
    const Graph& graph = model_.graph;
    main_.bytes(2, model_.metadata.graph_name).bytes(10, model_.metadata.graph_description);
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const bool has_default = i >= model_.inputs.size();
      const size_t position = has_default ? i - model_.inputs.size() : i;
      const ValueInfo& info = (has_default ? model_.overridable_initializers : model_.inputs)[position];
      values_.reserve(names_[graph.inputs()[i]] = info.name);
      main_.message(11, encode_value_info(info.name, graph.inputs()[i]->type, info.shape));
      if (has_default) add_initializer(info.name, model_.defaults[position]);
    }
    std::vector<size_t> copied_outputs;
    for (size_t i = 0; i < model_.outputs.size(); ++i) {
      const ValueInfo& info = model_.outputs[i];
      const Edge* edge = graph.outputs()[i];
      // A name that is taken already is that of an input or of an earlier output, and so of the same value.
      if (values_.reserve(info.name) && (edge->constant || !names_.try_emplace(edge, info.name).second))
        copied_outputs.push_back(i);
      Type type = edge->type;
      if (info.element_type != ElementType::kUndefined) {
        type.element = info.element_type;
        type.optional = info.type.starts_with("optional");
      }
      main_.message(12, encode_value_info(info.name, type, info.shape));
    }
    add_nodes(graph, main_);
    for (const size_t i : copied_outputs) add_identity(graph.outputs()[i], model_.outputs[i].name, main_);
    return std::move(main_);
  }

  Message subgraph(const Node& owner, const Subgraph& body) {
    Message message;
    message.bytes(2, body.name);
    const std::vector<Edge*>& inputs = body.graph->inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const size_t from_end = inputs.size() - i; std::cmp_less_equal(from_end, owner.capture_count)) {
        names_[inputs[i]] = name_of(owner.inputs[owner.inputs.size() - from_end]);
      } else {
        message.message(11, encode_value_info(name_of(inputs[i]), inputs[i]->type, {}));
      }
    }
    add_nodes(*body.graph, message);
    for (size_t i = 0; i < body.graph->outputs().size(); ++i) {
      const Edge* edge = body.graph->outputs()[i];
      std::string name = name_of(edge);
      if (edge->producer == nullptr || edge->output_refs > 1)
        add_identity(edge, name = values_.like(name), message);
      const std::string hint = format("{}{}", kOutputHint, i);
      const DeclaredShape shape =
          owner.attributes.has(hint) ? fixed_sizes(owner.attributes.type(hint)) : std::nullopt;
      message.message(12, encode_value_info(name, edge->type, shape));
    }
    return message;
  }

  void add_nodes(const Graph& graph, Message& to) {
    for (const Node* node = graph.first(); node != nullptr; node = node->next)
      to.message(1, encode_node(*node));
  }

  void add_identity(const Edge* from, const std::string& name, Message& to) {
    to.message(1, Message().bytes(1, name_of(from)).bytes(2, name).bytes(4, "Identity"));
  }

  Message encode_node(const Node& node) {
    Message message;
    for (size_t i = 0; i + node.capture_count < node.inputs.size(); ++i) {
      message.bytes(1, node.inputs[i] != nullptr ? name_of(node.inputs[i]) : "");
    }
    for (const Edge* output : node.outputs) message.bytes(2, name_of(output));
    if (!node.name.empty()) message.bytes(3, nodes_.like(node.name));
    message.bytes(4, node.op->name).bytes(7, *domains_.insert(node.op->domain).first);
    for (const auto& [name, value] : node.attributes.entries()) {
      if (name.starts_with(kOutputHint)) continue;
      Message attribute = Message().bytes(1, name);
      message.message(5, attribute.integer(20, std::visit(AttributeValue{attribute}, value)));
    }
    for (const Subgraph& body : node.subgraphs) {
      message.message(
          5,
          Message().bytes(1, body.name).message(6, subgraph(node, body)).integer(20, AttributeProto::kGraph));
    }
    return message;
  }

  /// Constants all go into the main graph, so that a weight that several subgraphs use is stored once.
  const std::string& name_of(const Edge* edge) {
    const std::optional<Tensor>& constant = edge->constant;
    std::string& name =
        constant ? constants_[{constant->raw_data(), constant->type(), constant->shape()}] : names_[edge];
    if (!name.empty()) return name;
    name = values_.like(!edge->name.empty() ? edge->name : constant ? "constant" : "value");
    if (constant) add_initializer(name, *constant);
    return name;
  }

  void add_initializer(const std::string& name, const Tensor& tensor) {
    const int64_t length =
        tensor.type() != ElementType::kString ? stored_size(tensor.type(), tensor.size()) : 0;
    if (!external_ || length == 0 || length < external_->least_bytes) {
      main_.message(5, encode_tensor(tensor).bytes(8, name));
      return;
    }
    Message message = tensor_header(tensor).bytes(8, name);
    message.message(13, entry("location", external_->location));
    message.message(13, entry("offset", std::to_string(data_.append_aligned(tensor))));
    message.message(13, entry("length", std::to_string(length)));
    main_.message(5, message.integer(14, 1));
  }

  const Model& model_;
  const std::optional<ExternalData>& external_;
  Message main_;
  Message data_;
  UniqueNames values_;
  UniqueNames nodes_;
  std::unordered_map<const Edge*, std::string> names_;
  std::map<std::tuple<const void*, ElementType, Shape>, std::string> constants_;
  std::set<std::string_view> domains_{domains::onnx, domains::sardonyx};
};

}  // namespace

EncodedModel encode(const Model& model, const std::optional<ExternalData>& external) {
  return Encoder(model, external).run();
}

}  // namespace sardonyx::onnx
