// The tiles that multiply rows, rounded to int8 block by block, by codes in blocks.

#include <utility>

#include "kernels/gemm/int4_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_rounded_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/int4_sums-inl.h"

#if HWY_ARCH_ARM_A64
#include "kernels/gemm/int4_arm_sums-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = Int4Strip::kStep;
constexpr int64_t kUsualBlock = 32;

/// Some blocks of a panel, and of a group of rows.
struct Part {
  const int8_t* a;
  const BlockFactors* factors;
  const std::byte* b;
  const BlockLayout& layout;
  float* totals;
};

/// Adds a tile's sums to its totals, scaled as the block at `header` says. A block's offset goes in once,
/// with its first sums.
template <int kRows, Codes kCodes, bool kIsUsual, class Sums>
HWY_INLINE void add_to_totals(const Sums& sums, const BlockLayout& layout, const std::byte* header,
                              const BlockFactors* factors, int plane, bool is_first, float* totals) {
  constexpr int kAtOnce = Sums::kScaledAtOnce;
  for_each_constant<kBlockVectors / kAtOnce>([&](auto group) SARDONYX_INLINE_LAMBDA {
    constexpr int kFirst = decltype(group)::value * kAtOnce;
    Floats scales[kAtOnce];
    Floats shares[kAtOnce];
    for_each_constant<kAtOnce>([&](auto v) SARDONYX_INLINE_LAMBDA {
      const std::byte* own = header + (kFirst + v) * layout.half_bytes;
      scales[v] = load_scales(layout, own);
      shares[v] = !kIsUsual && is_first ? load_offset_shares(layout, own) : hn::Zero(kF32);
      if (plane == 1) scales[v] = hn::Mul(scales[v], splat(16));
      // Codes that have lost 128 have taken the offset once already.
      if (kCodes == Codes::kSignedBytes && is_first) shares[v] = hn::Sub(shares[v], splat(1));
    });
    for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
      const Floats unit = splat(factors[r].scale);
      const Floats offset = splat(factors[r].offset);
      float* row = totals + r * kBlockColumns + kFirst * kLanes;
      Floats results[kAtOnce];
      for_each_constant<kAtOnce>([&](auto v) SARDONYX_INLINE_LAMBDA {
        const Floats sum =
            hn::ConvertTo(kF32, sums.template sum<decltype(r)::value, kFirst + decltype(v)::value>());
        const Floats products =
            kIsUsual ? hn::MulAdd(sum, unit, offset) : hn::MulAdd(shares[v], offset, hn::Mul(sum, unit));
        results[v] = hn::MulAdd(products, scales[v], load(row + v * kLanes));
      });
      for_each_constant<kAtOnce>([&](auto v) SARDONYX_INLINE_LAMBDA { store(results[v], row + v * kLanes); });
    });
  });
}

/// With `kIsUsual` the blocks are 32 long and have no zero points, which saves a tenth of the time.
template <class Sums, int kRows, Codes kCodes, bool kIsUsual>
HWY_NOINLINE void add_part(const Part& part) {
  constexpr bool kPrefetches = kCodes != Codes::kUnpacked;
  constexpr int64_t kStepBytes = step_bytes(kCodes);
  const BlockLayout layout = part.layout;
  const int64_t block_size = kIsUsual ? kUsualBlock : layout.block_size;
  const int64_t steps = std::min(block_size, Sums::kMostDepth) / kStep;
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
        Sums sums;
        const auto add_step = [&](auto is_first, int64_t step) SARDONYX_INLINE_LAMBDA {
          const std::byte* lines = b + step * kStepBytes;
          if constexpr (kPrefetches) prefetch_ahead(layout, lines, plane == 0 ? kStepBytes : 0);
          sums.template add_step<is_first>(a + step * kRows * kStep, lines, layout.half_bytes, plane);
        };
        add_step(std::true_type(), 0);
        for (int64_t step = 1; step < steps; ++step) add_step(std::false_type(), step);
        add_to_totals<kRows, kCodes, kIsUsual>(sums, layout, header, factors, plane, done + plane == 0,
                                               totals);
      });
      a += steps * kRows * kStep;
      b += steps * kStepBytes;
    }
  }
}

/// Makes bytes of one vector's codes of 4 bits, and floats of its scales.
template <class Sums>
void unpack(const std::byte* from, const BlockLayout layout, std::byte* to) {
  const auto put = [&](auto vector) SARDONYX_INLINE_LAMBDA {
    store(hn::BitCast(kF32, vector), reinterpret_cast<float*>(to));
    to += kLineBytes;
  };
  for (int64_t block = 0; block < layout.blocks; ++block) {
    put(load_scales(layout, from));
    if (layout.has_zero_points) put(load_zero_points(layout, from));
    from += layout.header_bytes();
    for (int64_t k = 0; k < layout.block_size; k += kStep, from += step_bytes(Codes::kNibbles)) {
      Words codes[kStepQuads];
      for_each_constant<kStepQuads>([&](auto i)
                                        SARDONYX_INLINE_LAMBDA { codes[i] = Sums::read_codes(from, i, 0); });
      for_each_constant<kStepQuads>([&](auto i) SARDONYX_INLINE_LAMBDA { put(codes[i]); });
    }
  }
}

/// `add_part` on the packed weights, for one row and for each further one.
template <template <int, Codes> class Sums, int kTileRows, Codes kCodes, bool kIsUsual>
constexpr auto kByRows = []<int... kFurther>(std::integer_sequence<int, kFurther...>) {
  return std::array{add_part<Sums<kFurther + 1, kCodes>, kFurther + 1, kCodes, kIsUsual>...};
}(std::make_integer_sequence<int, kTileRows>());

