// The tiles that multiply rows, rounded to int8 block by block, by codes in blocks.

#include <utility>

#include "kernels/gemm/int4_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_rounded_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/byte_products-inl.h"
#include "kernels/gemm/int4_layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = Int4Strip::kStep;
constexpr int64_t kUsualBlock = 32;

/// How a tile gets its codes out of the lines of a panel.
enum class Codes {
  kNibbles,  ///< Two quads from each line.
  kBytes,    ///< As they are.
  kPlanes,   ///< The low halves of the bytes, and then the high halves, as two blocks of 4 bits.
};

/// Some blocks of a panel, and of a group of rows.
struct Part {
  const int8_t* a;
  const BlockFactors* factors;
  const std::byte* b;
  const BlockLayout& layout;
  float* totals;
};

/// Calls `body` with each constant below `kCount`. Indexed by a loop that is merely unrolled, a tile's sums
/// would stay in memory.
template <int kCount, class Body>
HWY_INLINE void for_each_constant(const Body& body) {
  if constexpr (kCount > 0) {
    for_each_constant<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

/// The integer sums of a tile. Without `kDot`, an instruction that adds four products in 32 bits, they have
/// 16 bits, which hold 32 products with codes of 4 bits.
template <int kRows, Codes kCodes, bool kDot>
class Sums {
 public:
  static constexpr int64_t kMostDepth = kDot ? BlockLayout::kLongestBlock : 32;
  static constexpr int64_t kStepBytes = (kCodes == Codes::kNibbles ? kStep / 8 : kStep / 4) * kLineBytes;

  // NOLINTNEXTLINE(modernize-use-equals-default): an implicit one is not compiled for the instruction set.
  HWY_INLINE Sums() {}

  template <bool kIsFirst>
  HWY_INLINE void add_step(const int8_t* a, const std::byte* lines, int64_t half_bytes, int plane) {
    HWY_UNROLL(4)
    for (int quad = 0; quad < kStep / 4; ++quad) {
      const Words codes[] = {read_codes(lines, quad, plane), read_codes(lines + half_bytes, quad, plane)};
      for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
        const Words values = broadcast_quad(a + r * kStep + 4 * quad);
        add(sums_[r][0], codes[0], values, kIsFirst && quad == 0);
        add(sums_[r][1], codes[1], values, kIsFirst && quad == 0);
      });
    }
  }

  /// Adds one vector of each row's sums to its totals. `center(sum, row's scale, row's offset)` gives the
  /// products with the codes less their zero point.
  template <int kVector, class Center>
  HWY_INLINE void add_to(float* totals, const BlockFactors* factors, Floats scale,
                         const Center& center) const {
    for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
      const Floats products = center(hn::ConvertTo(kF32, whole(sums_[r][kVector])), splat(factors[r].scale),
                                     splat(factors[r].offset));
      float* total = totals + r * kBlockColumns + kVector * kLanes;
      store(hn::MulAdd(products, scale, load(total)), total);
    });
  }

 private:
  static_assert(kBlockVectors == 2);
  using Sum = std::conditional_t<kDot, Words, HalfSums>;

  static HWY_INLINE Words read_codes(const std::byte* lines, int quad, int plane) {
    if constexpr (kCodes == Codes::kBytes) return load_words(lines + quad * kLineBytes);
    const bool is_high = kCodes == Codes::kNibbles ? quad % 2 == 1 : plane == 1;
    const Words words = load_words(lines + (kCodes == Codes::kNibbles ? quad / 2 : quad) * kLineBytes);
    return hn::And(is_high ? hn::ShiftRight<4>(words) : words, hn::Set(kWords, 0x0F0F0F0F));
  }

  static HWY_INLINE void add(Sum& sum, Words codes, Words values, bool is_first) {
    if constexpr (kDot) {
      sum = add_dot<true>(is_first ? hn::Zero(kWords) : sum, codes, values);
    } else {
      sum = is_first ? half_sums(codes, values) : accumulate_half_sums(sum, half_sums(codes, values));
    }
    keep_in_register(sum);
  }

  static HWY_INLINE Words whole(Sum sum) {
    if constexpr (kDot) {
      return sum;
    } else {
      return whole_sums(sum);
    }
  }

  Sum sums_[kRows][kBlockVectors];
};

