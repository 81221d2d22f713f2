#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "sardonyx/export.h"

namespace sardonyx {

/// The numbers are those of ONNX's `TensorProto.DataType`.
/// Elements narrower than a byte take one byte each, in its low bits. A string element is a `std::string`.
enum class ElementType {
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

/// ONNX's name for the type, such as "float" or "int64".
SARDONYX_API std::string_view name_of(ElementType type);

/// Bytes that one element takes in memory.
SARDONYX_API std::size_t size_of(ElementType type);

/// The element type that the C++ type `T` stands for.
template <class T>
inline constexpr ElementType kElementTypeOf = ElementType::kUndefined;
template <>
inline constexpr ElementType kElementTypeOf<float> = ElementType::kFloat;
template <>
inline constexpr ElementType kElementTypeOf<double> = ElementType::kDouble;
template <>
inline constexpr ElementType kElementTypeOf<bool> = ElementType::kBool;
template <>
inline constexpr ElementType kElementTypeOf<std::int8_t> = ElementType::kInt8;
template <>
inline constexpr ElementType kElementTypeOf<std::int16_t> = ElementType::kInt16;
template <>
inline constexpr ElementType kElementTypeOf<std::int32_t> = ElementType::kInt32;
template <>
inline constexpr ElementType kElementTypeOf<std::int64_t> = ElementType::kInt64;
template <>
inline constexpr ElementType kElementTypeOf<std::uint8_t> = ElementType::kUint8;
template <>
inline constexpr ElementType kElementTypeOf<std::uint16_t> = ElementType::kUint16;
template <>
inline constexpr ElementType kElementTypeOf<std::uint32_t> = ElementType::kUint32;
template <>
inline constexpr ElementType kElementTypeOf<std::uint64_t> = ElementType::kUint64;
template <>
inline constexpr ElementType kElementTypeOf<std::string> = ElementType::kString;

}  // namespace sardonyx
