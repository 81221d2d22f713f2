#include "providers/plugin/context_draft.h"

#include <set>

#include "graph/custom_op.h"
#include "graph/region.h"
#include "onnx/downgrade.h"
#include "onnx/message.h"
#include "onnx/model.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/plugin_provider.h"
#include "providers/plugin/registered_op.h"

// Bare numbers are the field numbers of onnx.proto.

namespace sardonyx::plugin {
namespace {

using onnx::AttributeProto;
using onnx::Message;
using Sizes = std::optional<std::vector<Dimension>>;

Message encode_type(const Type& type, const Sizes& shape) {
  Message tensor;
  tensor.integer(1, static_cast<int64_t>(type.element));
  if (shape && type.kind == Type::Kind::kTensor) {
    Message axes;
    for (const auto& [size, name] : *shape)
      axes.message(1, size           ? Message().integer(1, *size)
                      : name.empty() ? Message()
                                     : Message().bytes(2, name));
    tensor.message(2, axes);
  }
  const auto within = [](uint32_t field, const Message& inner) {
    return Message().message(field, Message().message(1, inner));
  };
  Message message = Message().message(1, tensor);
  if (type.kind == Type::Kind::kMap || type.kind == Type::Kind::kSequenceOfMaps)
    message = Message().message(5, Message().integer(1, static_cast<int64_t>(type.key)).message(2, message));
  if (type.kind == Type::Kind::kSequence || type.kind == Type::Kind::kSequenceOfMaps)
    message = within(4, message);
  return type.optional ? within(9, message) : message;
}

Message encode_value(std::string_view name, const Type& type, const Sizes& shape) {
  Message value = Message().bytes(1, name);
  return type.element == ElementType::kUndefined ? value : value.message(2, encode_type(type, shape));
}

Message encode_value(const Edge& edge) {
  return encode_value(edge.name, edge.type, describe_type(edge.type).shape);
}

Message encode_layout(const Tensor& tensor) {
  return Message().integers(1, tensor.shape()).integer(2, static_cast<int64_t>(tensor.type()));
}

std::string_view bytes_of(std::span<const float> reals) {
  return {reinterpret_cast<const char*>(reals.data()), reals.size_bytes()};
}

struct AttributeEncoder {
  AttributeProto::Kind operator()(int64_t value) const { return to.integer(3, value), AttributeProto::kInt; }
  AttributeProto::Kind operator()(float value) const {
    to.encoded("\x15").encoded(bytes_of({&value, 1}));  // Field 2, of 32 bits.
    return AttributeProto::kFloat;
  }
  AttributeProto::Kind operator()(const std::string& text) const {
    return to.bytes(4, text), AttributeProto::kString;
  }
  AttributeProto::Kind operator()(const Tensor& tensor) const {
    Message message = encode_layout(tensor);
    if (tensor.type() == ElementType::kString) {
      for (const std::string& text : tensor.values<std::string>()) message.bytes(6, text);
    } else {
      message.elements(9, tensor);
    }
    to.message(5, message);
    return AttributeProto::kTensor;
  }
  AttributeProto::Kind operator()(const std::vector<int64_t>& values) const {
    return to.integers(8, values), AttributeProto::kInts;
  }
  AttributeProto::Kind operator()(const std::vector<float>& values) const {
    return to.bytes(7, bytes_of(values)), AttributeProto::kFloats;
  }
  AttributeProto::Kind operator()(const std::vector<std::string>& texts) const {
    for (const std::string& text : texts) to.bytes(9, text);
    return AttributeProto::kStrings;
  }
  AttributeProto::Kind operator()(const Type& type) const {
    to.message(14, encode_type(type, describe_type(type).shape));
    return AttributeProto::kTypeProto;
  }

  Message& to;
};

Message encode_attribute(std::string_view name, const Attribute& value) {
  Message message = Message().bytes(1, name);
  const AttributeProto::Kind kind = std::visit(AttributeEncoder{message}, value);
  return message.integer(20, kind);
}

class Drafter {
 public:
  explicit Drafter(const PlainModel& plain) : plain_(plain), viewed_(plain) {
    viewed_.opsets.erase(std::string(domains::sardonyx));
  }

  ContextDraft run() {
    // Before IR version 4, initializers had to be inputs too.
    Message model =
        Message().integer(1, std::max<int64_t>(viewed_.ir_version, 4)).message(7, encode_main_graph());
    const Metadata& metadata = viewed_.metadata;
    model.bytes(2, metadata.producer_name).bytes(3, metadata.producer_version).bytes(4, metadata.domain);
    model.integer(5, metadata.version).bytes(6, metadata.description);
    for (const auto& [domain, opset] : viewed_.opsets)
      model.message(8, Message().bytes(1, domain).integer(2, opset));
    for (const auto& [key, value] : metadata.custom)
      model.message(14, Message().bytes(1, key).bytes(2, value));
    model.write([&](std::string_view bytes) { draft_.protobuf += bytes; }, SourceBytes());
    return std::move(draft_);
  }

