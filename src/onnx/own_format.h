#pragma once

// Release 0.1.0 saved models with its fused operators. Nothing writes such files now, but they keep opening.

#include "base/error.h"
#include "graph/op_def.h"
#include "onnx/proto.h"

namespace sardonyx::onnx {

/// The version of the `ai.sardonyx` domain. The operators that such files hold must keep their meaning.
inline constexpr int64_t kSardonyxOpset = 1;

inline void require_known_sardonyx_opset(const ModelProto& proto) {
  const auto opset = proto.opsets.find(domains::sardonyx);
  if (opset == proto.opsets.end() || opset->second <= kSardonyxOpset) return;
  fail(ErrorCode::kNotImplemented,
       "a newer Sardonyx saved it, with version {} of {}, and this one knows only version {}. Upgrade "
       "Sardonyx, or optimise the original model again",
       opset->second, domains::sardonyx, kSardonyxOpset);
}

}  // namespace sardonyx::onnx
