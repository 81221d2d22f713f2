// The tile of paired_gemm.h, and the scaling of its rows and weights. It is not in the table of tiles, since
// what it computes is not exact even for whole numbers, and since it serves one instruction set.

#include <algorithm>

#include "kernels/gemm/paired_parts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/paired_tile.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/f32_tile-inl.h"
#include "kernels/simd/words-inl.h"

#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::paired {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace N_AVX2;
constexpr int kRows = paired::kTileRows;
constexpr int kVectors = kPanelVectors;
static_assert(kUnit == kLanes && kVectors == 2);

struct RowSize {
  float root_mean_square;
  bool is_zero;
  /// What the identity takes away.
  float pair_sum;
};

RowSize measure(const float* row, const float* depth_scales, int64_t length) {
  Floats squares = hn::Zero(kF32);
  Floats pairs = squares;
  Floats bits = squares;
  for (int64_t k = 0; k < length; k += kUnit) {
    const Floats x = hn::Mul(load(row + k), load(depth_scales + k));
    squares = hn::MulAdd(x, x, squares);
    pairs = hn::MulAdd(x, hn::Reverse2(kF32, x), pairs);
    bits = hn::Or(bits, load(row + k));
  }
  HWY_ALIGN float lanes[kLanes];
  store(pairs, lanes);
  return {std::sqrt(sum_of(squares) / static_cast<float>(length)),
          hn::AllTrue(kF32, hn::Eq(bits, hn::Zero(kF32))), lanes[0] - lanes[4]};
}

/// Each unit goes `pitch` after the one before.
void scale_row(const float* row, const float* depth_scales, int64_t length, float factor, float* to,
               int64_t pitch) {
  for (int64_t k = 0; k < length; k += kUnit, to += pitch)
    store(hn::Mul(hn::Mul(load(row + k), splat(factor)), load(depth_scales + k)), to);
}

/// The rows of one tile. Their scaled values lie elsewhere, and take turns, a unit each.
struct TileRows {
  float scales[kRows];
  float pair_sums[kRows];
};

// The loop takes all 16 registers and nearly every slot of the core, and no compiler has kept it free of
// moves: the sums are ymm0 to ymm7, the weights of two places ymm8 to ymm11.
// clang-format off
#define SARDONYX_WEIGHTS(place, low, high)                      \
  "vmovaps " #place "*64(%[b]), %%ymm" #low "\n"                \
  "vmovaps " #place "*64+32(%[b]), %%ymm" #high "\n"
#define SARDONYX_PAIR_OF_ROW(add, multiply_add, place, row, low, high) \
  "vbroadcastss " #row "*32+" #place "*4(%[a]), %%ymm12\n"      \
  "vbroadcastss " #row "*32+" #place "*4+4(%[a]), %%ymm13\n"    \
  add " %%ymm10, %%ymm12, %%ymm14\n"                            \
  add " %%ymm8, %%ymm13, %%ymm15\n"                             \
  multiply_add " %%ymm14, %%ymm15, %%ymm" #low "\n"             \
  add " %%ymm11, %%ymm12, %%ymm12\n"                            \
  add " %%ymm9, %%ymm13, %%ymm13\n"                             \
  multiply_add " %%ymm12, %%ymm13, %%ymm" #high "\n"
#define SARDONYX_SINGLE_OF_ROW(place, row, low, high)           \
  "vbroadcastss " #row "*32+" #place "*4(%[a]), %%ymm12\n"      \
  "vfmadd231ps %%ymm12, %%ymm8, %%ymm" #low "\n"                \
  "vfmadd231ps %%ymm12, %%ymm9, %%ymm" #high "\n"
#define SARDONYX_EACH_ROW(STEP, ...)                            \
  STEP(__VA_ARGS__, 0, 0, 1) STEP(__VA_ARGS__, 1, 2, 3) STEP(__VA_ARGS__, 2, 4, 5) STEP(__VA_ARGS__, 3, 6, 7)
