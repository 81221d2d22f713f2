#pragma once

#include <string>
#include <vector>

#include "graph/op_def.h"
#include "onnx/custom_reader.h"
#include "onnx/proto.h"

namespace sardonyx::onnx {

struct OperatorCount {
  /// "ai.onnx" for the default domain.
  std::string domain;
  std::string name;
  int64_t opset = 0;
  int64_t count = 0;
  bool supported = true;
  /// The name of one such node.
  std::string example;
};

/// What a model holds, in its subgraphs and the functions that it calls too.
struct Inventory {
  /// Sorted by domain and name.
  std::vector<OperatorCount> operators;
  int64_t parameter_count = 0;
  int64_t parameter_bytes = 0;
};

/// What the reader makes of a node of this domain and name; null if this build lacks that.
const OpDef* operator_for(std::string_view domain, std::string_view name);

Inventory take_inventory(const ModelProto& model);

/// The version of the `ai.sardonyx` domain, in which release 0.1.0 saved its fused operators. Nothing writes
/// such files now, but they keep opening, so those operators must keep their meaning.
inline constexpr int64_t kSardonyxOpset = 1;

/// The config entry that lets an opset newer than we know stand for the newest that we do.
inline constexpr std::string_view kAllowUnknownOpsets = "session.allow_unknown_opsets";

/// Throws if a node is of an opset newer than we know, or else an error that lists every operator that this
/// build lacks, if there is one. `custom` may be null.
void require_supported_operators(const ModelProto& model, bool allow_unknown_opsets,
                                 const CustomReader* custom);

}  // namespace sardonyx::onnx
