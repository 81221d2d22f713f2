// Into `PackedBlocks`, and back out of them.

#include "kernels/gemm/int4_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_packing.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/int4_layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

template <class Half>
bool holds_exactly(std::span<const float> values) {
  for (int64_t i = 0; i < std::ssize(values); i += kLanes) {
    const Floats given = load_some(values.data() + i, std::ssize(values) - i);
    const Floats kept = hn::PromoteTo(kF32, hn::DemoteTo(hn::Rebind<Half, FloatTag>(), given));
    if (!hn::AllTrue(kF32, hn::Eq(given, kept))) return false;
  }
  return true;
}

template <class Half>
void store_narrow(const float* values, std::byte* line) {
  const hn::Rebind<Half, FloatTag> halves;
  hn::StoreU(hn::DemoteTo(halves, load(values)), halves, reinterpret_cast<Half*>(line));
}

void pack_scales(const float* from, int64_t stride, int64_t columns, ScaleType type, std::byte* line) {
  float values[kLanes] = {};
  for (int64_t j = 0; j < columns; ++j) values[j] = from[j * stride];
  if (type == ScaleType::kBfloat16) return store_narrow<hwy::bfloat16_t>(values, line);
  if (type == ScaleType::kFloat16) return store_narrow<hwy::float16_t>(values, line);
  std::memcpy(line, values, sizeof values);
}

/// Exchanges the bits under `mask` with those `kDistance` above them.
template <int kDistance>
HWY_INLINE Words exchange_bits(Words words, int32_t mask) {
  const Words differences = hn::And(hn::Xor(words, hn::ShiftRight<kDistance>(words)), hn::Set(kWords, mask));
  return hn::Xor(words, hn::Or(differences, hn::ShiftLeft<kDistance>(differences)));
}

/// A word takes `kGivenBytes` of its column.
template <int64_t kGivenBytes>
void pack_words(const uint8_t* codes, int64_t stride, int64_t columns, int64_t lines, std::byte* to) {
  if (columns < kLanes || kGivenBytes < 4) std::memset(to, 0, lines * kLineBytes);
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t line = 0; line < lines; ++line)
      std::memcpy(to + line * kLineBytes + 4 * j, codes + j * stride + line * kGivenBytes, kGivenBytes);
  }
}

/// Brings the codes in each word to their `place_of`.
void reorder_words(int bits, int64_t lines, std::byte* to) {
  for (int64_t line = 0; line < lines; ++line, to += kLineBytes) {
    const auto interleave_halves = [](Words words) SARDONYX_INLINE_LAMBDA {
      return exchange_bits<4>(exchange_bits<8>(words, 0xFF00), 0x00F000F0);
    };
    const Words given = load_words(to);
    const Words nibbles = bits == 2 ? exchange_bits<2>(interleave_halves(given), 0x0C0C0C0C) : given;
    hn::StoreU(interleave_halves(nibbles), kWords, reinterpret_cast<int32_t*>(to));
  }
}

void pack_vector(const BlockFormat& format, const BlockLayout layout, const BlockWeights& weights,
                 int64_t first, std::byte* to) {
  const int64_t given_blocks = format.blocks();
  const int64_t column_bytes = given_blocks * format.block_bytes();
  const int64_t columns = std::min(kLanes, format.columns - first);
  if (columns <= 0) {
    std::fill_n(to, layout.vector_bytes(), std::byte{0});
    return;
  }
  const auto pack = format.bits == 2 ? pack_words<2> : pack_words<4>;
  for (int64_t i = 0, k = 0; i < layout.blocks; ++i, k += layout.block_size) {
    std::byte* header = to + i * layout.block_bytes();
    const int64_t block = first * given_blocks + k / format.block_size;
    pack_scales(weights.scales + block, given_blocks, columns, layout.scale_type, header);
    if (layout.has_zero_points) {
      pack_scales(weights.zero_points + block, given_blocks, columns, layout.scale_type,
                  header + layout.scale_line_bytes());
    }
    pack(weights.codes + first * column_bytes + k * format.bits / 8, column_bytes, columns,
         layout.word_lines(), header + layout.header_bytes());
  }
  // In a pass of its own, since a vector would wait for the single words that have just been stored.
  for (int64_t i = 0; i < layout.blocks && layout.bits == 4; ++i)
    reorder_words(format.bits, layout.word_lines(), to + i * layout.block_bytes() + layout.header_bytes());
}

