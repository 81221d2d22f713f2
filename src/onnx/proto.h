#pragma once

// The messages of onnx.proto, as views into the bytes that they were parsed from.

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/type.h"
#include "sardonyx/session.h"

namespace sardonyx::onnx {

/// How deep subgraphs, and calls of model-local functions, may nest.
inline constexpr int kMostNesting = 64;

/// By domain; the default domain is "".
using Opsets = std::map<std::string_view, int64_t>;

/// Every occurrence of a field that holds one message. Protobuf reads them as if they were joined.
using MessageParts = std::vector<std::string_view>;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  Shape dims;
  std::optional<std::string_view> raw_data;
  bool external = false;
  std::map<std::string_view, std::string_view> external_data;
  /// The whole message, which holds the elements if neither of the above does.
  MessageParts message;
};

struct SparseTensorProto {
  TensorProto values;
  TensorProto indices;
  Shape dims;
};

struct TypeProto {
  /// Without a shape.
  Type type;
  std::optional<std::vector<Dimension>> shape;
  /// One for each axis, such as "DATA_BATCH"; mostly empty.
  std::vector<std::string_view> denotations;
};

struct ValueInfoProto {
  std::string_view name;
  std::optional<TypeProto> type;
};

struct GraphProto;

struct AttributeProto {
  enum Kind {
    kUndefined = 0,
    kFloat = 1,
    kInt = 2,
    kString = 3,
    kTensor = 4,
    kGraph = 5,
    kFloats = 6,
    kInts = 7,
    kStrings = 8,
    kSparseTensor = 11,
    kTypeProto = 13,
  };

  std::string_view name;
  /// Inside a function: the caller's attribute that gives the value.
  std::string_view reference;
  int kind = kUndefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  /// A tensor, sparse tensor or type.
  MessageParts message;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  std::shared_ptr<GraphProto> graph;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  /// Unparsed, since only custom operators read them.
  std::vector<std::string_view> value_info;
};

struct FunctionProto {
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  /// A known domain that nodes use and the file does not import is at its newest opset, as in ONNX Runtime.
  Opsets opsets;
  Metadata metadata;
  GraphProto graph;
  /// By domain, name and overload.
  std::map<std::array<std::string_view, 3>, FunctionProto> functions;

  /// The model-local function that the node calls, or null.
  const FunctionProto* function_of(const NodeProto& node) const;
};

/// `origin` names the bytes in errors, which say what they are if they are no ONNX model.
ModelProto parse_model(std::string_view bytes, std::string_view origin);

TensorProto parse_tensor(const MessageParts& message);
SparseTensorProto parse_sparse_tensor(const MessageParts& message);
TypeProto parse_type(const MessageParts& message);
ValueInfoProto parse_value_info(std::string_view message);

}  // namespace sardonyx::onnx