/// With `kIsUsual` the blocks are 32 long and have no zero points, which saves a tenth of the time.
template <int kRows, Codes kCodes, bool kDot, bool kIsUsual, bool kPrefetches>
HWY_NOINLINE void add_part(const Part& part) {
  using TileSums = Sums<kRows, kCodes, kDot>;
  const BlockLayout layout = part.layout;
  const int64_t block_size = kIsUsual ? kUsualBlock : layout.block_size;
  const int64_t steps = std::min(block_size, TileSums::kMostDepth) / kStep;
  const int8_t* a = part.a;
  const BlockFactors* factors = part.factors;
  const std::byte* b = part.b;
  float* totals = part.totals;
  for (int64_t block = 0; block < layout.blocks; ++block, factors += kRows) {
    const std::byte* header = b;
    if constexpr (kPrefetches) prefetch_ahead(layout, header, kLineBytes);
    b += layout.header_bytes();
    for (int64_t done = 0; done < block_size; done += steps * kStep) {
      for_each_constant<kCodes == Codes::kPlanes ? 2 : 1>([&](auto plane) SARDONYX_INLINE_LAMBDA {
        TileSums sums;
        const auto add_step = [&](auto is_first, int64_t step) SARDONYX_INLINE_LAMBDA {
          const std::byte* lines = b + step * TileSums::kStepBytes;
          if constexpr (kPrefetches) prefetch_ahead(layout, lines, plane == 0 ? TileSums::kStepBytes : 0);
          sums.template add_step<is_first>(a + step * kRows * kStep, lines, layout.half_bytes, plane);
        };
        add_step(std::true_type(), 0);
        for (int64_t step = 1; step < steps; ++step) add_step(std::false_type(), step);
        for_each_constant<kBlockVectors>([&](auto v) SARDONYX_INLINE_LAMBDA {
          const std::byte* own = header + v * layout.half_bytes;
          const Floats scale = load_scales(layout, own);
          // A block's offset goes in once, with its first sums.
          const Floats share =
              !kIsUsual && done + plane == 0 ? load_offset_shares(layout, own) : hn::Zero(kF32);
          sums.template add_to<v>(totals, factors, plane == 0 ? scale : hn::Mul(scale, splat(16)),
                                  [&](Floats sum, Floats unit, Floats offset) SARDONYX_INLINE_LAMBDA {
                                    return kIsUsual ? hn::MulAdd(sum, unit, offset)
                                                    : hn::MulAdd(share, offset, hn::Mul(sum, unit));
                                  });
        });
      });
      a += steps * kRows * kStep;
      b += steps * TileSums::kStepBytes;
    }
  }
}

/// Makes bytes of one vector's codes of 4 bits, and floats of its scales.
void unpack(const std::byte* from, const BlockLayout layout, std::byte* to) {
  const auto put = [&](auto vector) SARDONYX_INLINE_LAMBDA {
    store(hn::BitCast(kF32, vector), reinterpret_cast<float*>(to));
    to += kLineBytes;
  };
  const Words nibbles = hn::Set(kWords, 0x0F0F0F0F);
  for (int64_t block = 0; block < layout.blocks; ++block) {
    put(load_scales(layout, from));
    if (layout.has_zero_points) put(load_zero_points(layout, from));
    from += layout.header_bytes();
    for (int64_t line = 0; line < layout.word_lines(); ++line, from += kLineBytes) {
      const Words words = load_words(from);
      put(hn::And(words, nibbles));
      put(hn::And(hn::ShiftRight<4>(words), nibbles));
    }
  }
}

/// `add_part` on the packed weights, for one row and for each further one.
template <Codes kCodes, bool kDot, bool kIsUsual>
constexpr auto kByRows = []<int... kFurther>(std::integer_sequence<int, kFurther...>) {
  return std::array{add_part<kFurther + 1, kCodes, kDot, kIsUsual, true>...};
}(std::make_integer_sequence<int, kRoundedRows>());

