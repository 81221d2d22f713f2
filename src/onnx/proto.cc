#include "onnx/proto.h"

#include "onnx/file_kind.h"
#include "onnx/operator_versions.h"
#include "onnx/wire.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

// The numbers in the `case` labels are the field numbers of onnx.proto.

namespace sardonyx::onnx {
namespace {

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

std::pair<std::string_view, std::string_view> parse_entry(std::string_view message) {
  std::pair<std::string_view, std::string_view> entry;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) entry.first = field.bytes();
    if (field.number() == 2) entry.second = field.bytes();
  });
  return entry;
}

void parse_opset(std::string_view message, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) domain = field.bytes();
    if (field.number() == 2) version = field.integer();
  });
  opsets[canonical_domain(domain)] = version;
}

void parse_shape(std::string_view message, TypeProto& type) {
  std::vector<Dimension>& shape = type.shape ? *type.shape : type.shape.emplace();
  for_each_field(message, [&](Field& axis) {
    if (axis.number() != 1) return;
    Dimension& dimension = shape.emplace_back();
    std::string_view& denotation = type.denotations.emplace_back();
    for_each_field(axis.bytes(), [&](Field& field) {
      if (field.number() == 1 || field.number() == 2) dimension = {};  // The later of the two counts.
      if (field.number() == 2) dimension.name = field.bytes();
      if (field.number() == 3) denotation = field.bytes();
      // Some exporters write -1 for a size that varies.
      if (const int64_t size = field.number() == 1 ? field.integer() : -1; size >= 0) dimension.size = size;
    });
  });
  require(shape.size() <= kMaxRank, "a shape of rank {} exceeds the limit of {}", shape.size(), kMaxRank);
}

ElementType parse_element_type(Field& field) {
  const int64_t number = field.integer();
  return number == 0 ? ElementType::kUndefined : element_type_from(number);
}

TypeProto parse_nested_type(const MessageParts& message, int depth) {
  constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparseTensor = 8, kOptional = 9;
  const auto refuse = [] {
    fail(ErrorCode::kNotImplemented,
         "it has a value of an unsupported type; supported are tensors, maps of scalars, sequences of "
         "either, and "
         "optionals of those");
  };
  if (depth > 3) refuse();
  // The last kind counts, and merges with those like it that come right before.
  uint32_t kind = 0;
  MessageParts content;
  for_each_field(message, [&](Field& field) {
    const uint32_t number = field.number();
    if (number == kOpaque || number == kSparseTensor) refuse();
    if (number != kTensor && number != kSequence && number != kMap && number != kOptional) return;
    if (std::exchange(kind, number) != number) content.clear();
    content.push_back(field.bytes());
  });
  TypeProto result;
  ElementType key = ElementType::kUndefined;
  MessageParts nested;
  for_each_field(content, [&](Field& field) {
    if (field.number() == 1 && (kind == kTensor || kind == kMap)) {
      (kind == kMap ? key : result.type.element) = parse_element_type(field);
    } else if (field.number() == 2 && kind == kTensor) {
      parse_shape(field.bytes(), result);
    } else if (field.number() == (kind == kMap ? 2 : 1)) {
      nested.push_back(field.bytes());
    }
  });
  if (kind == 0 || kind == kTensor) return result;

  if (!nested.empty()) result = parse_nested_type(nested, depth + 1);
  Type& type = result.type;
  if (type.optional) refuse();
  if (kind == kOptional) {
    type.optional = true;
    return result;
  }
  result.shape.reset();
  if (kind == kSequence && type.kind == Type::Kind::kMap) {
    type.kind = Type::Kind::kSequenceOfMaps;
    return result;
  }
  if (type.kind != Type::Kind::kTensor) refuse();
  type.kind = kind == kMap ? Type::Kind::kMap : Type::Kind::kSequence;
  type.key = key;
  return result;
}

ValueInfoProto parse_value_info(std::string_view message) {
  ValueInfoProto info;
  MessageParts type;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) info.name = field.bytes();
    if (field.number() == 2) type.push_back(field.bytes());
  });
  if (!type.empty()) info.type = parse_type(type);
  return info;
}

void merge_graph(std::string_view message, int depth, GraphProto& graph);

