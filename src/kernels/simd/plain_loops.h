#pragma once

// Loops over single elements that the compiler vectorises, for the types that have no kernel of their own.
// On x86-64 the vector loop is compiled for AVX2, and the baseline has only the scalar one that ends it.
// A body should be a few instructions without branches, and capture by value.

#include <cstdint>

#include "kernels/simd/isa.h"

#if defined(__x86_64__)
#define SARDONYX_VECTOR_LOOP [[gnu::target("avx2"), gnu::flatten]]
#else
#define SARDONYX_VECTOR_LOOP [[gnu::flatten]]
#endif

#if defined(__clang__)
#pragma clang diagnostic ignored \
    "-Wpass-failed"  // A body that this processor has no vectors for stays scalar.
#endif

namespace sardonyx::kernels {
namespace plain_loops {

[[gnu::noinline]] inline bool may_vectorize() {
#if defined(__x86_64__)
  return may_use(kAvx2);
#else
  return true;
#endif
}

// At -O2 a loop is vectorised only if it needs no check for overlap, and leaves no remainder.
// They copy their bodies, whose captures no store can then change.

template <std::int64_t kChunk, class Body>
SARDONYX_VECTOR_LOOP void run_chunks(std::int64_t count, const Body& given) {
  const Body body = given;
  count &= -kChunk;
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (std::int64_t i = 0; i < count; ++i) body(i);
}

template <std::int64_t kChunk, class Test>
SARDONYX_VECTOR_LOOP std::int64_t skip_chunks(std::int64_t begin, std::int64_t end, const Test& given) {
  const Test test = given;
  for (; begin + kChunk <= end; begin += kChunk) {
    int any = 0;
    for (std::int64_t i = 0; i < kChunk; ++i) any |= test(begin + i) ? -1 : 0;
    if (any != 0) break;
  }
  return begin;
}

}  // namespace plain_loops

/// Calls `body(i)` for each `i` below `count`. No call may read what another writes. `kChunk` must fill
/// 32 bytes with the narrowest type that the body touches; short rows do better with the least that does.
template <std::int64_t kChunk = 32, class Body>
[[gnu::always_inline]] inline void for_independent(std::int64_t count, const Body& body) {
  std::int64_t i = 0;
  if (count >= kChunk && plain_loops::may_vectorize()) {
    plain_loops::run_chunks<kChunk>(count, body);
    i = count & -kChunk;
  }
  for (; i < count; ++i) body(i);
}

/// The first `i` of `begin..end` that passes `test`, or `end`. It is quick where few do.
template <class Test>
[[gnu::always_inline]] inline std::int64_t find_index(std::int64_t begin, std::int64_t end,
                                                      const Test& test) {
  constexpr std::int64_t kChunk = 16;
  if (end - begin >= kChunk && plain_loops::may_vectorize())
    begin = plain_loops::skip_chunks<kChunk>(begin, end, test);
  while (begin < end && !test(begin)) ++begin;
  return begin;
}

}  // namespace sardonyx::kernels
