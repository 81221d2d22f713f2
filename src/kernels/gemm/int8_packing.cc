// Lays out 8-bit weights as kernels/gemm/int8_gemm.h describes.

#include "kernels/gemm/int8_gemm.h"
// After its interface, by which a reduced build finds this file:
#include "base/stop_checks.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_packing.cc"
#include "kernels/foreach_isa.h"
// Then, once for each instruction set:
#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = 2 * kLanes;
// 255 times this is the most that 16 bits hold.
constexpr int kBudget = 128;
// Two neighbours of up to 255 each take this many budgets.
constexpr int64_t kMostExtras = 4;

bool has_dot_instruction() { return int8_tile().packing == Packing::kQuads; }

/// Puts each column's codes into words of four. Padding gets the zero point, and so counts for nothing.
void gather_quads(const ByteWeights& weights, int64_t first, int64_t steps, int32_t* quads) {
  const int64_t columns = std::min(kPanelColumns, weights.columns - first);
  const int64_t down = weights.codes.row_stride;
  const int64_t across = weights.codes.column_stride;
  const uint8_t* codes = weights.codes.data + first * across;
  if (columns < kPanelColumns) std::memset(quads, 0, steps * kPanelColumns * sizeof(int32_t));
  for (int64_t step = 0; step < steps; ++step, quads += kPanelColumns) {
    const int64_t k = 4 * step;
    if (k + 4 <= weights.depth && across == 1) {
      for (int64_t j = 0; j < columns; j += kLanes) {
        Words quad = hn::Zero(kWords);
        for (int64_t i = 3; i >= 0; --i) {
          quad = hn::Or(hn::ShiftLeft<8>(quad), load_codes(codes + (k + i) * down + j, columns - j));
        }
        hn::StoreU(quad, kWords, quads + j);
      }
    } else if (k + 4 <= weights.depth && down == 1) {
      for (int64_t j = 0; j < columns; ++j) std::memcpy(quads + j, codes + j * across + k, 4);
    } else {
      auto* bytes = reinterpret_cast<uint8_t*>(quads);
      for (int64_t j = 0; j < columns; ++j) {
        const uint8_t padding = weights.zero_points.value_or(first + j, 0);
        for (int64_t i = k; i < k + 4; ++i)
          *bytes++ = i < weights.depth ? codes[i * down + j * across] : padding;
      }
    }
  }
}

/// What the weights of one 16-bit sum may still add up to.
struct Budget {
  Words above;
  Words below;
};

/// The four weights in each lane of one vector, as far as no step holds them yet.
struct Quad {
  Words weights[4];

  /// Takes out as much as the budgets of the first and the last two allow, as bytes.
  HWY_INLINE Words take(Budget (&budgets)[2]) {
    const Words zero = hn::Zero(kWords);
    Words bytes = zero;
    HWY_UNROLL(4)
    for (int i = 3; i >= 0; --i) {
      Budget& budget = budgets[i / 2];
      const Words byte = hn::Min(hn::Max(weights[i], hn::Set(kWords, -128)), hn::Set(kWords, 127));
      const Words part = hn::Min(hn::Max(byte, budget.below), budget.above);
      budget.above = hn::Sub(budget.above, hn::Max(part, zero));
      budget.below = hn::Sub(budget.below, hn::Min(part, zero));
      weights[i] = hn::Sub(weights[i], part);
      bytes = hn::Or(hn::ShiftLeft<8>(bytes), hn::And(part, hn::Set(kWords, 0xFF)));
    }
    return bytes;
  }

  HWY_INLINE bool is_empty() const {
    const Words any = hn::Or(hn::Or(weights[0], weights[1]), hn::Or(weights[2], weights[3]));
    return hn::AllTrue(kWords, hn::Eq(any, hn::Zero(kWords)));
  }
};

/// One panel while it is being packed.
struct Draft {
  int64_t steps;
  int32_t* quads;
  int32_t* words;
  int32_t* extra_offsets;
  int32_t zero_points[kPanelColumns] = {};
  int32_t extra_counts[2] = {};
};

