// The symbols that programs take from ONNX Runtime's library.

#include "c_api/api.h"
#include "sardonyx/export.h"

struct OrtSessionOptions;

namespace sardonyx::c_api {
namespace {

constexpr Slot kAppendCuda{0, "OrtSessionOptionsAppendExecutionProvider_CUDA", Returns::kStatus};

}  // namespace

extern "C" {

SARDONYX_API const OrtApiBase* OrtGetApiBase() { return api_base(); }

SARDONYX_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* /*options*/,
                                                                      int /*device*/) {
  return static_cast<OrtStatus*>(not_implemented<kAppendCuda>());
}

}  // extern "C"
}  // namespace sardonyx::c_api
