#pragma once

#include <memory>

#include "graph/op_def.h"

namespace sardonyx {

struct Node;

/// An operator that the program supplies. Nothing is known of what it does, so no rule matches it, and it is
/// never folded or merged. It is the only kind whose `create` is null.
class CustomOp : public OpDef {
 public:
  CustomOp() : OpDef{{}, {}, {{0, kVariadic}, {1, kVariadic}, kRandom | kTakesHalves}, nullptr} {}
  CustomOp(const CustomOp&) = delete;
  CustomOp& operator=(const CustomOp&) = delete;
  virtual ~CustomOp() = default;

  /// The kernel keeps this operator alive.
  virtual std::unique_ptr<Kernel> kernel_for(const Node& node) const = 0;
};

inline bool is_custom(const OpDef& op) { return op.create == nullptr; }

}  // namespace sardonyx
