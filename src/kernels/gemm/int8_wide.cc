#include "kernels/gemm/int8_wide.h"

#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_wide.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 5;

#if !HWY_ARCH_WASM
HWY_INLINE Words even_bytes(Words quads) { return hn::And(quads, hn::Set(kWords, 0x00FF00FF)); }

HWY_INLINE Words odd_bytes(Words quads) {
#ifdef SARDONYX_X86
  return Words{SARDONYX_X86(srli_epi16)(quads.raw, 8)};
#else
  return even_bytes(hn::ShiftRight<8>(quads));
#endif
}
#endif

/// Multiplies the two bytes that each lane holds in 16 bits each, and adds the products.
HWY_INLINE Words multiply_pairs(Words a, Words b) {
#if defined(SARDONYX_X86) || HWY_ARCH_WASM
  return multiply_short(a, b);
#else
  const Words low = hn::Set(kWords, 0xFF);
  return hn::Add(hn::Mul(hn::And(a, low), hn::And(b, low)),
                 hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
}

/// In words. Either half has room for a whole last vector, and the row's sum is the very last word.
int64_t row_size(int64_t steps) { return 2 * (steps + kLanes); }

template <int kRows>
void multiply_tile(const int32_t* rows, int64_t steps, const BytePanel& panel, int32_t* out) {
  const int64_t stride = row_size(steps);
  Words sums[kRows][2];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    const Words minus_total = hn::Set(kWords, -rows[(r + 1) * stride - 1]);
    sums[r][0] = hn::Mul(minus_total, hn::Load(kWords, panel.tail));
    sums[r][1] = hn::Mul(minus_total, hn::Load(kWords, panel.tail + kLanes));
  }
  const auto add = [&](const int32_t* pairs, Words left, Words right) SARDONYX_INLINE_LAMBDA {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      const Words pair = broadcast_quad(pairs + r * stride);
      sums[r][0] = accumulate(sums[r][0], multiply_pairs(pair, left));
      sums[r][1] = accumulate(sums[r][1], multiply_pairs(pair, right));
    }
  };
  const int32_t* words = panel.words;
  for (const int32_t* end = rows + steps; rows != end; ++rows, words += kBytePanelColumns) {
    add(rows, even_bytes(hn::Load(kWords, words)), even_bytes(hn::Load(kWords, words + kLanes)));
    add(rows + stride / 2, odd_bytes(hn::Load(kWords, words)), odd_bytes(hn::Load(kWords, words + kLanes)));
  }
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    hn::Store(sums[r][0], kWords, out + r * Int8Strip::kSide);
    hn::Store(sums[r][1], kWords, out + r * Int8Strip::kSide + kLanes);
  }
}

}  // namespace

const int32_t* widen_block(const BlockRows& block, Workspace& workspace) {
  const int64_t stride = row_size(block.steps());
  auto* widened = workspace.scratch<int32_t>(block.count * stride);
  for (int64_t r = 0; r < block.count; ++r) {
    int32_t* to = widened + r * stride;
    Words total = hn::Zero(kWords);
    for (const int64_t piece : block.pieces) {
      for_each_vector(block.piece_length / 4, [&](int64_t step, int64_t lanes) SARDONYX_INLINE_LAMBDA {
        const Words quads = load_quads(block.starts[r] + piece + 4 * step, lanes);
        hn::StoreU(even_bytes(quads), kWords, to + step);
        hn::StoreU(odd_bytes(quads), kWords, to + stride / 2 + step);
        total = hn::Add(total, sum_bytes(quads));
      });
      to += block.piece_length / 4;
    }
    widened[(r + 1) * stride - 1] = hn::GetLane(hn::SumOfLanes(kWords, total));
  }
  return widened;
}

void multiply_wide_panels(const Int8Strip& strip, const int32_t* widened) {
  static constexpr decltype(&multiply_tile<1>) kByRows[kTileRows] = {
      multiply_tile<1>, multiply_tile<2>, multiply_tile<3>, multiply_tile<4>, multiply_tile<5>};
  const int64_t steps = std::ssize(strip.pieces) * strip.piece_length / 4;
  for (int64_t j = 0; j < strip.columns; j += kBytePanelColumns) {
    const BytePanel panel = strip.b.panel((strip.first_column + j) / kBytePanelColumns);
    for (int64_t row = 0; panel.kind == BytePanel::kWide && row < strip.rows; row += kTileRows) {
      kByRows[std::min<int64_t>(kTileRows, strip.rows - row) - 1](
          widened + row * row_size(steps), steps, panel, strip.sums + row * Int8Strip::kSide + j);
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const int32_t* widen_rows(const BlockRows& rows, Workspace& workspace) {
  return SARDONYX_DISPATCH(widen_block)(rows, workspace);
}

void multiply_wide(const Int8Strip& strip, const int32_t* widened) {
  SARDONYX_DISPATCH(multiply_wide_panels)(strip, widened);
}

}  // namespace sardonyx::kernels
#endif
