#pragma once

// Facts about element types, and dispatch from a run-time type to a C++ one.

#include <bit>
#include <string>

#include "base/export.h"
#include "base/integers.h"
#include "sardonyx/element_type.h"

namespace sardonyx {

/// Validates a number from a file or an attribute.
ElementType element_type_from(int64_t number);

/// Bits that one element takes in an ONNX file.
SARDONYX_INTERNAL_API int bits_of(ElementType type);
/// Of any width.
bool is_float(ElementType type);
/// Of any width, signed or not; bool is none.
bool is_integer(ElementType type);
inline bool is_half(ElementType type) {
  return type == ElementType::kFloat16 || type == ElementType::kBfloat16;
}

template <class... Ts>
struct Types {
  static constexpr bool contains(ElementType type) { return ((type == kElementTypeOf<Ts>) || ...); }
  static std::string names() {
    const std::string list[] = {to_text(kElementTypeOf<Ts>)...};
    return to_text(list);
  }
};

template <class... As, class... Bs>
constexpr Types<As..., Bs...> operator+(Types<As...>, Types<Bs...>) {
  return {};
}

// float16 and bfloat16 are in no list: they are widened to float before a kernel that computes sees them.
inline constexpr Types<float, double> kFloats;
inline constexpr Types<int32_t, int64_t> kIndices;
inline constexpr Types<int8_t, int16_t, int32_t, int64_t> kSignedIntegers;
inline constexpr Types<uint8_t, uint16_t, uint32_t, uint64_t> kUnsignedIntegers;
inline constexpr Types<bool> kBools;
inline constexpr Types<std::string> kStrings;
inline constexpr auto kIntegers = kSignedIntegers + kUnsignedIntegers;
inline constexpr auto kNumbers = kFloats + kIntegers;

[[noreturn]] void fail_unsupported_type(ElementType type, std::string (*supported)());

/// Calls `body.operator()<T>()` for the `T` in the list that `type` stands for, or throws.
///
///     dispatch(kFloats, x.type(), [&]<class T>() { scale(x.data<T>(), x.size()); });
template <class... Ts, class Body>
void dispatch(Types<Ts...>, ElementType type, const Body& body) {
  const bool found = ((type == kElementTypeOf<Ts> && (body.template operator()<Ts>(), true)) || ...);
  if (!found) fail_unsupported_type(type, &Types<Ts...>::names);
}

/// Stands for any element of this many bytes, in code that only moves data. It may alias the real type.
template <size_t kBytes>
struct [[gnu::may_alias]] Opaque {
  unsigned char bytes[kBytes];
};

/// Like `dispatch`, for code that only moves elements: `T` is `std::string` or an `Opaque` of the same width.
template <class Body>
void dispatch_width(ElementType type, const Body& body) {
  if (type == ElementType::kString) return body.template operator()<std::string>();
  switch (size_of(type)) {
    case 1:
      return body.template operator()<Opaque<1>>();
    case 2:
      return body.template operator()<Opaque<2>>();
    case 4:
      return body.template operator()<Opaque<4>>();
    case 8:
      return body.template operator()<Opaque<8>>();
    default:
      return body.template operator()<Opaque<16>>();
  }
}

/// Copies `count` elements between buffers that do not overlap.
void copy_elements(ElementType type, const void* from, void* to, int64_t count);

}  // namespace sardonyx