#define SARDONYX_FOUR_PLACES(add, multiply_add, p0, p1, p2, p3) \
  "prefetcht1 (%[next])\n"                                      \
  "add %[step], %[next]\n"                                      \
  SARDONYX_WEIGHTS(p0, 8, 9) SARDONYX_WEIGHTS(p1, 10, 11)       \
  SARDONYX_EACH_ROW(SARDONYX_PAIR_OF_ROW, add, multiply_add, p0) \
  SARDONYX_WEIGHTS(p2, 8, 9) SARDONYX_EACH_ROW(SARDONYX_SINGLE_OF_ROW, p2) \
  SARDONYX_WEIGHTS(p3, 8, 9) SARDONYX_EACH_ROW(SARDONYX_SINGLE_OF_ROW, p3)

HWY_INLINE void accumulate(const float* a, Cursor& tile, int64_t length, Floats (&sums)[kRows][kVectors]) {
  const float* b = tile.b;
  asm volatile(".irp i, 0, 1, 2, 3, 4, 5, 6, 7\n"
               "vxorps %%xmm\\i, %%xmm\\i, %%xmm\\i\n"
               ".endr\n"
               ".p2align 6\n"
               "1:\n"
               SARDONYX_FOUR_PLACES("vaddps", "vfmadd231ps", 0, 1, 2, 3)
               SARDONYX_FOUR_PLACES("vsubps", "vfnmadd231ps", 4, 5, 6, 7)
               "sub $-128, %[a]\n"
               "add $512, %[b]\n"
               "cmp %[end], %[b]\n"
               "jb 1b\n"
               ".irp i, 0, 1, 2, 3, 4, 5, 6, 7\n"
               "vmovups %%ymm\\i, \\i*32(%[sums])\n"
               ".endr\n"
               : [a] "+&r"(a), [b] "+&r"(b), [next] "+&r"(tile.prefetch)
               : [step] "r"(tile.prefetch_step), [end] "r"(b + length * kPanelWidth), [sums] "r"(sums)
               : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                 "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}
// clang-format on

/// Some rows, all of an ordinary size or zero, by one part of the depth.
struct ScaledStrip : F32Strip {
  const float* values;
  const TileRows* tiles;
  const float* column_scales;
  const float* pair_sums;
};

HWY_INLINE void multiply_tile(const ScaledStrip& strip, Cursor& tile, int64_t index) {
  const FloatOutput& output = strip.output;
  const float* result =
      (output.epilogue.residual != nullptr ? output.epilogue.residual : output.c) + tile.offset;
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) __builtin_prefetch(result + r * output.stride);
  Floats raw[kRows][kVectors];
  accumulate(strip.values + index * kRows * strip.segment_length, tile, strip.segment_length, raw);
  const TileRows& rows = strip.tiles[index];
  const auto product = [&](int r, int v) HWY_ATTR {
    const int64_t column = tile.column + v * kLanes;
    const Floats excess = hn::Add(splat(rows.pair_sums[r]), load(strip.pair_sums + column));
    const Floats scale = hn::Mul(splat(rows.scales[r]), load(strip.column_scales + column));
    // A row of zeros has the scale 0, and gives zeros without a sign.
    return hn::MulAdd(hn::Sub(raw[r][v], excess), scale, hn::Zero(kF32));
  };
  const int64_t count = strip.rows - index * kRows;
  if (HWY_LIKELY(count >= kRows)) {
    Floats sums[kRows][kVectors];
    SARDONYX_EACH_SUM sums[r][v] = product(r, v);
    finish_as<true>(strip, tile, sums);
    tile.offset += kRows * output.stride;
    return;
  }
  for (int r = 0; r < count; ++r, tile.offset += output.stride) {
    Floats sums[1][kVectors] = {{product(r, 0), product(r, 1)}};
    finish_as<true>(strip, tile, sums);
  }
}

HWY_NOINLINE void multiply_scaled(const ScaledStrip& strip) {
  const int64_t tiles = ceil_div(strip.rows, kRows);
  // Between them, the tiles of a panel fetch the next.
  const int64_t step = std::min<int64_t>(kCacheLine, ceil_div(4 * kCacheLine, tiles));
  for (int64_t column = 0; column < strip.columns; column += kPanelWidth) {
    const float* panel = strip.b + column / kPanelWidth * strip.panel_stride;
    const void* next = column + kPanelWidth < strip.columns ? panel + strip.panel_stride : strip.next_b;
    Cursor tile{nullptr, column, column, panel, static_cast<const char*>(next), step};
    for (int64_t index = 0; index < tiles; ++index) multiply_tile(strip, tile, index);
    activate_columns(strip, column, column + kPanelWidth);
  }
}

/// For a vector of a panel's columns. False if the identity would cost one of them its accuracy.
bool choose_column_scales(const float* weights, int64_t depth, const DepthScaling& scaling, float* scales) {
  Floats squares = hn::Zero(kF32);
  Floats unscaled_squares = squares;
  Floats sizes = squares;
  Floats logarithms = squares;
  Floats bits = squares;
  Floats least = splat(1);
  for (int64_t k = 0; k < depth; ++k) {
    const Floats weight = load(weights + k * kPanelWidth);
    const Floats size = hn::Abs(hn::Mul(weight, splat(scaling.inverses[k])));
    squares = hn::MulAdd(size, size, squares);
    unscaled_squares = hn::MulAdd(weight, weight, unscaled_squares);
    sizes = hn::Add(sizes, size);
    // As an integer, a float's bits are nearly linear in its logarithm.
    logarithms = hn::Add(logarithms, hn::ConvertTo(kF32, hn::BitCast(kWords, size)));
    bits = hn::Or(bits, size);
    least = hn::Min(least, size);
  }
  const auto mean = [depth](Floats sums) HWY_ATTR { return hn::Div(sums, splat(static_cast<float>(depth))); };
  const auto is_within = [](Floats a, float times, Floats b)
                             HWY_ATTR { return hn::AllTrue(kF32, hn::Lt(a, hn::Mul(splat(times), b))); };
  const Floats size = hn::Sqrt(mean(squares));
  const Floats geometric_mean = hn::BitCast(kF32, hn::ConvertTo(kWords, mean(logarithms)));
  const bool has_no_zero = hn::AllTrue(kF32, hn::Gt(least, splat(kLeastSize * kLeastSize * kLeastSize)));
  // The plain mean notices a few large elements, and the geometric one many faint ones.
  const bool is_even = is_within(size, 4, mean(sizes)) && is_within(size, 16, geometric_mean);
  // Scales that follow other columns would make both the rows and this column larger, and so the error.
  const bool suits_scaling =
      is_within(hn::Mul(size, splat(scaling.gain)), 8, hn::Sqrt(mean(unscaled_squares)));
  const bool has_all_digits =
      hn::AllFalse(kWords, hn::Eq(hn::And(hn::BitCast(kWords, bits), word(0xFF)), word(0)));
  store(size, scales);
  if (!has_no_zero || !is_even || !suits_scaling || !has_all_digits ||
      !std::all_of(scales, scales + kLanes, is_ordinary))
    return false;
  std::transform(scales, scales + kLanes, scales, power_of_two_near);
  return true;
}

}  // namespace