AttributeProto parse_attribute(std::string_view message, int depth) {
  AttributeProto attribute;
  int kind_seen = AttributeProto::kUndefined;  // Files of IR version 1 do not state the kind.
  for_each_field(message, [&](Field& field) {
    const uint32_t number = field.number();
    if (number >= 2 && number <= 9) kind_seen = static_cast<int>(number) - 1;
    switch (number) {
      case 1:
        attribute.name = field.bytes();
        break;
      case 2:
        attribute.real = field.real();
        break;
      case 3:
        attribute.integer = field.integer();
        break;
      case 4:
        attribute.text = field.bytes();
        break;
      case 5:
      case 14:
      case 22:
        attribute.message.push_back(field.bytes());
        break;
      case 6:
        if (!attribute.graph) attribute.graph = std::make_shared<GraphProto>();
        merge_graph(field.bytes(), depth + 1, *attribute.graph);
        break;
      case 7:
        field.append_to(attribute.reals);
        break;
      case 8:
        field.append_to(attribute.integers);
        break;
      case 9:
        attribute.strings.push_back(field.bytes());
        break;
      case 20:
        attribute.kind = static_cast<int>(field.integer());
        break;
      case 21:
        attribute.reference = field.bytes();
        break;
      default:
        break;
    }
  });
  if (attribute.kind == AttributeProto::kUndefined) attribute.kind = kind_seen;
  return attribute;
}

NodeProto parse_node(std::string_view message, int depth) {
  NodeProto node;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        node.inputs.push_back(field.bytes());
        break;
      case 2:
        node.outputs.push_back(field.bytes());
        break;
      case 3:
        node.name = field.bytes();
        break;
      case 4:
        node.op_type = field.bytes();
        break;
      case 5:
        node.attributes.push_back(parse_attribute(field.bytes(), depth));
        break;
      case 7:
        node.domain = canonical_domain(field.bytes());
        break;
      case 8:
        node.overload = field.bytes();
        break;
      default:
        break;
    }
  });
  return node;
}

void merge_graph(std::string_view message, int depth, GraphProto& graph) {
  require(depth <= kMostNesting, "its subgraphs nest deeper than the limit of {}", kMostNesting);
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        graph.nodes.push_back(parse_node(field.bytes(), depth));
        break;
      case 2:
        graph.name = field.bytes();
        break;
      case 5:
        graph.initializers.push_back(parse_tensor({field.bytes()}));
        break;
      case 10:
        graph.description = field.bytes();
        break;
      case 11:
        graph.inputs.push_back(parse_value_info(field.bytes()));
        break;
      case 12:
        graph.outputs.push_back(parse_value_info(field.bytes()));
        break;
      case 15:
        graph.sparse_initializers.push_back(parse_sparse_tensor({field.bytes()}));
        break;
      default:
        break;
    }
  });
}

void parse_function(std::string_view message, ModelProto& model) {
  FunctionProto function;
  std::string_view domain, name, overload;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        name = field.bytes();
        break;
      case 4:
        function.inputs.push_back(field.bytes());
        break;
      case 5:
        function.outputs.push_back(field.bytes());
        break;
      case 7:
        function.nodes.push_back(parse_node(field.bytes(), 0));
        break;
      case 9:
        parse_opset(field.bytes(), function.opsets);
        break;
      case 10:
        domain = canonical_domain(field.bytes());
        break;
      case 11:
        function.defaults.push_back(parse_attribute(field.bytes(), 0));
        break;
      case 13:
        overload = field.bytes();
        break;
      default:
        break;
    }
  });
  model.functions[{domain, name, overload}] = std::move(function);
}

/// Adds to `model` the known domains that the nodes use, and that neither it nor `own` imports.
void import_used_domains(const std::vector<NodeProto>& nodes, const Opsets& own, Opsets& model) {
  for (const NodeProto& node : nodes) {
    if (!own.contains(node.domain)) {
      if (const auto newest = newest_known_opset(node.domain)) model.try_emplace(node.domain, *newest);
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) import_used_domains(attribute.graph->nodes, own, model);
    }
  }
}

