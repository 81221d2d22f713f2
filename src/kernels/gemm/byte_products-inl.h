// Products of unsigned with signed bytes, four to a lane, which Highway 1.0.3 lacks. Each architecture has a
// header with these instructions:
//
// - `half_sums` multiplies bytes, and adds the first two and the last two products of each lane. Those two
//   sums have 16 bits: the caller sees to it that they do not overflow, before or after `add_half_sums`.
// - `whole_sums` then adds them, in 32 bits.
// - `multiply_short` gives the product of lanes that hold a byte and a signed 16-bit number.
// - `accumulate` and `accumulate_half_sums` add to a sum that a loop carries.

#if defined(SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_
#undef SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_
#else
#define SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_
#endif

#include "kernels/vector/quantize-inl.h"

#ifdef SARDONYX_X86
#include "kernels/gemm/x86_bytes-inl.h"
#elif HWY_ARCH_WASM
#include "kernels/gemm/wasm_bytes-inl.h"
#else
#include "kernels/gemm/portable_bytes-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr int64_t kBytePanelColumns = 2 * kLanes;

/// Four bytes, in every lane.
HWY_INLINE Words broadcast_quad(const void* bytes) {
  float quad = 0;
  std::memcpy(&quad, bytes, sizeof(quad));
  return hn::BitCast(kWords, splat(quad));
}

/// `count` times four bytes from any address; the other lanes are zero.
HWY_INLINE Words load_quads(const uint8_t* bytes, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  return broadcast_quad(bytes);
#else
  if (count >= kLanes) [[likely]]
    return hn::BitCast(kWords, hn::LoadU(hn::Repartition<uint8_t, FloatTag>{}, bytes));
#ifdef SARDONYX_X86
  return hn::BitCast(kWords, load_first(reinterpret_cast<const float*>(bytes), count));
#else
  int32_t lanes[kLanes] = {};
  std::memcpy(lanes, bytes, count * sizeof(int32_t));
  return hn::LoadU(kWords, lanes);
#endif
#endif
}

#if !HWY_ARCH_WASM
/// Of each lane's four unsigned bytes.
HWY_INLINE Words sum_bytes(Words quads) { return whole_sums(half_sums(quads, hn::Set(kWords, 0x01010101))); }
#endif

/// Adds each lane's four products to `sums`, if their half sums fit.
HWY_INLINE Words add_bounded_dot(Words sums, Words unsigned_bytes, Words signed_bytes) {
  return accumulate(sums, whole_sums(half_sums(unsigned_bytes, signed_bytes)));
}

/// Calls `body` with each constant below `kCount`. Indexed by a loop that is merely unrolled, a tile's sums
/// would stay in memory.
template <int kCount, class Body>
HWY_INLINE void for_each_constant(const Body& body) {
  if constexpr (kCount > 0) {
    for_each_constant<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

/// Keeps the compiler from reordering a tile's sums, which makes it run out of registers.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(vector.raw));
#elif HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(vector.raw));
#elif HWY_ARCH_ARM_A64
  asm volatile("" : "+w"(vector.raw));
#endif
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