void multiply_strip(Matrix<float> a, const PairedMatrix& b, const Strip& strip, Workspace& workspace) {
  const ScratchScope scope(workspace);
  const int64_t start = part_start(b.depth, strip.depth_part);
  const int64_t length = part_start(b.depth, strip.depth_part + 1) - start;
  const float* panels = b.data + strip.first_column / kPanelWidth * b.panel_stride + start * kPanelWidth;
  const float* depth_scales = b.depth_scales + start;
  auto* tiles = workspace.scratch<TileRows>(ceil_div(strip.rows, kRows));
  auto* values = workspace.scratch<float>(round_up(strip.rows, kRows) * length);
  const auto place = [&](int64_t i) { return values + i / kRows * kRows * length + i % kRows * kUnit; };
  const auto row_at = [&](int64_t r) { return a.data + (strip.first_row + r) * a.row_stride + start; };

  for (int64_t first = 0, count = 0; first < strip.rows; first += count + 1) {
    for (count = 0; first + count < strip.rows; ++count) {
      const RowSize size = measure(row_at(first + count), depth_scales, length);
      if (!size.is_zero && !is_ordinary(size.root_mean_square)) break;
      const float scale = size.is_zero ? 0 : power_of_two_near(size.root_mean_square);
      const float factor = size.is_zero ? 0 : 1 / scale;
      scale_row(row_at(first + count), depth_scales, length, factor, place(count), kRows * kUnit);
      tiles[count / kRows].scales[count % kRows] = scale;
      tiles[count / kRows].pair_sums[count % kRows] = size.pair_sum * factor * factor;
    }
    // What a last tile lacks must not be denormal, which is slow.
    for (int64_t i = count; i % kRows != 0; ++i)
      scale_row(depth_scales, depth_scales, length, 0, place(i), kRows * kUnit);
    if (count > 0) {
      multiply_scaled({{.row_starts = nullptr,
                        .rows = count,
                        .segment_offsets = nullptr,
                        .segments = 1,
                        .segment_length = length,
                        .b = panels,
                        .panel_stride = b.panel_stride,
                        .columns = strip.columns,
                        .next_b = panels + length * kPanelWidth,
                        .output = strip.output.at(first, 0)},
                       values,
                       tiles,
                       b.column_scales + strip.first_column,
                       b.pair_sums + strip.depth_part * b.columns + strip.first_column});
    }
    if (const int64_t odd = first + count; odd < strip.rows) {
      multiply_plainly({row_at(odd), 0}, b, {0, 1, strip.first_column, strip.columns}, start, length,
                       strip.output.at(odd, 0), workspace);
    }
  }
}