ModelProto parse_model_fields(std::string_view message) {
  ModelProto model;
  Metadata& metadata = model.metadata;
  bool has_graph = false;
  for_each_field(message, [&](Field& field) {
    has_graph = has_graph || field.number() == 7;
    switch (field.number()) {
      case 1:
        model.ir_version = field.integer();
        break;
      case 2:
        metadata.producer_name = field.bytes();
        break;
      case 3:
        metadata.producer_version = field.bytes();
        break;
      case 4:
        metadata.domain = field.bytes();
        break;
      case 5:
        metadata.version = field.integer();
        break;
      case 6:
        metadata.description = field.bytes();
        break;
      case 7:
        merge_graph(field.bytes(), 0, model.graph);
        break;
      case 8:
        parse_opset(field.bytes(), model.opsets);
        break;
      case 14: {
        const auto [key, value] = parse_entry(field.bytes());
        metadata.custom[std::string(key)] = value;
        break;
      }
      case 25:
        parse_function(field.bytes(), model);
        break;
      default:
        break;
    }
  });
  if (!has_graph) fail(ErrorCode::kInvalidProtobuf, "it holds no graph");
  // The opsets follow the graph in the file, so a download that stopped just there has none.
  if (model.opsets.empty()) fail(ErrorCode::kInvalidProtobuf, "it imports no opset");
  import_used_domains(model.graph.nodes, model.opsets, model.opsets);
  for (const auto& [key, function] : model.functions)
    import_used_domains(function.nodes, function.opsets, model.opsets);
  metadata.graph_name = model.graph.name;
  metadata.graph_description = model.graph.description;
  constexpr size_t kMostImports = 4'000'000;
  require(model.functions.size() * model.opsets.size() <= kMostImports,
          "its functions inherit more than the limit of {} opsets in all", kMostImports);
  for (auto& [key, function] : model.functions)
    function.opsets.insert(model.opsets.begin(), model.opsets.end());
  return model;
}

}  // namespace

const FunctionProto* ModelProto::function_of(const NodeProto& node) const {
  const auto found = functions.find({node.domain, node.op_type, node.overload});
  return found != functions.end() ? &found->second : nullptr;
}

TypeProto parse_type(const MessageParts& message) { return parse_nested_type(message, 0); }

TensorProto parse_tensor(const MessageParts& message) {
  TensorProto tensor;
  tensor.message = message;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        field.append_to(tensor.dims);
        break;
      case 2:
        tensor.data_type = field.integer();
        break;
      case 8:
        tensor.name = field.bytes();
        break;
      case 9:
        tensor.raw_data = field.bytes();
        break;
      case 13: {
        const auto [key, value] = parse_entry(field.bytes());
        tensor.external_data[key] = value;
        break;
      }
      case 14:
        tensor.external = field.integer() == 1;
        break;
      default:
        break;
    }
  });
  return tensor;
}

SparseTensorProto parse_sparse_tensor(const MessageParts& message) {
  MessageParts values, indices;
  Shape dims;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) values.push_back(field.bytes());
    if (field.number() == 2) indices.push_back(field.bytes());
    if (field.number() == 3) field.append_to(dims);
  });
  return {parse_tensor(values), parse_tensor(indices), std::move(dims)};
}

ModelProto parse_model(std::string_view bytes, std::string_view origin) {
  try {
    return parse_model_fields(bytes);
  } catch (const Error& error) {
    if (const auto kind = foreign_file_kind(bytes)) {
      fail(ErrorCode::kInvalidProtobuf, "{} is not an ONNX model: it is {}", origin, *kind);
    }
    if (error.code() != ErrorCode::kInvalidProtobuf) {
      fail(error.code() == ErrorCode::kNotImplemented ? error.code() : ErrorCode::kInvalidGraph,
           "Cannot load {}: {}.", origin, error.what());
    }
    // Every writer puts field 1, the IR version, first.
    if (bytes.front() != '\x08') fail(error.code(), "{} is not an ONNX model: {}.", origin, error.what());
    fail(error.code(),
         "{} starts like an ONNX model, but is truncated or damaged: {} (it has {} bytes). Download or "
         "export it again.",
         origin, error.what(), bytes.size());
  }
}

}  // namespace sardonyx::onnx