template <int kBits>
void dequantize_blocks(const std::byte* lines, const BlockLayout layout, float* to, int64_t stride) {
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const Floats scale = load_scales(layout, lines);
    const Floats zero_point = load_zero_points(layout, lines);
    lines += layout.header_bytes();
    for (int64_t line = 0; line < layout.word_lines(); ++line, lines += kLineBytes) {
      const Words words = load_words(lines);
      HWY_UNROLL(8)
      for (int k = 0; k < 32 / kBits; ++k, to += stride) {
        const Words code =
            hn::And(hn::ShiftRightSame(words, kBits * place_of(kBits, k)), hn::Set(kWords, (1 << kBits) - 1));
        store(hn::Mul(hn::Sub(hn::ConvertTo(kF32, code), zero_point), scale), to);
      }
    }
  }
}

}  // namespace

ScaleType choose_scale_type(std::span<const float> scales, std::span<const float> zero_points) {
  if (holds_exactly<hwy::bfloat16_t>(scales) && holds_exactly<hwy::bfloat16_t>(zero_points))
    return ScaleType::kBfloat16;
  if (holds_exactly<hwy::float16_t>(scales) && holds_exactly<hwy::float16_t>(zero_points))
    return ScaleType::kFloat16;
  return ScaleType::kFloat;
}

int64_t packed_block_size(const BlockFormat& format) {
  return checked_multiply(kBlockVectors, BlockLayout(format).half_bytes);
}

void pack_block_panels(const BlockFormat& format, const BlockWeights& weights, std::byte* to,
                       Workspace& workspace) {
  const BlockLayout layout(format);
  const int64_t vectors = round_up(format.columns, kBlockColumns) / kLanes;
  workspace.parallel_ranges(vectors, layout.vector_bytes(), [&](int64_t begin, int64_t end) {
    for (int64_t j = begin * kLanes; j < end * kLanes; j += kLanes)
      pack_vector(format, layout, weights, j, to + layout.offset_of(j));
  });
}

void dequantize_vector(const PackedBlocks& b, int64_t column, float* to, int64_t stride) {
  const BlockLayout layout(b.format);
  (layout.bits == 4 ? dequantize_blocks<4> : dequantize_blocks<8>)(b.data + layout.offset_of(column), layout,
                                                                   to, stride);
}

void dequantize_lane(const PackedBlocks& b, int64_t column, float* to, Workspace& workspace) {
  const ScratchScope scope(workspace);
  auto* vectors = workspace.scratch<float>(BlockLayout(b.format).padded_depth() * kLanes);
  dequantize_vector(b, column, vectors, kLanes);
  for (int64_t k = 0; k < b.format.depth; ++k) to[k] = vectors[k * kLanes + column % kLanes];
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

ScaleType narrowest_scale_type(std::span<const float> scales, std::span<const float> zero_points) {
  return SARDONYX_DISPATCH(choose_scale_type)(scales, zero_points);
}

int64_t packed_size(const BlockFormat& format) { return SARDONYX_DISPATCH(packed_block_size)(format); }

PackedBlocks pack_blocks(const BlockFormat& format, const BlockWeights& weights, std::byte* to,
                         Workspace& workspace) {
  SARDONYX_DISPATCH(pack_block_panels)(format, weights, to, workspace);
  return {format, to};
}

void dequantize_column(const PackedBlocks& b, int64_t column, float* to, Workspace& workspace) {
  SARDONYX_DISPATCH(dequantize_lane)(b, column, to, workspace);
}

}  // namespace sardonyx::kernels
#endif
