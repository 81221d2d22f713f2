#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.h"
#include "onnx/proto.h"

namespace sardonyx::onnx {

/// A field of a protobuf message as it is stored.
struct RawField {
  uint32_t number;
  /// With its tag and length.
  std::string_view encoded;
  /// Empty unless the field has a length.
  std::string_view content;
};

/// The messages of onnx.proto that lead to a tensor.
enum class Content : uint8_t { kOther, kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor };

Content content_of(Content message, uint32_t field);

/// Throws if the message is malformed.
void for_each_raw_field(const MessageParts& message, FunctionRef<void(const RawField&)> visit);

/// Those of each field of that number.
MessageParts contents_of(const MessageParts& message, uint32_t number);

}  // namespace sardonyx::onnx
