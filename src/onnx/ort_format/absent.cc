// Stands in for the rest of this folder when SARDONYX_ORT_FORMAT is off.

#include "base/error.h"
#include "onnx/ort_format/ort_format.h"

namespace sardonyx::onnx {

ModelProto parse_ort_model(std::string_view /*bytes*/, std::string_view origin, std::string& /*protobuf*/) {
  fail(ErrorCode::kNotImplemented,
       "{} is in the .ort format, which this build of Sardonyx leaves out. Build it with "
       "-DSARDONYX_ORT_FORMAT=ON.",
       origin);
}

}  // namespace sardonyx::onnx
