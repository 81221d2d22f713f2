#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sardonyx/session.h"

/// Not quite ONNX's numbers: convert with `to_c` and `from_c`.
enum class ONNXTensorElementDataType : int {};
enum class ONNXType : int { kUnknown, kTensor, kSequence, kMap, kOpaque, kSparseTensor, kOptional };

struct OrtTensorTypeAndShapeInfo {
  sardonyx::ElementType element = sardonyx::ElementType::kUndefined;
  /// False if even the rank is unknown.
  bool has_shape = false;
  /// -1 where unknown.
  sardonyx::Shape sizes = {};
  /// As many as `sizes`.
  std::vector<std::string> names = {};
};

struct OrtTypeInfo;

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtMapTypeInfo {
  sardonyx::ElementType key = sardonyx::ElementType::kUndefined;
  std::shared_ptr<const OrtTypeInfo> value = {};
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> content;
};

/// Only the member for its kind is filled.
struct OrtTypeInfo {
  ONNXType kind = ONNXType::kUnknown;
  OrtTensorTypeAndShapeInfo tensor = {};
  OrtSequenceTypeInfo sequence = {};
  OrtMapTypeInfo map = {};
  OrtOptionalTypeInfo optional = {};
};

namespace sardonyx::c_api {

ONNXTensorElementDataType to_c(ElementType type);
/// Throws for a number that is no element type.
ElementType from_c(ONNXTensorElementDataType type);

ONNXType kind_of(const Value& value);
OrtTensorTypeAndShapeInfo tensor_info_of(const Tensor& tensor);
OrtTypeInfo type_info_of(const Value& value);
OrtTypeInfo type_info_of(const ValueInfo& declared);

}  // namespace sardonyx::c_api
