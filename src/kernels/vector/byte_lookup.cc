#include "kernels/vector/byte_lookup.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/byte_lookup.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  int64_t i = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // A shuffle reads 16 entries by an index's low bits, and gives 0 for a negative index. So an index that
  // falls by 16 each time meets the rows of the table up to its own, whose differences add up to its entry.
  constexpr hn::ScalableTag<int8_t> kBytes;
  constexpr int64_t kStep = hn::MaxLanes(kBytes);
  constexpr int64_t kRowsInHalf = 8;
  using Bytes = hn::Vec<decltype(kBytes)>;
  Bytes differences[2 * kRowsInHalf];
  Bytes previous = hn::Zero(kBytes);
  for (int64_t row = 0; row < 2 * kRowsInHalf; ++row) {
    const Bytes entries = hn::LoadDup128(kBytes, reinterpret_cast<const int8_t*>(table) + 16 * row);
    differences[row] = row % kRowsInHalf == 0 ? entries : hn::Xor(entries, previous);
    previous = entries;
  }
  for (; i + kStep <= count; i += kStep) {
    Bytes low = hn::LoadU(kBytes, reinterpret_cast<const int8_t*>(x) + i);
    Bytes high = hn::Xor(low, hn::Set(kBytes, -128));
    Bytes found = hn::Zero(kBytes);
    HWY_UNROLL(8)
    for (int64_t row = 0; row < kRowsInHalf; ++row) {
      found = hn::Xor(found, hn::Xor(hn::TableLookupBytesOr0(differences[row], low),
                                     hn::TableLookupBytesOr0(differences[kRowsInHalf + row], high)));
      low = hn::SaturatedSub(low, hn::Set(kBytes, 16));
      high = hn::SaturatedSub(high, hn::Set(kBytes, 16));
    }
    hn::StoreU(found, kBytes, reinterpret_cast<int8_t*>(y) + i);
  }
#endif
  HWY_UNROLL(4)
  for (; i < count; ++i) y[i] = table[x[i]];
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void look_up_bytes(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  SARDONYX_DISPATCH(look_up)(table, x, y, count);
}

}  // namespace sardonyx::kernels
#endif
