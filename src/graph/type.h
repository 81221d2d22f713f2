#pragma once

#include <optional>
#include <string>

#include "graph/dim.h"
#include "sardonyx/value.h"

namespace sardonyx {

/// What is known about a value before it is computed.
struct Type {
  enum class Kind { kTensor, kSequence, kMap, kSequenceOfMaps };
  /// The most elements that `content` tracks.
  static constexpr int64_t kMostContent = 32;

  Kind kind = Kind::kTensor;
  bool optional = false;
  /// Of the tensor, or of those inside the container. `kUndefined` if unknown.
  ElementType element = ElementType::kUndefined;
  /// Of a map's keys.
  ElementType key = ElementType::kUndefined;
  /// Of a tensor. Absent if even its rank is unknown.
  std::optional<Dims> shape = {};
  /// The elements of a small int32, int64 or bool tensor of rank 0 or 1, as far as they are known.
  std::optional<Dims> content = {};

  static Type tensor(ElementType element, std::optional<Dims> shape = {}) {
    return {.element = element, .shape = std::move(shape)};
  }
  static Type sequence(ElementType element) { return {.kind = Kind::kSequence, .element = element}; }
  /// With the content, if `with_content` and the tensor qualifies.
  static Type of(const Value& value, bool with_content = false);

  bool is_tensor() const { return kind == Kind::kTensor && !optional; }
  /// The rank, or -1 if unknown.
  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }
  bool has_fixed_shape() const { return shape && all_numbers(*shape); }
  /// Whether `content` may be tracked for a value of this type and shape.
  bool can_track_content() const;
  /// What stays true of any value of the same ONNX type.
  Type without_shape() const { return {.kind = kind, .optional = optional, .element = element, .key = key}; }

  bool operator==(const Type&) const = default;
};

/// What holds for a value that has either of two types.
Type either_of(const Type& a, const Type& b);

/// ONNX's notation, such as "seq(tensor(float))".
std::string notation_of(const Type& type);
/// With the shape, such as "float[batch, 3]".
std::string to_text(const Type& type);

}  // namespace sardonyx
