#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "graph/args.h"

namespace sardonyx {

/// The inputs of a search operator. Each operator has another choice of them, in another order.
class NamedInputs {
 public:
  /// The node's inputs from `declared` on are those that its subgraphs capture.
  NamedInputs(const Args& args, std::span<const std::string_view> names, int declared)
      : args_(args), names_(names.first(std::min<size_t>(names.size(), declared))) {}

  const Args& args() const { return args_; }

  /// Null if the node leaves it out, or the operator has none of this name.
  const Tensor* find(std::string_view name) const;
  /// The same for int32 of a certain shape, in which -1 is any size.
  const Tensor* integers(std::string_view name, const Shape& shape) const;
  int64_t integer(std::string_view name, int64_t fallback, int64_t least, int64_t most) const;
  float real(std::string_view name, float fallback) const;

 private:
  const Tensor* scalar(std::string_view name) const;

  const Args& args_;
  std::span<const std::string_view> names_;
};

}  // namespace sardonyx
