#include "onnx/ort_format/ort_format.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "base/source_bytes.h"
#include "onnx/message.h"
#include "onnx/ort_format/flatbuffer.h"

// The enumerations are the fields of ONNX Runtime's ort.fbs; bare numbers are those of onnx.proto. What else
// a file holds serves only ONNX Runtime: its choice of kernels, and the rewrites that it would replay.

namespace sardonyx::onnx {
namespace {

/// Those before it differ only in how they name ONNX Runtime's kernels, and in having fewer element types.
constexpr int kNewestVersion = 6;

void require_known_version(std::string_view text) {
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  if (version < 1) fail(ErrorCode::kInvalidProtobuf, "it states no version");
  if (version <= kNewestVersion) return;
  fail(ErrorCode::kNotImplemented,
       "it has version {} of the .ort format, and this Sardonyx knows those up to {}. Upgrade Sardonyx, or "
       "load the .onnx file that it was made from",
       version, kNewestVersion);
}

FlatTable required(const std::optional<FlatTable>& table, std::string_view what) {
  if (!table) fail(ErrorCode::kInvalidProtobuf, "{} is missing", what);
  return *table;
}

Message shape_of(const FlatTable& shape) {
  enum { kAxes };
  enum { kAxisValue, kAxisDenotation };
  enum { kKind, kSize, kName };
  constexpr int8_t kFixed = 1, kNamed = 2;
  Message axes;
  for (const FlatTable& axis : shape.tables(kAxes)) {
    Message message;
    if (const std::optional<FlatTable> value = axis.table(kAxisValue)) {
      if (value->scalar<int8_t>(kKind) == kFixed) message.integer(1, value->scalar<int64_t>(kSize));
      if (value->scalar<int8_t>(kKind) == kNamed) message.bytes(2, value->text(kName));
    }
    if (const std::string_view label = axis.text(kAxisDenotation); !label.empty()) message.bytes(3, label);
    axes.message(1, message);
  }
  return axes;
}

Message type_of(const FlatTable& type, int depth) {
  enum { kDenotation, kKind, kContent };
  constexpr uint8_t kTensor = 1, kSequence = 2, kMap = 3;
  require(depth <= kMostNesting, "its types nest deeper than the limit of {}", kMostNesting);
  const FlatTable content = required(type.table(kContent), "a type");
  const auto inner = [&](int field) { return type_of(required(content.table(field), "a type"), depth + 1); };
  Message message;
  if (const std::string_view label = type.text(kDenotation); !label.empty()) message.bytes(6, label);
  switch (type.scalar<uint8_t>(kKind)) {
    case kTensor: {
      enum { kElement, kShape };
      Message tensor = Message().integer(1, content.scalar<int32_t>(kElement));
      if (const std::optional<FlatTable> shape = content.table(kShape)) tensor.message(2, shape_of(*shape));
      return message.message(1, tensor);
    }
    case kSequence:
      return message.message(4, Message().message(1, inner(0)));
    case kMap:
      return message.message(5, Message().integer(1, content.scalar<int32_t>(0)).message(2, inner(1)));
    default:
      fail(ErrorCode::kInvalidProtobuf, "a type is of no known kind");
  }
}

class Translator {
 public:
  Message model_of(const FlatTable& model) {
    enum { kIrVersion, kOpsets, kProducer, kRelease, kDomain, kVersion, kDoc, kGraph, kGraphDoc, kMetadata };
    Message message;
    message.integer(1, model.scalar<int64_t>(kIrVersion));
    message.bytes(2, model.text(kProducer)).bytes(3, model.text(kRelease)).bytes(4, model.text(kDomain));
    message.integer(5, model.scalar<int64_t>(kVersion)).bytes(6, model.text(kDoc));
    message.message(7,
                    graph_of(required(model.table(kGraph), "the graph"), 0).bytes(10, model.text(kGraphDoc)));
    const std::vector<FlatTable> opsets = model.tables(kOpsets);
    if (opsets.empty()) fail(ErrorCode::kInvalidProtobuf, "it imports no opset");
    for (const FlatTable& opset : opsets)
      message.message(8, Message().bytes(1, opset.text(0)).integer(2, opset.scalar<int64_t>(1)));
    for (const FlatTable& entry : model.tables(kMetadata))
      message.message(14, Message().bytes(1, entry.text(0)).bytes(2, entry.text(1)));
    return message;
  }

  /// Points the initializers of the parsed translation at their elements, in the order of `graph_of`.
  void attach_elements(GraphProto& graph) {
    for (TensorProto& tensor : graph.initializers) tensor.raw_data = left_in_place_.at(attached_++);
    for (const NodeProto& node : graph.nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) attach_elements(*attribute.graph);
      }
    }
  }

