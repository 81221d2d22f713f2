// How `PackedBlocks` lie in memory, compiled once for each instruction set.

#if defined(SARDONYX_KERNELS_GEMM_INT4_LAYOUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_INT4_LAYOUT_INL_H_
#undef SARDONYX_KERNELS_GEMM_INT4_LAYOUT_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_INT4_LAYOUT_INL_H_
#endif

#include "kernels/gemm/tile_table-inl.h"
#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr int64_t kLineBytes = 4 * kLanes;

/// One vector of columns is a run of blocks, and a block a run of lines, each with an element for every
/// column: one of scales, perhaps one of zero points, and lines of words. A word holds four codes of 8 bits;
/// or eight of 4, the first four in the low halves of its bytes, so that a mask leaves them as bytes.
///
/// The first vectors of all panels lie in one half of the memory, and the second ones in the other. A core
/// reads two distant streams a quarter faster than one.
struct BlockLayout {
  /// Longer blocks are cut, and repeat their scale.
  static constexpr int64_t kLongestBlock = 256;

  explicit BlockLayout(const BlockFormat& format)
      : block_size(std::min(format.block_size, kLongestBlock)),
        blocks(ceil_div(format.depth, block_size)),
        bits(std::max(format.bits, 4)),
        has_zero_points(format.has_zero_points),
        middle(static_cast<float>(1 << (format.bits - 1))),
        scale_type(format.scale_type),
        half_bytes(checked_multiply(ceil_div(format.columns, kBlockColumns), vector_bytes())) {}

  int64_t padded_depth() const { return blocks * block_size; }
  int64_t word_lines() const { return block_size * bits / 32; }
  int64_t scale_line_bytes() const { return scale_type == ScaleType::kFloat ? kLineBytes : kLineBytes / 2; }
  int64_t header_bytes() const { return (has_zero_points ? 2 : 1) * scale_line_bytes(); }
  int64_t block_bytes() const { return header_bytes() + word_lines() * kLineBytes; }
  int64_t vector_bytes() const { return blocks * block_bytes(); }
  /// Of the vector that holds this column.
  int64_t offset_of(int64_t column) const {
    return column / kBlockColumns * vector_bytes() + column / kLanes % kBlockVectors * half_bytes;
  }

  int64_t block_size;
  int64_t blocks;
  /// Codes of 2 bits take 4.
  int bits;
  bool has_zero_points;
  /// The zero point, if there is no line of them.
  float middle;
  ScaleType scale_type;
  int64_t half_bytes;
};

/// Where in its word, counted in codes from the low bits, the code for this depth lies.
constexpr int place_of(int bits, int k) { return bits == 8 ? k % 4 : k % 4 * 2 + k / 4 % 2; }

HWY_INLINE Words load_words(const std::byte* line) {
  return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(line));
}

template <class Half>
HWY_INLINE Floats load_narrow(const std::byte* line) {
  return hn::PromoteTo(kF32, hn::LoadU(hn::Rebind<Half, FloatTag>(), reinterpret_cast<const Half*>(line)));
}

HWY_INLINE Floats load_scales(const BlockLayout& layout, const std::byte* line) {
  if (layout.scale_type == ScaleType::kFloat) return hn::BitCast(kF32, load_words(line));
  return layout.scale_type == ScaleType::kBfloat16 ? load_narrow<hwy::bfloat16_t>(line)
                                                   : load_narrow<hwy::float16_t>(line);
}

HWY_INLINE Floats load_zero_points(const BlockLayout& layout, const std::byte* block) {
  return layout.has_zero_points ? load_scales(layout, block + layout.scale_line_bytes())
                                : splat(layout.middle);
}

/// How often each column takes a row's `BlockFactors::offset`.
HWY_INLINE Floats load_offset_shares(const BlockLayout& layout, const std::byte* block) {
  return hn::Mul(load_zero_points(layout, block), splat(1 / layout.middle));
}

/// Asks, in both halves, for what lies far enough beyond these bytes to cover the latency of memory.
HWY_INLINE void prefetch_ahead(const BlockLayout& layout, const std::byte* bytes, int64_t count) {
  constexpr int64_t kDistance = 1024;
  HWY_UNROLL(4)
  for (int64_t at = kDistance; at < kDistance + count; at += kCacheLine) {
    __builtin_prefetch(bytes + at);
    __builtin_prefetch(bytes + layout.half_bytes + at);
  }
}

/// Writes the weights of the vector that holds this column as floats, `stride` apart, down to the padded
/// depth.
void dequantize_vector(const PackedBlocks& b, int64_t column, float* to, int64_t stride);

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