/// Fills the draft's steps. Gives up on `paired` once its extra steps would cost more than pairing saves.
bool split_into_steps(Draft& draft, bool is_signed, bool paired, int32_t* column_sums) {
  const int budget = has_dot_instruction() ? 2 * kBudget : kBudget;
  const Budget whole{hn::Set(kWords, budget), hn::Set(kWords, -budget)};
  const Words signs = hn::Set(kWords, is_signed ? static_cast<int32_t>(0x80808080) : 0);
  int32_t* extras = draft.words + draft.steps * kPanelColumns;
  int32_t count = 0;
  for (int64_t vector = 0; vector < 2; ++vector) {
    const int32_t earlier = count;
    const Words zero_point = hn::LoadU(kWords, draft.zero_points + vector * kLanes);
    Words sum = hn::Zero(kWords);
    Budget shared[2] = {whole, whole};
    for (int64_t step = 0; step < draft.steps; ++step) {
      const int64_t at = step * kPanelColumns + vector * kLanes;
      Words codes = hn::Xor(hn::LoadU(kWords, draft.quads + at), signs);
      Quad quad{};
      HWY_UNROLL(4)
      for (Words& weight : quad.weights) {
        weight = hn::Sub(hn::And(codes, hn::Set(kWords, 0xFF)), zero_point);
        sum = hn::Add(sum, weight);
        codes = hn::ShiftRight<8>(codes);
      }
      if (!paired || step % 2 == 0) shared[0] = shared[1] = whole;
      hn::StoreU(quad.take(shared), kWords, draft.words + at);
      while (!quad.is_empty()) {
        Budget own[2] = {whole, whole};
        hn::StoreU(quad.take(own), kWords, extras + count * kLanes);
        draft.extra_offsets[count++] = static_cast<int32_t>(4 * step);
      }
      if (paired && 4 * int64_t{count} > draft.steps) return false;
    }
    draft.extra_counts[vector] = count - earlier;
    hn::StoreU(sum, kWords, column_sums + vector * kLanes);
  }
  return true;
}

}  // namespace

PackedBytes pack_bytes(const ByteWeights& weights, Allocator allocate, Workspace& workspace) {
  require(weights.depth < int64_t{1} << 28, "an integer product cannot have a depth of {}", weights.depth);
  const int64_t panel_count = ceil_div(weights.columns, kPanelColumns);
  auto* panels = static_cast<BytePanel*>(allocate(checked_multiply(panel_count, sizeof(BytePanel))));
  auto* column_sums =
      static_cast<int32_t*>(allocate(checked_multiply(panel_count, kPanelColumns * sizeof(int32_t))));
  const int64_t steps = round_up(weights.depth, 8) / 4;
  Draft draft{steps, workspace.scratch<int32_t>(steps * kPanelColumns),
              workspace.scratch<int32_t>((1 + kMostExtras) * steps * kPanelColumns),
              workspace.scratch<int32_t>(2 * kMostExtras * steps)};
  StopChecks checks(workspace);
  for (int64_t first = 0; first < weights.columns; first += kPanelColumns) {
    checks.count(8 * weights.depth * kPanelColumns);
    for (int64_t j = 0; j < kPanelColumns; ++j) {
      const uint8_t code = first + j < weights.columns ? weights.zero_points.value_or(first + j, 0) : 0;
      draft.zero_points[j] = code ^ (weights.is_signed ? 0x80 : 0);
    }
    gather_quads(weights, first, steps, draft.quads);
    const bool paired =
        !has_dot_instruction() && split_into_steps(draft, weights.is_signed, true, column_sums + first);
    if (!paired) split_into_steps(draft, weights.is_signed, false, column_sums + first);

    const int64_t extras = int64_t{draft.extra_counts[0]} + draft.extra_counts[1];
    const int64_t word_count = steps * kPanelColumns + extras * kLanes;
    auto* words = static_cast<int32_t*>(allocate((word_count + extras) * int64_t{sizeof(int32_t)}));
    std::copy_n(draft.words, word_count, words);
    std::copy_n(draft.extra_offsets, extras, words + word_count);
    panels[first / kPanelColumns] = {
        words, words + word_count, {draft.extra_counts[0], draft.extra_counts[1]}, paired};
  }
  return {panels, nullptr, column_sums, weights.depth, weights.columns};
}

PackedBytes pack_depthwise_bytes(const ByteWeights& weights, Allocator allocate) {
  const int64_t stride = round_up(weights.columns, kLanes);
  const int64_t count = checked_multiply(weights.depth + 1, stride);
  auto* taps = static_cast<int32_t*>(allocate(checked_multiply(count, sizeof(int32_t))));
  std::fill_n(taps, count, 0);
  int32_t* column_sums = taps + weights.depth * stride;
  const CodeType type{8, weights.is_signed};
  for (int64_t j = 0; j < weights.columns; ++j) {
    const int zero_point = type.decode(weights.zero_points.value_or(j, 0));
    int64_t sum = 0;
    for (int64_t k = 0; k < weights.depth; ++k) {
      const uint8_t code = weights.codes.data[k * weights.codes.row_stride + j * weights.codes.column_stride];
      sum += taps[k * stride + j] = type.decode(code) - zero_point;
    }
    column_sums[j] = static_cast<int32_t>(sum);
  }
  return {nullptr, taps, column_sums, weights.depth, weights.columns};
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

PackedBytes pack_bytes(const ByteWeights& weights, Allocator allocate, Workspace& workspace) {
  return SARDONYX_DISPATCH(pack_bytes)(weights, allocate, workspace);
}

PackedBytes pack_depthwise_bytes(const ByteWeights& weights, Allocator allocate) {
  return SARDONYX_DISPATCH(pack_depthwise_bytes)(weights, allocate);
}

}  // namespace sardonyx::kernels
#endif
