// Lays out 8-bit weights as kernels/gemm/int8_gemm.h describes.

#include "kernels/gemm/int8_gemm.h"
// After its interface, by which a reduced build finds this file:
#include "base/stop_checks.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_packing.cc"
#include "kernels/simd/foreach_isa.h"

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
  bool paired = false;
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

void draft_panel(const ByteWeights& weights, int64_t first, Draft& draft, int32_t* column_sums) {
  for (int64_t j = 0; j < kPanelColumns; ++j) {
    const uint8_t code = first + j < weights.columns ? weights.zero_points.value_or(first + j, 0) : 0;
    draft.zero_points[j] = code ^ (weights.is_signed ? 0x80 : 0);
  }
  gather_quads(weights, first, draft.steps, draft.quads);
  draft.paired = !has_dot_instruction() && split_into_steps(draft, weights.is_signed, true, column_sums);
  if (!draft.paired) split_into_steps(draft, weights.is_signed, false, column_sums);
}

/// Packed weights as they are written in scratch memory: sections that each start on a cache line.
class Sections {
 public:
  Sections(int64_t expected_bytes, Workspace& workspace)
      : workspace_(workspace), capacity_(expected_bytes), start_(workspace.scratch<std::byte>(capacity_)) {}

  /// Returns the section's offset. The earlier ones may move.
  template <class T>
  int64_t add(int64_t count) {
    const int64_t bytes = checked_multiply(count, sizeof(T));
    const int64_t end = size_ + round_up(bytes, int64_t{kCacheLine});
    if (end > capacity_) {
      capacity_ = std::max(end, 2 * capacity_);
      start_ = static_cast<std::byte*>(std::memcpy(workspace_.scratch<std::byte>(capacity_), start_, size_));
    }
    // Equal weights must give equal bytes.
    std::fill(start_ + size_ + bytes, start_ + end, std::byte{0});
    return std::exchange(size_, end);
  }
  template <class T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(start_ + offset);
  }
  std::span<const std::byte> bytes() const { return {start_, static_cast<size_t>(size_)}; }

 private:
  Workspace& workspace_;
  int64_t capacity_;
  std::byte* start_;
  int64_t size_ = 0;
};

using Header = PackedBytes::Header;
using PanelHeader = PackedBytes::PanelHeader;

PanelHeader add_panel(const Draft& draft, Sections& packed) {
  const int64_t extras = int64_t{draft.extra_counts[0]} + draft.extra_counts[1];
  const int64_t word_count = draft.steps * kPanelColumns + extras * kLanes;
  const int64_t words = packed.add<int32_t>(word_count + extras);
  const int64_t extra_offsets = words + word_count * int64_t{sizeof(int32_t)};
  std::copy_n(draft.words, word_count, packed.at<int32_t>(words));
  std::copy_n(draft.extra_offsets, extras, packed.at<int32_t>(extra_offsets));
  return {words, extra_offsets, {draft.extra_counts[0], draft.extra_counts[1]}, draft.paired ? 1 : 0};
}

}  // namespace

std::span<const std::byte> pack_bytes(const ByteWeights& weights, Workspace& workspace) {
  require(weights.depth < int64_t{1} << 28, "an integer product cannot have a depth of {}", weights.depth);
  const int64_t panel_count = ceil_div(weights.columns, kPanelColumns);
  const int64_t steps = round_up(weights.depth, 8) / 4;
  const int64_t panel_words = steps * kPanelColumns;
  // A panel's place depends on the sizes of those before it, so the threads draft a batch, and one adds it.
  const int64_t batch = std::min<int64_t>(panel_count, 4 * (workspace.threads() - 1) + 1);
  auto* drafts = workspace.scratch<Draft>(batch);
  for (int64_t i = 0; i < batch; ++i) {
    drafts[i] = {steps, workspace.scratch<int32_t>(panel_words),
                 workspace.scratch<int32_t>((1 + kMostExtras) * panel_words),
                 workspace.scratch<int32_t>(2 * kMostExtras * steps)};
  }
  // Half as much again covers the extra steps of trained weights.
  Sections packed(checked_multiply(panel_count + 1, 6 * panel_words + 256), workspace);
  packed.add<Header>(1);
  const Header header{weights.depth, weights.columns, packed.add<int32_t>(panel_count * kPanelColumns),
                      packed.add<PanelHeader>(panel_count)};
  *packed.at<Header>(0) = header;
  StopChecks checks(workspace);
  for (int64_t first = 0; first < panel_count; first += batch) {
    const int64_t count = std::min(batch, panel_count - first);
    checks.count(32 * panel_words * count);
    workspace.parallel_ranges(count, 8 * panel_words, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = (first + i) * kPanelColumns;
        draft_panel(weights, column, drafts[i], packed.at<int32_t>(header.column_sums) + column);
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      const PanelHeader panel = add_panel(drafts[i], packed);
      packed.at<PanelHeader>(header.body)[first + i] = panel;
    }
  }
  return packed.bytes();
}

std::span<const std::byte> pack_depthwise_bytes(const ByteWeights& weights, Workspace& workspace) {
  const int64_t stride = round_up(weights.columns, kLanes);
  const int64_t count = checked_multiply(weights.depth + 1, stride);
  Sections packed(kCacheLine, workspace);
  packed.add<Header>(1);
  const int64_t body = packed.add<int32_t>(count);
  *packed.at<Header>(0) = {weights.depth, weights.columns,
                           body + weights.depth * stride * int64_t{sizeof(int32_t)}, body};
  auto* taps = packed.at<int32_t>(body);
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
  return packed.bytes();
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

std::span<const std::byte> pack_bytes(const ByteWeights& weights, Workspace& workspace) {
  return SARDONYX_DISPATCH(pack_bytes)(weights, workspace);
}

std::span<const std::byte> pack_depthwise_bytes(const ByteWeights& weights, Workspace& workspace) {
  return SARDONYX_DISPATCH(pack_depthwise_bytes)(weights, workspace);
}

}  // namespace sardonyx::kernels
#endif
