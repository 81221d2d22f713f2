// The tiles that multiply one row of floats at a time by codes in blocks, as those lie in memory.

#include "kernels/gemm/int4_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/byte_products-inl.h"
#include "kernels/gemm/int4_layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

template <int kBits>
void multiply_row(const float* a, const BlockFactors* factors, const std::byte* panel,
                  const BlockLayout layout, float* totals) {
  constexpr int kPerWord = 32 / kBits;
  constexpr int kChains = 4;  // Enough to cover the latency of a multiply-add.
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const std::byte* header = panel;
    prefetch_ahead(layout, header, layout.header_bytes());
    panel += layout.header_bytes();
    Floats sums[kBlockVectors][kChains];
    HWY_UNROLL(8)
    for (int i = 0; i < kBlockVectors * kChains; ++i) sums[i / kChains][i % kChains] = hn::Zero(kF32);
    for (int64_t line = 0; line < layout.word_lines(); ++line, panel += kLineBytes, a += kPerWord) {
      prefetch_ahead(layout, panel, kLineBytes);
      HWY_UNROLL(8)
      for (int k = 0; k < kPerWord; ++k) {
        const int shift = kBits * place_of(kBits, k);
        const Floats factor = splat(a[k]);
        HWY_UNROLL(2)
        for (int v = 0; v < kBlockVectors; ++v) {
          const auto words = hn::BitCast(kUnsignedWords, load_words(panel + v * layout.half_bytes));
          const auto code = shift == 32 - kBits
                                ? hn::ShiftRight<32 - kBits>(words)
                                : hn::And(words, hn::Set(kUnsignedWords, ((1U << kBits) - 1) << shift));
          Floats& sum = sums[v][k % kChains];
          sum = hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kWords, code)), factor, sum);
          keep_in_register(sum);
        }
      }
    }
    HWY_UNROLL(2)
    for (int v = 0; v < kBlockVectors; ++v) {
      const Floats products = hn::Add(hn::Add(sums[v][0], sums[v][1]), hn::Add(sums[v][2], sums[v][3]));
      const Floats centered = hn::MulAdd(load_offset_shares(layout, header + v * layout.half_bytes),
                                         splat(factors[block].offset), products);
      float* total = totals + v * kLanes;
      store(hn::MulAdd(centered, load_scales(layout, header + v * layout.half_bytes), load(total)), total);
    }
  }
}

template <int kBits>
void multiply_rows(const Int4Strip& strip) {
  const BlockLayout layout(strip.b.format);
  const std::byte* panel = strip.b.data + layout.offset_of(strip.first_column);
  float* totals = strip.totals;
  for (int64_t i = 0; i < strip.panels; ++i, panel += layout.vector_bytes()) {
    for (int64_t r = 0; r < strip.rows; ++r, totals += kBlockColumns) {
      multiply_row<kBits>(static_cast<const float*>(strip.values) + r * layout.padded_depth(),
                          strip.factors + r * layout.blocks, panel, layout, totals);
    }
  }
}

}  // namespace

void multiply_f32q4(const Int4Strip& strip) { multiply_rows<4>(strip); }
void multiply_f32q8(const Int4Strip& strip) { multiply_rows<8>(strip); }

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const Tile& int4_tile(Operands operands) {
  if (operands == Operands::kS8Q4) return SARDONYX_DISPATCH(best_tile<Operands::kS8Q4>)();
  if (operands == Operands::kS8Q8) return SARDONYX_DISPATCH(best_tile<Operands::kS8Q8>)();
  if (operands == Operands::kF32Q4) return SARDONYX_DISPATCH(best_tile<Operands::kF32Q4>)();
  return SARDONYX_DISPATCH(best_tile<Operands::kF32Q8>)();
}

}  // namespace sardonyx::kernels
#endif
