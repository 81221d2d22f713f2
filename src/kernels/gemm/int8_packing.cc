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
#include "kernels/gemm/tile_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = kBytePanelColumns;
// 255 times this is the most that 16 bits hold.
constexpr int kBudget = 128;
// Two neighbours of up to 255 each take this many budgets.
constexpr int64_t kMostRounds = 4;
constexpr int64_t kRoundWords = 2 * kLanes;
// Elsewhere, products of 16 bits are slower than any excess.
constexpr bool kHasWideInstruction = (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_WASM;

/// Puts each column's codes into words of four. Padding gets the zero point, and so counts for nothing.
void gather_quads(const ByteWeights& weights, int64_t first, int64_t steps, int32_t* quads) {
  const int64_t columns = std::min(kPanelColumns, weights.columns - first);
  const int64_t down = weights.codes.row_stride;
  const int64_t across = weights.codes.column_stride;
  const uint8_t* codes = weights.codes.data + first * across;
  if (columns < kPanelColumns) std::memset(quads, 0, steps * kPanelColumns * sizeof(int32_t));
  for (int64_t step = 0; step < steps; ++step, quads += kPanelColumns) {
    const int64_t k = 4 * step;
    if (k + 4 <= weights.depth && across == 1 && columns == kPanelColumns && kLanes > 1) {
      constexpr hn::CappedTag<uint8_t, kPanelColumns> kRow;
      const auto row = [&](int64_t i) SARDONYX_INLINE_LAMBDA {
        // For a later panel: the processor does not foresee such long strides.
        __builtin_prefetch(codes + (k + i) * down + kCacheLine, 0, 2);
        return hn::LoadU(kRow, codes + (k + i) * down);
      };
      hn::StoreInterleaved4(row(0), row(1), row(2), row(3), kRow, reinterpret_cast<uint8_t*>(quads));
    } else if (k + 4 <= weights.depth && across == 1) {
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
  int32_t* tail;
  int32_t zero_points[kPanelColumns] = {};
  int32_t rounds[2] = {};
  BytePanel::Kind kind = BytePanel::kSingle;
  bool is_off_center = false;
};

/// The excess of one vector of columns, each of which fills its own lane of the rounds.
class ExcessList {
 public:
  explicit ExcessList(int32_t* words) : words_(words) {}

  int32_t rounds() const { return rounds_; }

  HWY_INLINE void add(Words quads, int64_t step) {
    int32_t lanes[kLanes];
    hn::StoreU(quads, kWords, lanes);
    std::fill_n(words_ + rounds_ * kRoundWords, kRoundWords, 0);
    for (int64_t j = 0; j < kLanes; ++j) {
      // A lane of zeros is written too, which spares a branch; the next one takes its place.
      int32_t* entry = words_ + counts_[j] * kRoundWords + j;
      entry[0] = lanes[j];
      entry[kLanes] = static_cast<int32_t>(step * kLanes);
      counts_[j] += lanes[j] != 0 ? 1 : 0;
      rounds_ = std::max(rounds_, counts_[j]);
    }
  }

 private:
  int32_t* words_;
  int32_t counts_[kLanes] = {};
  int32_t rounds_ = 0;
};

Words signs_of(bool is_signed) { return hn::Set(kWords, is_signed ? static_cast<int32_t>(0x80808080) : 0); }

/// Fills the draft's steps and its excess, unless a vector takes more than `most_rounds`.
bool split_into_steps(Draft& draft, bool is_signed, BytePanel::Kind kind, float most_rounds,
                      int32_t* column_sums) {
  const Budget whole{hn::Set(kWords, kBudget), hn::Set(kWords, -kBudget)};
  const Words signs = signs_of(is_signed);
  draft.kind = kind;
  for (int64_t vector = 0; vector < 2; ++vector) {
    const Words zero_point = hn::LoadU(kWords, draft.zero_points + vector * kLanes);
    ExcessList excess(draft.tail + vector * draft.rounds[0] * kRoundWords);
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
      if (kind == BytePanel::kSingle || step % 2 == 0) shared[0] = shared[1] = whole;
      hn::StoreU(quad.take(shared), kWords, draft.words + at);
      while (!quad.is_empty()) {
        Budget own[2] = {whole, whole};
        excess.add(quad.take(own), step);
        // The steps so far tell how the rest will go, give or take a few rounds.
        const float share = static_cast<float>(step + 1) / static_cast<float>(draft.steps);
        if (static_cast<float>(excess.rounds()) > std::min(most_rounds, most_rounds * share + 8))
          return false;
      }
    }
    draft.rounds[vector] = excess.rounds();
    hn::StoreU(sum, kWords, column_sums + vector * kLanes);
  }
  return true;
}

/// Fills the draft's steps with its codes, and its tail with their zero points, both signed if `as_signed`.
void keep_codes(Draft& draft, bool is_signed, bool as_signed, int32_t* column_sums) {
  const Words signs = signs_of(is_signed);
  const Words kept_signs = signs_of(as_signed);
  for (int64_t vector = 0; vector < 2; ++vector) {
    const Words zero_point = hn::LoadU(kWords, draft.zero_points + vector * kLanes);
    Words sum = hn::Mul(zero_point, hn::Set(kWords, static_cast<int32_t>(-4 * draft.steps)));
    for (int64_t at = vector * kLanes; at < draft.steps * kPanelColumns; at += kPanelColumns) {
      const Words codes = hn::Xor(hn::LoadU(kWords, draft.quads + at), signs);
      hn::StoreU(hn::Xor(codes, kept_signs), kWords, draft.words + at);
      sum = hn::Add(sum, sum_bytes(codes));
    }
    hn::StoreU(sum, kWords, column_sums + vector * kLanes);
    hn::StoreU(hn::Sub(zero_point, word(as_signed ? 128 : 0)), kWords, draft.tail + vector * kLanes);
    draft.rounds[vector] = 0;
  }
}

/// Puts each column's quads of two steps side by side.
[[maybe_unused]] void make_octets(Draft& draft) {
  for (int32_t* words = draft.words; words != draft.words + draft.steps * kPanelColumns;
       words += 2 * kPanelColumns) {
    const auto line = [&](int64_t i) SARDONYX_INLINE_LAMBDA { return hn::LoadU(kWords, words + i * kLanes); };
    const Words early[] = {line(0), line(1)};
    const Words late[] = {line(2), line(3)};
    hn::StoreInterleaved2(early[0], late[0], kWords, words);
    hn::StoreInterleaved2(early[1], late[1], kWords, words + kPanelColumns);
  }
}

/// A round costs about as much as a single step, and having any as much as two more. Pairing saves a sixth of
/// the steps' time, and widening adds a third.
[[maybe_unused]] void draft_bounded(const ByteWeights& weights, Draft& draft, int32_t* column_sums) {
  using Use = ByteWeights::Use;
  const auto splits = [&](BytePanel::Kind kind, float most_rounds) {
    return split_into_steps(draft, weights.is_signed, kind, most_rounds, column_sums);
  };
  const auto steps = static_cast<float>(draft.steps);
  const bool has_many_rows = weights.use == Use::kManyRows;
  const bool is_worth_splitting = weights.use != Use::kOneProduct;
#ifdef __wasm_relaxed_simd__
  const bool is_worth_pairing = is_worth_splitting && !may_use(kWasmVnni);
#else
  const bool is_worth_pairing = is_worth_splitting;
#endif
  if (is_worth_pairing && splits(BytePanel::kPaired, has_many_rows ? 0.12F * steps - 1 : steps / 24)) return;
  if (!kHasWideInstruction) {
    splits(BytePanel::kSingle, (kMostRounds + 1) * steps);
  } else if (!is_worth_splitting || !splits(BytePanel::kSingle, (has_many_rows ? 0.3F : 0.22F) * steps + 1)) {
    draft.kind = BytePanel::kWide;
    keep_codes(draft, weights.is_signed, false, column_sums);
  }
}

/// Whether two neighbours are -128 as signed bytes. Only then may WebAssembly's signed dot product overflow.
[[maybe_unused]] bool has_lowest_pair(const Draft& draft, bool is_signed) {
  const uint32_t lowest = is_signed ? 0x8080 : 0;
  return std::count_if(draft.quads, draft.quads + draft.steps * kPanelColumns,
                       [=](uint32_t quad) { return (quad & 0xFFFF) == lowest || quad >> 16 == lowest; }) > 0;
}

void draft_panel(const ByteWeights& weights, int64_t first, Draft& draft, int32_t* column_sums) {
  const int64_t columns = std::min(kPanelColumns, weights.columns - first);
  for (int64_t j = 0; j < kPanelColumns; ++j) {
    const uint8_t code = j < columns ? weights.zero_points.value_or(first + j, 0) : 0;
    draft.zero_points[j] = code ^ (weights.is_signed ? 0x80 : 0);
  }
  gather_quads(weights, first, draft.steps, draft.quads);
  const Packing packing = int8_tile().packing;
  if constexpr (has_tile_for(kBoundedQuads)) {
    if (packing == kBoundedQuads) return draft_bounded(weights, draft, column_sums);
  }
  if constexpr (has_tile_for(kWideQuads)) {
    draft.kind = BytePanel::kWide;
    if (packing == kWideQuads || has_lowest_pair(draft, weights.is_signed))
      return keep_codes(draft, weights.is_signed, false, column_sums);
  }
  draft.kind = BytePanel::kWhole;
  keep_codes(draft, weights.is_signed, packing != kUnsignedQuads, column_sums);
  draft.is_off_center =
      std::any_of(draft.tail, draft.tail + columns, [](int32_t zero_point) { return zero_point != 0; });
  if constexpr (has_tile_for(kOctets)) {
    if (packing == kOctets) make_octets(draft);
  }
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
  const int64_t rounds = int64_t{draft.rounds[0]} + draft.rounds[1];
  const int64_t word_count = draft.steps * kPanelColumns;
  const bool has_codes = draft.kind == BytePanel::kWide || draft.kind == BytePanel::kWhole;
  const int64_t tail_count = has_codes ? kPanelColumns : rounds * kRoundWords;
  const int64_t words = packed.add<int32_t>(word_count + tail_count);
  std::copy_n(draft.tail, tail_count, std::copy_n(draft.words, word_count, packed.at<int32_t>(words)));
  packed.at<Header>(0)->with_excess += rounds > 0 ? 1 : 0;
  packed.at<Header>(0)->wide += draft.kind == BytePanel::kWide ? 1 : 0;
  packed.at<Header>(0)->off_center += draft.is_off_center ? 1 : 0;
  return {
      draft.kind, words, words + word_count * int64_t{sizeof(int32_t)}, {draft.rounds[0], draft.rounds[1]}};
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
    drafts[i] = {steps, workspace.scratch<int32_t>(panel_words), workspace.scratch<int32_t>(panel_words),
                 workspace.scratch<int32_t>((2 * kMostRounds * steps + 1) * kRoundWords)};
  }
  // Half as much again covers the excess of trained weights.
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
