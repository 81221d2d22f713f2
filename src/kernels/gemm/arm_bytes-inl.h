// The products of bytes that 64-bit Arm's extensions add, and the shuffles that go with them.

#if defined(SARDONYX_KERNELS_GEMM_ARM_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_ARM_BYTES_INL_H_
#undef SARDONYX_KERNELS_GEMM_ARM_BYTES_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_ARM_BYTES_INL_H_
#endif

#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

// As assembly, these need no target of their own. The directive only lets the assembler accept them, and
// stays in force after GCC's statement, so it must not take away what the compiler may be using.
#define SARDONYX_ARM_EXTENSION(instruction) ".arch armv8.6-a+crypto+fp16+dotprod+i8mm\n" instruction

/// Which of two operands hold signed bytes.
enum class Signs { kNeither, kSecond, kBoth };

/// Adds to each lane the products of its four bytes with lane `kQuad` of `quads`, a vector of 8 or 16 bytes.
/// It needs `kNeonDot`, and for mixed signs `kNeonI8mm`.
template <Signs kSigns, int kQuad, class Quads>
HWY_INLINE void add_dot_by_lane(Words& sums, Words bytes, Quads quads) {
#define SARDONYX_BY_LANE(name)                                           \
  asm volatile(SARDONYX_ARM_EXTENSION(name " %0.4s, %1.16b, %2.4b[%c3]") \
               : "+w"(sums.raw)                                          \
               : "w"(bytes.raw), "w"(quads.raw), "i"(kQuad))
  if constexpr (kSigns == Signs::kNeither) SARDONYX_BY_LANE("udot");
  if constexpr (kSigns == Signs::kSecond) SARDONYX_BY_LANE("usdot");
  if constexpr (kSigns == Signs::kBoth) SARDONYX_BY_LANE("sdot");
#undef SARDONYX_BY_LANE
}

/// Adds each lane's four products to `sums`. It needs `kNeonI8mm`.
HWY_INLINE void add_mixed_dot(Words& sums, Words unsigned_bytes, Words signed_bytes) {
  asm volatile(SARDONYX_ARM_EXTENSION("usdot %0.4s, %1.16b, %2.16b")
               : "+w"(sums.raw)
               : "w"(unsigned_bytes.raw), "w"(signed_bytes.raw));
}

/// Each operand is two runs of 8 bytes. Lane `2 * i + j` gains the dot product of the unsigned run `i` with
/// the signed run `j`. It needs `kNeonI8mm`.
HWY_INLINE void add_matrix_product(Words& sums, Words unsigned_bytes, Words signed_bytes) {
  asm volatile(SARDONYX_ARM_EXTENSION("usmmla %0.4s, %1.16b, %2.16b")
               : "+w"(sums.raw)
               : "w"(unsigned_bytes.raw), "w"(signed_bytes.raw));
}

/// The sums of neighbouring lanes: those of `a`, and then those of `b`.
HWY_INLINE Words add_neighbors(Words a, Words b) { return Words(vpaddq_s32(a.raw, b.raw)); }

/// Lanes `kParity` and `kParity + 2` of `a`, and then those of `b`.
template <int kParity>
HWY_INLINE Words alternate_lanes(Words a, Words b) {
  return kParity == 0 ? hn::ConcatEven(kWords, b, a) : hn::ConcatOdd(kWords, b, a);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