 private:
  Message graph_of(const FlatTable& graph, int depth) {
    enum { kInitializers, kValues, kNodes, kInputs = 5, kOutputs, kSparseInitializers };
    enum { kValueName, kValueType = 2 };
    require(depth <= kMostNesting, "its subgraphs nest deeper than the limit of {}", kMostNesting);
    Message message;
    message.bytes(2, "graph");  // The format keeps no name, and ONNX requires one.
    for (const FlatTable& tensor : graph.tables(kInitializers)) message.message(5, tensor_of(tensor, true));
    for (const FlatTable& sparse : graph.tables(kSparseInitializers)) message.message(15, sparse_of(sparse));
    for (const FlatTable& node : graph.tables(kNodes)) message.message(1, node_of(node, depth));

    std::map<std::string, FlatTable, std::less<>> values;
    for (const FlatTable& value : graph.tables(kValues)) values.emplace(value.text(kValueName), value);
    const auto declare = [&](uint32_t field, std::string_view name) {
      Message declaration = Message().bytes(1, name);
      const auto value = values.find(name);
      const auto type = value != values.end() ? value->second.table(kValueType) : std::nullopt;
      message.message(field, type ? declaration.message(2, type_of(*type, 0)) : declaration);
    };
    for (const std::string_view name : graph.texts(kInputs)) declare(11, name);
    for (const std::string_view name : graph.texts(kOutputs)) declare(12, name);
    return message;
  }

  Message node_of(const FlatTable& node, int depth) {
    enum { kName, kDomain = 2, kOperator = 5, kInputs = 8, kOutputs, kAttributes };
    Message message;
    for (const std::string_view name : node.texts(kInputs)) message.bytes(1, name);
    for (const std::string_view name : node.texts(kOutputs)) message.bytes(2, name);
    message.bytes(3, node.text(kName)).bytes(4, node.text(kOperator)).bytes(7, node.text(kDomain));
    for (const FlatTable& attribute : node.tables(kAttributes))
      message.message(5, attribute_of(attribute, depth));
    return message;
  }

  Message attribute_of(const FlatTable& attribute, int depth) {
    enum { kName, kKind = 2, kReal, kInteger, kText, kTensor, kGraph, kReals, kIntegers, kTexts };
    const auto kind = attribute.scalar<int32_t>(kKind);
    Message message = Message().bytes(1, attribute.text(kName)).integer(20, kind);
    switch (kind) {
      case AttributeProto::kFloat: {
        constexpr std::string_view kFourBytesInField2 = "\x15";
        const auto bytes = std::bit_cast<std::array<char, 4>>(attribute.scalar<float>(kReal));
        return message.encoded(kFourBytesInField2).encoded({bytes.data(), bytes.size()});
      }
      case AttributeProto::kInt:
        return message.integer(3, attribute.scalar<int64_t>(kInteger));
      case AttributeProto::kString:
        return message.bytes(4, attribute.text(kText));
      case AttributeProto::kTensor:
        return message.message(5, tensor_of(required(attribute.table(kTensor), "a tensor"), false));
      case AttributeProto::kGraph:
        return message.message(6, graph_of(required(attribute.table(kGraph), "a subgraph"), depth + 1));
      case AttributeProto::kFloats:
        return message.bytes(7, attribute.elements(kReals, sizeof(float)));
      case AttributeProto::kInts:
        return message.integers(8, attribute.integers(kIntegers));
      case AttributeProto::kStrings:
        for (const std::string_view text : attribute.texts(kTexts)) message.bytes(9, text);
        return message;
      default:
        fail("the attribute '{}' is of kind {}, which no operator takes", attribute.text(kName), kind);
    }
  }

  Message tensor_of(const FlatTable& tensor, bool is_initializer) {
    enum { kName, kDims = 2, kType, kElements, kStrings, kExternalOffset };
    require(
        tensor.scalar<int64_t>(kExternalOffset, -1) < 0,
        "the tensor '{}' lies in another file, which the .ort format allows only for training checkpoints",
        tensor.text(kName));
    const auto type = tensor.scalar<int32_t>(kType);
    Message message =
        Message().integers(1, tensor.integers(kDims)).integer(2, type).bytes(8, tensor.text(kName));
    std::optional<std::string_view> elements;
    if (type == static_cast<int32_t>(ElementType::kString)) {
      for (const std::string_view text : tensor.texts(kStrings)) message.bytes(6, text);
    } else {
      elements = tensor.elements(kElements, 1);
    }
    if (is_initializer) left_in_place_.push_back(elements);
    return elements && !is_initializer ? message.bytes(9, *elements) : message;
  }

  Message sparse_of(const FlatTable& sparse) {
    enum { kValues, kIndices, kDims };
    const auto part = [&](int field) { return tensor_of(required(sparse.table(field), "a tensor"), false); };
    return Message().message(1, part(kValues)).message(2, part(kIndices)).integers(3, sparse.integers(kDims));
  }

  std::vector<std::optional<std::string_view>> left_in_place_;
  size_t attached_ = 0;
};

}  // namespace

ModelProto parse_ort_model(std::string_view bytes, std::string_view origin, std::string& protobuf) {
  Translator translator;
  try {
    enum { kVersion, kModel };
    FlatBuffer buffer(bytes);
    const FlatTable root = buffer.root();
    require_known_version(root.text(kVersion));
    translator.model_of(required(root.table(kModel), "the model"))
        .write([&](std::string_view piece) { protobuf += piece; }, SourceBytes());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidProtobuf) {
      fail(error.code() == ErrorCode::kNotImplemented ? error.code() : ErrorCode::kInvalidGraph,
           "Cannot load {}: {}.", origin, error.what());
    }
    fail(error.code(),
         "{} starts like an .ort model, but is truncated or damaged: {} (it has {} bytes). Download or "
         "convert it again.",
         origin, error.what(), bytes.size());
  }
  ModelProto model = parse_model(protobuf, origin);
  translator.attach_elements(model.graph);
  model.metadata.graph_name.clear();
  return model;
}

}  // namespace sardonyx::onnx