/// Takes the panel in parts, each of which stays in the first-level cache while the groups of rows pass by.
template <Codes kCodes, bool kDot, bool kIsUsual>
void multiply_groups(const Int4Strip& strip, const Part& panel, const float* result) {
  constexpr int64_t kPartDepth = 512;
  constexpr int64_t kFewestRowsToUnpack = 4 * kRoundedRows;
  const BlockLayout& whole = panel.layout;
  const bool unpacks = kCodes == Codes::kNibbles && strip.rows >= kFewestRowsToUnpack;
  HWY_ALIGN std::byte bytes[kBlockVectors][(kPartDepth / 4 + 2 * kPartDepth / kStep) * kLineBytes];
  BlockLayout packed = whole;
  for (int64_t first = 0; first < whole.blocks; first += packed.blocks) {
    packed.blocks = std::min(kPartDepth / whole.block_size, whole.blocks - first);
    BlockLayout unpacked = packed;
    unpacked.scale_type = ScaleType::kFloat;
    unpacked.half_bytes = sizeof bytes[0];
    const std::byte* b = panel.b + first * whole.block_bytes();
    for (int v = 0; unpacks && v < kBlockVectors; ++v) unpack(b + v * whole.half_bytes, packed, bytes[v]);
    // Each group fetches its share of the next part.
    const std::byte* next = b + packed.vector_bytes();
    const int64_t share = unpacks ? packed.vector_bytes() / (strip.rows / kRoundedRows) : 0;
    for (int64_t row = 0; row < strip.rows; row += kRoundedRows) {
      const int64_t rows = std::min(kRoundedRows, strip.rows - row);
      for (const std::byte* end = next + share; next < end; next += kCacheLine) {
        for (int v = 0; v < kBlockVectors; ++v) __builtin_prefetch(next + v * whole.half_bytes, 0, 2);
      }
      for (int64_t r = row; first == 0 && r < row + rows; ++r)
        __builtin_prefetch(result + r * strip.result_stride + kBlockColumns - 1, 1, 2);
      const int64_t blocks_before = row * whole.blocks + first * rows;
      const int8_t* a = panel.a + blocks_before * whole.block_size;
      const BlockFactors* factors = panel.factors + blocks_before;
      float* totals = panel.totals + row * kBlockColumns;
      if (unpacks && rows == kRoundedRows) {
        add_part<kRoundedRows, Codes::kBytes, kDot, kIsUsual, false>(
            {a, factors, bytes[0], unpacked, totals});
      } else {
        kByRows<kCodes, kDot, kIsUsual>[rows - 1]({a, factors, b, packed, totals});
      }
    }
  }
}

template <Codes kCodes, bool kDot, bool kIsUsual = false>
void multiply_panels(const Int4Strip& strip) {
  const BlockLayout layout(strip.b.format);
  Part panel{static_cast<const int8_t*>(strip.values), strip.factors,
             strip.b.data + layout.offset_of(strip.first_column), layout, strip.totals};
  for (int64_t i = 0; i < strip.panels; ++i) {
    if (strip.rows <= kRoundedRows) {
      kByRows<kCodes, kDot, kIsUsual>[strip.rows - 1](panel);
    } else {
      multiply_groups<kCodes, kDot, kIsUsual>(strip, panel, strip.result + i * kBlockColumns);
    }
    panel.b += layout.vector_bytes();
    panel.totals += strip.rows * kBlockColumns;
  }
}

template <bool kDot>
void multiply_nibbles(const Int4Strip& strip) {
  const bool is_usual = strip.b.format.block_size == kUsualBlock && !strip.b.format.has_zero_points;
  (is_usual ? multiply_panels<Codes::kNibbles, kDot, true> : multiply_panels<Codes::kNibbles, kDot>)(strip);
}

}  // namespace

void multiply_s8q4(const Int4Strip& strip) { multiply_nibbles<false>(strip); }
void multiply_s8q8(const Int4Strip& strip) { multiply_panels<Codes::kPlanes, false>(strip); }

#if SARDONYX_HAS_DOT
void multiply_s8q4_dot(const Int4Strip& strip) { multiply_nibbles<true>(strip); }
void multiply_s8q8_dot(const Int4Strip& strip) {
  multiply_panels<HWY_ARCH_ARM_A64 ? Codes::kPlanes : Codes::kBytes, true>(strip);
}
#endif

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