/// Takes the panel in parts, each of which stays in the first-level cache while the groups of rows pass by.
template <template <int, Codes> class Sums, int kTileRows, Codes kCodes, bool kIsUsual>
void multiply_groups(const Int4Strip& strip, const Part& panel, const float* result) {
  constexpr int64_t kPartDepth = 512;
  constexpr int64_t kFewestRowsToUnpack = int64_t{4} * kTileRows;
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
    for (int v = 0; unpacks && v < kBlockVectors; ++v)
      unpack<Sums<kTileRows, Codes::kNibbles>>(b + v * whole.half_bytes, packed, bytes[v]);
    // Each group fetches its share of the next part.
    const std::byte* next = b + packed.vector_bytes();
    const int64_t share = unpacks ? packed.vector_bytes() / (strip.rows / kTileRows) : 0;
    for (int64_t row = 0; row < strip.rows; row += kTileRows) {
      const int64_t rows = std::min<int64_t>(kTileRows, strip.rows - row);
      for (const std::byte* end = next + share; next < end; next += kCacheLine) {
        for (int v = 0; v < kBlockVectors; ++v) __builtin_prefetch(next + v * whole.half_bytes, 0, 2);
      }
      for (int64_t r = row; first == 0 && r < row + rows; ++r)
        __builtin_prefetch(result + r * strip.result_stride + kBlockColumns - 1, 1, 2);
      const int64_t blocks_before = row * whole.blocks + first * rows;
      const int8_t* a = panel.a + blocks_before * whole.block_size;
      const BlockFactors* factors = panel.factors + blocks_before;
      float* totals = panel.totals + row * kBlockColumns;
      if (unpacks && rows == kTileRows) {
        add_part<Sums<kTileRows, Codes::kUnpacked>, kTileRows, Codes::kUnpacked, kIsUsual>(
            {a, factors, bytes[0], unpacked, totals});
      } else {
        kByRows<Sums, kTileRows, kCodes, kIsUsual>[rows - 1]({a, factors, b, packed, totals});
      }
    }
  }
}

template <template <int, Codes> class Sums, int kTileRows, Codes kCodes, bool kIsUsual = false>
void multiply_panels(const Int4Strip& strip) {
  const BlockLayout layout(strip.b.format);
  Part panel{static_cast<const int8_t*>(strip.values), strip.factors,
             strip.b.data + layout.offset_of(strip.first_column), layout, strip.totals};
  for (int64_t i = 0; i < strip.panels; ++i) {
    if (strip.rows <= kTileRows) {
      kByRows<Sums, kTileRows, kCodes, kIsUsual>[strip.rows - 1](panel);
    } else {
      multiply_groups<Sums, kTileRows, kCodes, kIsUsual>(strip, panel, strip.result + i * kBlockColumns);
    }
    panel.b += layout.vector_bytes();
    panel.totals += strip.rows * kBlockColumns;
  }
}

template <template <int, Codes> class Sums, int kTileRows>
void multiply_nibbles(const Int4Strip& strip) {
  const bool is_usual = strip.b.format.block_size == kUsualBlock && !strip.b.format.has_zero_points;
  is_usual ? multiply_panels<Sums, kTileRows, Codes::kNibbles, true>(strip)
           : multiply_panels<Sums, kTileRows, Codes::kNibbles>(strip);
}

}  // namespace

void multiply_s8q4(const Int4Strip& strip) { multiply_nibbles<ShortSums, tile_named("s8q4").rows>(strip); }
void multiply_s8q8(const Int4Strip& strip) {
  multiply_panels<ShortSums, tile_named("s8q8").rows, Codes::kPlanes>(strip);
}

#ifdef SARDONYX_X86
void multiply_s8q4_vnni(const Int4Strip& strip) {
  multiply_nibbles<VnniSums, tile_named("s8q4_vnni").rows>(strip);
}
void multiply_s8q8_vnni(const Int4Strip& strip) {
  multiply_panels<VnniSums, tile_named("s8q8_vnni").rows, Codes::kBytes>(strip);
}
#endif

#ifdef __wasm_relaxed_simd__
// Codes of 4 bits fit the operand of 7, which means the same everywhere.
void multiply_s8q4_dot(const Int4Strip& strip) {
  multiply_nibbles<VnniSums, tile_named("s8q4_dot").rows>(strip);
}
void multiply_s8q8_dot(const Int4Strip& strip) {
  multiply_panels<VnniSums, tile_named("s8q8_dot").rows, Codes::kPlanes>(strip);
}
#endif

#if HWY_ARCH_ARM_A64
void multiply_s8q4_dot(const Int4Strip& strip) {
  multiply_nibbles<DotSums, tile_named("s8q4_dot").rows>(strip);
}
void multiply_s8q8_dot(const Int4Strip& strip) {
  multiply_panels<DotSums, tile_named("s8q8_dot").rows, Codes::kSignedBytes>(strip);
}
void multiply_s8q4_i8mm(const Int4Strip& strip) {
  multiply_nibbles<I8mmSums, tile_named("s8q4_i8mm").rows>(strip);
}
void multiply_s8q8_i8mm(const Int4Strip& strip) {
  multiply_panels<I8mmSums, tile_named("s8q8_i8mm").rows, Codes::kBytes>(strip);
}
#endif

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
