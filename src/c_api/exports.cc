// The symbols that programs take from ONNX Runtime's library.

#include "c_api/api.h"
#include "c_api/session_options.h"
#include "sardonyx/export.h"

namespace sardonyx::c_api {
namespace {

constexpr Slot kAppendCpu{0, "OrtSessionOptionsAppendExecutionProvider_CPU", Returns::kStatus};
constexpr Slot kAppendCuda{0, "OrtSessionOptionsAppendExecutionProvider_CUDA", Returns::kStatus};

}  // namespace

extern "C" {

SARDONYX_API const OrtApiBase* OrtGetApiBase() { return api_base(); }

SARDONYX_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                     int uses_arena) {
  return c_function<kAppendCpu, append_cpu>()(options, uses_arena);
}

SARDONYX_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* /*options*/,
                                                                      int /*device*/) {
  return static_cast<OrtStatus*>(not_implemented<kAppendCuda>());
}

}  // extern "C"
}  // namespace sardonyx::c_api
