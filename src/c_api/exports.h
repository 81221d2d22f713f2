#pragma once

// What the exported C functions call.

#include "base/export.h"

struct OrtApiBase;
struct OrtSessionOptions;
struct OrtStatus;

namespace sardonyx::c_api {

SARDONYX_INTERNAL_API const OrtApiBase* api_base();
/// Puts the CPU next in the order of preference.
SARDONYX_INTERNAL_API OrtStatus* append_cpu(OrtSessionOptions* options);
SARDONYX_INTERNAL_API OrtStatus* refuse_cuda();
SARDONYX_INTERNAL_API OrtStatus* refuse_directml();

}  // namespace sardonyx::c_api
