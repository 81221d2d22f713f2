#pragma once

// Making, reading and describing tensors and values.

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "base/integers.h"
#include "sardonyx/value.h"

namespace sardonyx {

/// "a tensor", "a sequence", ...
std::string to_text(Value::Kind kind);
/// Type and shape, such as "float[1, 3]".
std::string to_text(const Value& value);

/// The elements of a numeric or bool tensor of any type, converted. For parameters, not for bulk data.
std::vector<double> to_doubles(const Tensor& tensor);
std::vector<int64_t> to_ints(const Tensor& tensor);
/// The same for a tensor that must have exactly one element.
double to_double(const Tensor& tensor);
int64_t to_int(const Tensor& tensor);

/// For an integer type the value is truncated and limited to the type's range, and NaN becomes 0.
template <class T>
T real_to_element(double value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::lowest())) return Limits::lowest();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

/// Sets one element of a tensor of a numeric or bool type.
void store_real(double value, Tensor& to, int64_t i);

/// A rank-0 tensor of such a type.
Tensor scalar_tensor(ElementType type, double value);
/// A rank-1 int64 tensor.
Tensor ints_tensor(const std::vector<int64_t>& values);
Tensor zeros(ElementType type, Shape shape);

/// Equal in type, shape and every bit.
bool identical(const Tensor& a, const Tensor& b);

bool is_aligned(const Tensor& tensor);
/// Weights inside a model file lie at any address. Returns the tensor itself, or a copy if it is misaligned.
Tensor aligned(const Tensor& tensor);

/// The value itself if it keeps its memory alive, or else a copy that does.
Value retained(const Value& value);

/// Whether kernels can read it as it is: every tensor in it is dense and in the host's memory.
bool is_plain(const Value& value);

/// Copies whatever the value borrows or shares with another, so that its holder may write to it, and
/// whatever is not plain.
void make_independent(Value& value);

}  // namespace sardonyx
