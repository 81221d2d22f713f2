#pragma once

// ONNX Runtime's .ort files, which hold an ONNX graph as a FlatBuffer.

#include <string>
#include <string_view>

#include "onnx/proto.h"

namespace sardonyx::onnx {

inline bool is_ort_format(std::string_view bytes) {
  // An ONNX file has its producer's name in that place, after the IR version.
  return bytes.size() >= 8 && bytes.substr(4, 4) == "ORTM" && (bytes[0] != '\x08' || bytes[2] != '\x12');
}

/// Writes the model into `protobuf` as ONNX, without the elements of its initializers, and parses that. The
/// result points into both. `origin` names the bytes in errors.
ModelProto parse_ort_model(std::string_view bytes, std::string_view origin, std::string& protobuf);

}  // namespace sardonyx::onnx
