#pragma once

#include <span>
#include <string>
#include <vector>

#include "c_api/custom_ops/abi.h"
#include "graph/type.h"

namespace sardonyx::custom_ops {

/// The inputs or the outputs that an operator declares.
struct Parameters {
  struct One {
    /// `kUndefined` stands for any.
    ElementType type;
    bool is_optional;
  };

  /// The declaration for the node's `i`th value, of which there must be no more than are allowed.
  const One& at(size_t i) const { return list[std::min(i, list.size() - 1)]; }
  bool allows_count(size_t count) const;
  /// Whether this value is one of a variadic parameter's, whose types need not be the same.
  bool is_mixed(size_t i) const { return is_variadic && !are_alike && i + 1 >= list.size(); }

  std::vector<One> list;
  /// Whether the last stands for `least_variadic` or more values.
  bool is_variadic = false;
  size_t least_variadic = 1;
  bool are_alike = true;
};

/// A program's `OrtCustomOp`, read and checked. Those of one name differ in types, opsets or provider.
struct Overload {
  explicit Overload(const OrtCustomOp& described);

  /// An input that is left out is null.
  bool takes(std::span<const Type* const> given, size_t output_count) const;

  const OrtCustomOp* op;
  std::string name;
  std::string provider;
  int64_t first_opset = 1;
  int64_t last_opset = INT64_MAX;
  Parameters inputs;
  Parameters outputs;
};

/// Such as "(string, [int64]) -> (any...)".
std::string to_text(const Overload& overload);

}  // namespace sardonyx::custom_ops
