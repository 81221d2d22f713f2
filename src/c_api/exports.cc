// The symbols that programs take from ONNX Runtime's library. The Python package builds this file a second
// time, into the libraries that have ONNX Runtime's names.

#include "c_api/exports.h"

extern "C" {

SARDONYX_API const OrtApiBase* OrtGetApiBase() { return sardonyx::c_api::api_base(); }

SARDONYX_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                     int /*uses_arena*/) {
  return sardonyx::c_api::append_cpu(options);
}

SARDONYX_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* /*options*/,
                                                                      int /*device*/) {
  return sardonyx::c_api::refuse_cuda();
}

SARDONYX_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_DML(OrtSessionOptions* /*options*/,
                                                                     int /*device*/) {
  return sardonyx::c_api::refuse_directml();
}

}  // extern "C"
