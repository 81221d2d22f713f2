#pragma once

#include <map>
#include <string>

#include "providers/provider.h"

namespace sardonyx::plugin {

/// A surveyed model as ONNX, with the plugins' EPContext nodes in place of the regions that they have
/// compiled.
struct ContextDraft {
  /// Without the elements of its initializers.
  std::string protobuf;
  /// These may lie in the source's file.
  std::map<std::string, Tensor> initializers;
  bool has_compiled_nodes = false;
};

/// Throws for a node that the model's opsets cannot express.
ContextDraft draft_context_model(const PlainModel& plain);

}  // namespace sardonyx::plugin
