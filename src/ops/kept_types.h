#pragma once

// The type lists of a reduced build's config arrive here, as a macro of the including source's own.

#include "tensor/element_types.h"

#ifndef SARDONYX_DROPPED_TYPES
#define SARDONYX_DROPPED_TYPES kUndefined
#endif

namespace sardonyx {

/// For arithmetic that wraps around: a signed integer then shares the kernel of the unsigned one.
template <class T>
using Unsigned = std::conditional_t<std::is_integral_v<T> && std::is_signed_v<T>, std::make_unsigned<T>,
                                    std::type_identity<T>>::type;

constexpr uint64_t bit_of(ElementType type) { return uint64_t{1} << static_cast<int>(type); }

/// A bit for each type whose kernels this source leaves out.
constexpr uint64_t kDroppedTypes = [] {
  using enum ElementType;
  uint64_t bits = 0;
  for (const ElementType type : {SARDONYX_DROPPED_TYPES}) bits |= bit_of(type);
  return bits;
}();

[[noreturn]] void fail_dropped_type(ElementType type);

/// `dispatch` for a kernel that a reduced build may leave out for some types.
template <uint64_t kDropped = kDroppedTypes, class... Ts, class Body>
void dispatch_kept(Types<Ts...> types, ElementType type, const Body& body) {
  dispatch(types, type, [&]<class T>() {
    if constexpr ((kDropped & bit_of(kElementTypeOf<T>)) != 0) {
      fail_dropped_type(type);
    } else {
      body.template operator()<T>();
    }
  });
}

}  // namespace sardonyx
