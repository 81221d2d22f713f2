// The tiles that multiply one row at a time by codes in blocks, as those lie in memory.

#include "kernels/gemm/int4_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/byte_products-inl.h"
#include "kernels/gemm/tile_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = tile_named("f32q4").columns;
constexpr int kVectors = kPanelColumns / kLanes;
// In floats: far enough to cover the latency of memory.
constexpr int64_t kPrefetchDistance = 512;

HWY_INLINE void prefetch_line(const float* line) {
  HWY_UNROLL(4)
  for (int64_t at = 0; at < kPanelColumns; at += kCacheLine / sizeof(float))
    __builtin_prefetch(line + kPrefetchDistance + at);
}

/// Adds a block's products with the bare codes to a vector's total.
HWY_INLINE void add_block(Floats products, float row_sum, const float* header, const BlockLayout& layout,
                          float* total) {
  const Floats zero_points = layout.header_lines == 2 ? load(header + kPanelColumns) : splat(layout.middle);
  const Floats centered = hn::NegMulAdd(zero_points, splat(row_sum), products);
  store(hn::MulAdd(centered, load(header), load(total)), total);
}

template <int kBits>
void stream_exact(const BlockRow& row, const float* panel, const BlockLayout layout, float* totals) {
  constexpr int kPerWord = 32 / kBits;
  const float* a = row.values;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const float* header = panel;
    for (int64_t line = 0; line < layout.header_lines; ++line, panel += kPanelColumns) prefetch_line(panel);
    Floats sums[2][kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = hn::Zero(kF32);
    for (int64_t word = 0; word < layout.words; ++word, panel += kPanelColumns, a += kPerWord) {
      prefetch_line(panel);
      HWY_UNROLL(8)
      for (int place = 0; place < kPerWord; ++place) {
        const Floats factor = splat(a[place]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          const auto words = hn::BitCast(kUnsignedWords, load(panel + v * kLanes));
          const auto code =
              place == kPerWord - 1
                  ? hn::ShiftRight<32 - kBits>(words)
                  : hn::And(words, hn::Set(kUnsignedWords, ((1U << kBits) - 1) << (place * kBits)));
          Floats& sum = sums[place % 2][v];
          sum = hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kWords, code)), factor, sum);
          keep_in_register(sum);
        }
      }
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      add_block(hn::Add(sums[0][v], sums[1][v]), row.sums[block], header + v * kLanes, layout,
                totals + v * kLanes);
    }
  }
}

/// For codes of 4 bits. Up to four words of them fit into 16-bit sums: `kWordsAtOnce` divides a block's.
template <int kWordsAtOnce>
void stream_rounded(const BlockRow& row, const float* panel, const BlockLayout layout, float* totals) {
  const Words nibbles = hn::Set(kWords, 0x0F0F0F0F);
  const int8_t* a = row.bytes;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const float* header = panel;
    for (int64_t line = 0; line < layout.header_lines; ++line, panel += kPanelColumns) prefetch_line(panel);
    Words sums[kVectors];
    HWY_UNROLL(4)
    for (Words& sum : sums) sum = hn::Zero(kWords);
    for (int64_t word = 0; word < layout.words; word += kWordsAtOnce) {
      HalfSums halves[kVectors];
      HWY_UNROLL(4)
      for (int i = 0; i < kWordsAtOnce; ++i, panel += kPanelColumns, a += 8) {
        prefetch_line(panel);
        const Words even = broadcast_quad(a);
        const Words odd = broadcast_quad(a + 4);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          const Words words = hn::BitCast(kWords, load(panel + v * kLanes));
          const HalfSums both = add_half_sums(half_sums(hn::And(words, nibbles), even),
                                              half_sums(hn::And(hn::ShiftRight<4>(words), nibbles), odd));
          halves[v] = i == 0 ? both : add_half_sums(halves[v], both);
          keep_in_register(halves[v]);
        }
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], whole_sums(halves[v]));
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Floats products = hn::Mul(hn::ConvertTo(kF32, sums[v]), splat(row.values[block]));
      add_block(products, row.sums[block], header + v * kLanes, layout, totals + v * kLanes);
    }
  }
}

using Stream = void (*)(const BlockRow&, const float* panel, BlockLayout, float* totals);

/// A row has `block_values` of its values, and `block_bytes` of its bytes, for each block.
void stream_rows(const Int4Strip& strip, Stream stream, int64_t block_values, int64_t block_bytes) {
  const int64_t first = strip.first_block;
  const int64_t columns = strip.columns;
  for (int64_t r = 0; r < strip.rows; ++r) {
    const BlockRow& row = strip.row_starts[r];
    HWY_ALIGN float totals[kPanelColumns] = {};
    stream({row.values + first * block_values, row.sums + first, row.bytes + first * block_bytes}, strip.b,
           strip.layout, totals);
    const auto [c, stride, epilogue] = strip.output.at(r, 0);
    for (int64_t j = 0; j < columns; j += kLanes) {
      Floats value = load(totals + j);
      if (epilogue.bias != nullptr) value = hn::Add(value, load_some(epilogue.bias + j, columns - j));
      if (epilogue.residual != nullptr) value = hn::Add(value, load_some(epilogue.residual + j, columns - j));
      store_some(value, c + j, columns - j);
    }
  }
  const FloatOutput& output = strip.output;
  if (output.epilogue.activation.kind != Activation::Kind::kIdentity)
    kernels::activate_block(output.epilogue.activation, output.c, strip.rows, columns, output.stride);
}

}  // namespace

void multiply_f32q4(const Int4Strip& strip) {
  stream_rows(strip, stream_exact<4>, 8 * strip.layout.words, 0);
}

void multiply_f32q8(const Int4Strip& strip) {
  stream_rows(strip, stream_exact<8>, 4 * strip.layout.words, 0);
}

void multiply_s8q4(const Int4Strip& strip) {
  stream_rows(strip, strip.layout.words == 2 ? stream_rounded<2> : stream_rounded<4>, 1,
              8 * strip.layout.words);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const Tile& int4_tile(Operands operands) {
  if (operands == Operands::kS8Q4) return SARDONYX_DISPATCH(best_tile<Operands::kS8Q4>)();
  if (operands == Operands::kF32Q4) return SARDONYX_DISPATCH(best_tile<Operands::kF32Q4>)();
  return SARDONYX_DISPATCH(best_tile<Operands::kF32Q8>)();
}

}  // namespace sardonyx::kernels
#endif
