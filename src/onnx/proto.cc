#include "onnx/proto.h"

#include "onnx/file_kind.h"
#include "onnx/operator_versions.h"
#include "onnx/wire.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

// Bare numbers are the field numbers of onnx.proto.

namespace sardonyx::onnx {
namespace {

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Text>
void parse_entry(std::string_view message, std::map<Text, Text>& entries) {
  Text key, value;
  for_each_field(message, [&](Field& field) {
    field.read(1, key);
    field.read(2, value);
  });
  entries[key] = value;
}

void parse_opset(std::string_view message, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for_each_field(message, [&](Field& field) {
    field.read(1, domain);
    field.read(2, version);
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
      field.read(2, dimension.name);
      field.read(3, denotation);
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

void merge_graph(std::string_view message, int depth, GraphProto& graph);

AttributeProto parse_attribute(std::string_view message, int depth) {
  AttributeProto attribute;
  int kind_seen = AttributeProto::kUndefined;  // Files of IR version 1 do not state the kind.
  for_each_field(message, [&](Field& field) {
    const uint32_t number = field.number();
    if (number >= 2 && number <= 9) kind_seen = static_cast<int>(number) - 1;
    field.read(1, attribute.name);
    field.read(2, attribute.real);
    field.read(3, attribute.integer);
    field.read(4, attribute.text);
    for (const uint32_t message_field : {5, 14, 22}) field.read(message_field, attribute.message);
    field.read(7, attribute.reals);
    field.read(8, attribute.integers);
    field.read(9, attribute.strings);
    field.read(20, attribute.kind);
    field.read(21, attribute.reference);
    if (number != 6) return;
    if (!attribute.graph) attribute.graph = std::make_shared<GraphProto>();
    merge_graph(field.bytes(), depth + 1, *attribute.graph);
  });
  if (attribute.kind == AttributeProto::kUndefined) attribute.kind = kind_seen;
  return attribute;
}

NodeProto parse_node(std::string_view message, int depth) {
  NodeProto node;
  for_each_field(message, [&](Field& field) {
    field.read(1, node.inputs);
    field.read(2, node.outputs);
    field.read(3, node.name);
    field.read(4, node.op_type);
    field.read(8, node.overload);
    if (field.number() == 5) node.attributes.push_back(parse_attribute(field.bytes(), depth));
    if (field.number() == 7) node.domain = canonical_domain(field.bytes());
  });
  return node;
}

void merge_graph(std::string_view message, int depth, GraphProto& graph) {
  require(depth <= kMostNesting, "its subgraphs nest deeper than the limit of {}", kMostNesting);
  for_each_field(message, [&](Field& field) {
    field.read(2, graph.name);
    field.read(10, graph.description);
    field.read(13, graph.value_info);
    if (field.number() == 1) graph.nodes.push_back(parse_node(field.bytes(), depth));
    if (field.number() == 5) graph.initializers.push_back(parse_tensor({field.bytes()}));
    if (field.number() == 11) graph.inputs.push_back(parse_value_info(field.bytes()));
    if (field.number() == 12) graph.outputs.push_back(parse_value_info(field.bytes()));
    if (field.number() == 15) graph.sparse_initializers.push_back(parse_sparse_tensor({field.bytes()}));
  });
}

void parse_function(std::string_view message, ModelProto& model) {
  FunctionProto function;
  std::string_view domain, name, overload;
  for_each_field(message, [&](Field& field) {
    field.read(1, name);
    field.read(4, function.inputs);
    field.read(5, function.outputs);
    field.read(10, domain);
    field.read(13, overload);
    if (field.number() == 7) function.nodes.push_back(parse_node(field.bytes(), 0));
    if (field.number() == 9) parse_opset(field.bytes(), function.opsets);
    if (field.number() == 11) function.defaults.push_back(parse_attribute(field.bytes(), 0));
  });
  model.functions[{canonical_domain(domain), name, overload}] = std::move(function);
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
  metadata.version = std::numeric_limits<int64_t>::max();  // ONNX Runtime's answer for a model that has none.
  bool has_graph = false;
  for_each_field(message, [&](Field& field) {
    has_graph = has_graph || field.number() == 7;
    field.read(1, model.ir_version);
    field.read(2, metadata.producer_name);
    field.read(3, metadata.producer_version);
    field.read(4, metadata.domain);
    field.read(5, metadata.version);
    field.read(6, metadata.description);
    if (field.number() == 7) merge_graph(field.bytes(), 0, model.graph);
    if (field.number() == 8) parse_opset(field.bytes(), model.opsets);
    if (field.number() == 14) parse_entry(field.bytes(), metadata.custom);
    if (field.number() == 25) parse_function(field.bytes(), model);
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

ValueInfoProto parse_value_info(std::string_view message) {
  ValueInfoProto info;
  MessageParts type;
  for_each_field(message, [&](Field& field) {
    field.read(1, info.name);
    field.read(2, type);
  });
  if (!type.empty()) info.type = parse_type(type);
  return info;
}

TensorProto parse_tensor(const MessageParts& message) {
  TensorProto tensor;
  tensor.message = message;
  for_each_field(message, [&](Field& field) {
    field.read(1, tensor.dims);
    field.read(2, tensor.data_type);
    field.read(8, tensor.name);
    field.read(9, tensor.raw_data);
    if (field.number() == 13) parse_entry(field.bytes(), tensor.external_data);
    if (field.number() == 14) tensor.external = field.integer() == 1;
  });
  return tensor;
}

SparseTensorProto parse_sparse_tensor(const MessageParts& message) {
  MessageParts values, indices;
  Shape dims;
  for_each_field(message, [&](Field& field) {
    field.read(1, values);
    field.read(2, indices);
    field.read(3, dims);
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
