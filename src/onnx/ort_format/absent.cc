// Stands in for the rest of this folder when SARDONYX_ORT_FORMAT is off.

#include "base/error.h"
#include "onnx/ort_format/adapter.h"
#include "onnx/ort_format/ort_format.h"

namespace sardonyx::onnx {

ModelProto parse_ort_model(std::string_view /*bytes*/, std::string_view origin, std::string& /*protobuf*/) {
  fail(ErrorCode::kNotImplemented,
       "{} is in the .ort format, which this build of Sardonyx leaves out. Build it with "
       "-DSARDONYX_ORT_FORMAT=ON.",
       origin);
}

std::vector<NamedValue> read_adapter(std::string_view /*bytes*/, std::string_view /*origin*/) {
  fail(ErrorCode::kNotImplemented,
       "This build of Sardonyx leaves LoRA adapters out. Build it with -DSARDONYX_ORT_FORMAT=ON.");
}

}  // namespace sardonyx::onnx
