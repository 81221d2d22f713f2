#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sardonyx::fuzz {

/// What a field of onnx.proto holds, as far as the mutator tells fields apart.
enum class Kind {
  kNumber,
  kFloat,
  kBytes,
  /// The name of a value.
  kName,
  kModel,
  kFunction,
  kOpset,
  kGraph,
  kNode,
  kAttribute,
  kTensor,
  kSparseTensor,
  kValueInfo,
  kType,
  kTensorType,
  kContainerType,
  kShape,
  kDimension,
};

/// A field of an ONNX file with everything under it, in a form that can be edited.
struct Field {
  std::uint32_t number = 0;
  Kind kind = Kind::kModel;
  /// A number, or the bits of a float.
  std::int64_t value = 0;
  std::string bytes = {};
  std::vector<Field> children = {};

  bool is_message() const { return kind >= Kind::kModel; }
  /// The first child of that number, which is added if there is none.
  Field& child(std::uint32_t child_number, Kind child_kind);
  void erase(std::uint32_t child_number);
  /// This field and all below it.
  std::vector<Field*> all();
  std::vector<Field*> all(Kind wanted);
};

/// Throws `Error` for what is no protobuf.
Field parse(std::string_view model);
std::string serialize(const Field& message);

}  // namespace sardonyx::fuzz
