#include "kernels/gemm/int8_excess.h"

#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_excess.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// Transposes `count` steps of a vector of rows, from byte `first` on.
HWY_INLINE void transpose_steps_at(const uint8_t* const (&rows)[kLanes], int64_t first, int64_t count,
                                   int32_t* to) {
  Floats square[kLanes];
  HWY_UNROLL(16)
  for (int64_t r = 0; r < kLanes; ++r) square[r] = hn::BitCast(kF32, load_quads(rows[r] + first, count));
  transpose_square(square);
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) hn::Store(hn::BitCast(kWords, square[i]), kWords, to + i * kLanes);
  }
}

/// One vector of rows by one vector of columns.
HWY_INLINE void add_rounds(const int32_t* steps, const int32_t* round, int64_t rounds, int64_t rows,
                           int32_t* sums) {
  Words columns[kLanes];
  HWY_UNROLL(16)
  for (Words& column : columns) column = hn::Zero(kWords);
  for (const int32_t* end = round + rounds * 2 * kLanes; round != end; round += 2 * kLanes) {
    HWY_UNROLL(16)
    for (int64_t j = 0; j < kLanes; ++j) {
      columns[j] =
          add_bounded_dot(columns[j], hn::Load(kWords, steps + round[kLanes + j]), broadcast_quad(round + j));
    }
  }
  Floats square[kLanes];
  HWY_UNROLL(16)
  for (int64_t j = 0; j < kLanes; ++j) square[j] = hn::BitCast(kF32, columns[j]);
  transpose_square(square);
  HWY_UNROLL(16)
  for (int64_t r = 0; r < kLanes; ++r) {
    int32_t* row = sums + r * Int8Strip::kSide;
    if (r < rows) hn::Store(hn::Add(hn::Load(kWords, row), hn::BitCast(kWords, square[r])), kWords, row);
  }
}

}  // namespace

const int32_t* transpose_block(const BlockRows& block, Workspace& workspace) {
  const int64_t steps = block.piece_length / 4;
  auto* transposed = workspace.scratch<int32_t>(round_up(block.count, kLanes) * block.steps());
  int32_t* to = transposed;
  for (int64_t first = 0; first < block.count; first += kLanes) {
    const uint8_t* rows[kLanes];
    for (int64_t r = 0; r < kLanes; ++r) rows[r] = block.starts[std::min(first + r, block.count - 1)];
    for (const int64_t piece : block.pieces) {
      if (steps < kLanes) transpose_steps_at(rows, piece, steps, to);
      for (int64_t next = 0; steps >= kLanes && next < steps; next += kLanes) {
        const int64_t step = std::min(next, steps - kLanes);
        transpose_steps_at(rows, piece + 4 * step, kLanes, to + step * kLanes);
      }
      to += steps * kLanes;
    }
  }
  return transposed;
}

void add_strip_excess(const Int8Strip& strip, const int32_t* transposed) {
  const int64_t steps = std::ssize(strip.pieces) * strip.piece_length / 4;
  for (int64_t row = 0; row < strip.rows; row += kLanes, transposed += steps * kLanes) {
    for (int64_t j = 0; j < strip.columns; j += kBytePanelColumns) {
      const BytePanel panel = strip.b.panel((strip.first_column + j) / kBytePanelColumns);
      const int32_t* round = panel.tail;
      for (int64_t v = 0; v < 2; round += 2 * kLanes * panel.rounds[v++]) {
        if (panel.rounds[v] == 0) continue;
        add_rounds(transposed, round, panel.rounds[v], strip.rows - row,
                   strip.sums + row * Int8Strip::kSide + j + v * kLanes);
      }
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const int32_t* transpose_steps(const BlockRows& rows, Workspace& workspace) {
  return SARDONYX_DISPATCH(transpose_block)(rows, workspace);
}

void add_excess(const Int8Strip& strip, const int32_t* transposed) {
  SARDONYX_DISPATCH(add_strip_excess)(strip, transposed);
}

}  // namespace sardonyx::kernels
#endif
