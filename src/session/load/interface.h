#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnx/model.h"

namespace sardonyx {

/// A model's inputs and outputs: what they are, and whether a caller's values fit.
class Interface {
 public:
  explicit Interface(const onnx::Model& model);

  size_t input_position(std::string_view name) const;
  size_t output_position(std::string_view name) const;
  size_t input_count() const { return expected_.size(); }

  /// The value to run with: the one given, or the input's default. Throws if it does not fit.
  /// A scalar input takes one element of any rank, as programs expect of ONNX Runtime; `scalar` then holds
  /// it.
  const Value& accept(size_t position, const Value& given, Value& scalar) const;

  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> overridable_initializers;
  /// The declared types, completed by inference.
  std::vector<ValueInfo> outputs;

 private:
  struct Expected {
    ValueInfo info;
    /// Without a shape.
    Type type;
    Value fallback;
  };
  struct NameHash {
    using is_transparent = void;
    size_t operator()(std::string_view name) const { return std::hash<std::string_view>{}(name); }
  };
  using Positions = std::unordered_map<std::string, size_t, NameHash, std::equal_to<>>;

  static size_t position_among(const Positions& positions, const std::vector<ValueInfo>& listed,
                               std::string_view name, std::string_view what);

  std::vector<Expected> expected_;
  Positions input_positions_;
  Positions output_positions_;
};

}  // namespace sardonyx