void multiply_plainly(Matrix<float> a, const PairedMatrix& b, const Extent& extent, int64_t first_depth,
                      int64_t depth, const FloatOutput& output, Workspace& workspace) {
  const ScratchScope scope(workspace);
  auto* scales = workspace.scratch<float>(extent.rows);
  auto* values = workspace.scratch<float>(extent.rows * depth);
  auto* sums = workspace.scratch<float>(extent.rows * extent.columns);
  for (int64_t r = 0; r < extent.rows; ++r) {
    const float* row = a.data + r * a.row_stride;
    const float size = measure(row, b.depth_scales + first_depth, depth).root_mean_square;
    // Neither the scaled weights' sums nor their terms may leave a range that the true ones keep to.
    scales[r] = is_ordinary(size) ? 1 : size < 1 ? kLeastSize : kMostSize;
    scale_row(row, b.depth_scales + first_depth, depth, 1 / scales[r], values + r * depth, kUnit);
  }
  gemm(extent.rows, values, depth,
       b.column_range(extent.first_column, extent.columns).depth_range(first_depth, depth), sums,
       extent.columns, {}, workspace);
  const F32Strip strip{nullptr, extent.rows, nullptr, 1, depth, nullptr, 0, extent.columns, nullptr, output};
  for (int64_t r = 0; r < extent.rows; ++r) {
    for (int64_t j = 0; j < extent.columns; j += kLanes, sums += kLanes) {
      const Floats scale = hn::Mul(splat(scales[r]), load(b.column_scales + extent.first_column + j));
      Floats product[1][1] = {{hn::Mul(load(sums), scale)}};
      finish_as<true>(strip, {nullptr, j, r * output.stride + j, nullptr, nullptr, 0}, product);
    }
  }
  activate_columns(strip, 0, extent.columns);
}

bool scale_panel(float* panel, int64_t depth, const DepthScaling& scaling, float* column_scales,
                 float* pair_sums, int64_t columns) {
  for (int64_t first = 0; first < kPanelWidth; first += kLanes) {
    const auto at = [&](int64_t k) { return panel + k * kPanelWidth + first; };
    if (!choose_column_scales(at(0), depth, scaling, column_scales + first)) return false;
    const Floats factor = hn::Div(splat(1), load(column_scales + first));
    for (int64_t part = 0, k = 0; part < part_count(depth); ++part) {
      Floats pairs = hn::Zero(kF32);
      for (const int64_t end = part_start(depth, part + 1); k < end; k += kUnit) {
        Floats unit[kUnit];
        HWY_UNROLL(8)
        for (int i = 0; i < kUnit; ++i) {
          unit[i] = hn::Mul(hn::Mul(load(at(k + i)), splat(scaling.inverses[k + i])), factor);
          store(unit[i], at(k + i));
        }
        pairs = hn::Add(pairs, hn::MulSub(unit[0], unit[1], hn::Mul(unit[4], unit[5])));
      }
      store(pairs, pair_sums + part * columns + first);
    }
  }
  return true;
}

}  // namespace sardonyx::kernels::paired
HWY_AFTER_NAMESPACE();
#endif