 private:
  Message encode_main_graph() {
    const onnx::Model& model = plain_.model;
    Message graph =
        Message().bytes(2, viewed_.metadata.graph_name).bytes(10, viewed_.metadata.graph_description);
    for (size_t i = 0; i < model.graph.inputs().size(); ++i) {
      const bool has_default = i >= model.inputs.size();
      const ValueInfo& input =
          has_default ? model.overridable_initializers[i - model.inputs.size()] : model.inputs[i];
      graph.message(11, encode_value(input.name, model.graph.inputs()[i]->type, input.shape));
      if (has_default) add_initializer(input.name, model.defaults[i - model.inputs.size()], graph);
    }
    add_nodes(model.graph, graph);
    std::set<std::string_view> made;
    for (size_t i = 0; i < model.outputs.size(); ++i) {
      const Edge& edge = *model.graph.outputs()[i];
      const std::string& name = model.outputs[i].name;
      add_if_constant(&edge, graph);
      if (edge.name != name && made.insert(name).second)
        graph.message(1, Message().bytes(1, edge.name).bytes(2, name).bytes(4, "Identity"));
      graph.message(12, encode_value(name, edge.type, describe_type(edge.type).shape));
    }
    return graph;
  }

  Message encode_subgraph(const Subgraph& subgraph, const Node& owner) {
    Message graph = Message().bytes(2, subgraph.name);
    const std::span inputs = subgraph.graph->inputs();
    for (const Edge* input : inputs.first(inputs.size() - owner.capture_count))
      graph.message(11, encode_value(*input));
    add_nodes(*subgraph.graph, graph);
    for (const Edge* output : subgraph.graph->outputs()) {
      add_if_constant(output, graph);
      graph.message(12, encode_value(*output));
    }
    return graph;
  }

  void add_nodes(const Graph& graph, Message& to) {
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      for (const Edge* input : node->inputs) add_if_constant(input, to);
      is_region(*node) ? add_region(*node, to) : add_node(*node, to);
    }
  }

  /// A body's values have the names that they have outside it.
  void add_region(const Node& region, Message& to) {
    const Graph& body = region.subgraph("body");
    const auto [context, compatibility] = saved_form_of(region);
    if (context == nullptr) return add_nodes(body, to);
    draft_.has_compiled_nodes = true;
    viewed_.opsets.emplace(context->domain, 1);
    if (!compatibility.empty())
      viewed_.metadata.custom[format("{}{}", kCompatibilityKey, region.provider->name())] = compatibility;

    Message message = Message().bytes(3, context->name).bytes(4, context->op).bytes(7, context->domain);
    std::set<std::string_view> read;
    for (const OrtValueInfo* input : context->inputs)
      message.bytes(1, input != nullptr ? *read.insert(input->name).first : "");
    for (const OrtValueInfo* output : context->outputs)
      message.bytes(2, output != nullptr ? output->name : "");
    for (const OrtOpAttr& attribute : context->attributes)
      message.message(5, encode_attribute(attribute.name, *attribute.value));
    to.message(1, message);
    for (const Node* node = body.first(); node != nullptr; node = node->next) {
      for (const Edge* input : node->inputs) {
        if (input != nullptr && read.contains(input->name)) add_if_constant(input, to);
      }
    }
    declare_outputs(region, to);
  }

  void add_node(const Node& node, Message& to) {
    onnx::NodeDraft form = standard_form_of(node);
    const bool is_moved = node.moved_channels;
    if (is_moved) viewed_.opsets.emplace(kChannelsLastDomain, viewed_.opsets[""]);
    Message message = Message()
                          .bytes(3, node.name)
                          .bytes(4, form.op)
                          .bytes(7, is_moved ? kChannelsLastDomain : node.op->domain);
    for (const Edge* input : form.inputs) message.bytes(1, input != nullptr ? input->name : "");
    for (const Edge* output : node.outputs) message.bytes(2, output->name);
    for (const auto& [name, value] : form.attributes.entries())
      message.message(5, encode_attribute(name, value));
    for (const Subgraph& subgraph : node.subgraphs) {
      message.message(5, Message()
                             .bytes(1, subgraph.name)
                             .message(6, encode_subgraph(subgraph, node))
                             .integer(20, AttributeProto::kGraph));
    }
    to.message(1, message);
    if (is_custom(*node.op) || form.op == "EPContext") declare_outputs(node, to);
  }

  onnx::NodeDraft standard_form_of(const Node& node) const {
    if (is_custom(*node.op) || RegisteredOp::of(node) != nullptr)
      return {node.op->name, node.inputs, node.attributes};
    const auto opset = viewed_.opsets.find(node.op->domain);
    std::optional<onnx::StandardNode> standard;
    if (opset != viewed_.opsets.end()) standard = onnx::downgrade(node, opset->second);
    if (standard) return std::move(standard->form);
    fail(ErrorCode::kNotImplemented,
         "no plugin has compiled {}, and it has no standard form to be saved in. Export the model at opset 7 "
         "or newer",
         label_of(node));
  }

  /// Nothing else tells a reader their types.
  static void declare_outputs(const Node& node, Message& to) {
    for (const Edge* output : node.outputs) {
      if (!output->name.empty()) to.message(13, encode_value(*output));
    }
  }

  void add_if_constant(const Edge* edge, Message& to) {
    if (edge != nullptr && edge->constant) add_initializer(edge->name, *edge->constant, to);
  }

  /// Names are unique in the whole model, but each region has its own edge for a constant.
  void add_initializer(const std::string& name, const Tensor& value, Message& to) {
    if (draft_.initializers.emplace(name, value).second) to.message(5, encode_layout(value).bytes(8, name));
  }

  const PlainModel& plain_;
  ViewedModel viewed_;
  ContextDraft draft_;
};

}  // namespace

ContextDraft draft_context_model(const PlainModel& plain) { return Drafter(plain).run(); }

}  // namespace sardonyx::plugin
