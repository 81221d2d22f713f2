// The integer sums of the tiles that multiply rounded rows by codes in blocks. Each kind of instruction has a
// class of them, with the members of `BroadcastSums`.

#if defined(SARDONYX_KERNELS_GEMM_INT4_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_INT4_SUMS_INL_H_
#undef SARDONYX_KERNELS_GEMM_INT4_SUMS_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_INT4_SUMS_INL_H_
#endif

#include "kernels/gemm/byte_products-inl.h"
#include "kernels/gemm/int4_layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

static_assert(kBlockVectors == 2);

/// How a tile gets its codes out of the lines of a panel.
enum class Codes {
  kNibbles,      ///< Two quads from each line.
  kBytes,        ///< As they are.
  kSignedBytes,  ///< Less 128.
  kPlanes,       ///< The low halves of the bytes, and then the high halves, as two blocks of 4 bits.
  kUnpacked,     ///< From a copy that holds what `read_codes` makes of nibbles.
};

inline constexpr int kStepQuads = Int4Strip::kStep / 4;

/// Of one vector of columns.
constexpr int64_t step_bytes(Codes codes) {
  return (codes == Codes::kNibbles ? kStepQuads / 2 : kStepQuads) * kLineBytes;
}

/// The low or the high half of each byte.
HWY_INLINE Words nibbles_of(Words words, bool is_high) {
#if HWY_ARCH_ARM_A64
  const hn::Repartition<uint8_t, FloatTag> bytes;
  if (is_high) return hn::BitCast(kWords, hn::ShiftRight<4>(hn::BitCast(bytes, words)));
#endif
  return hn::And(is_high ? hn::ShiftRight<4>(words) : words, word(0x0F0F0F0F));
}

/// A quad of each column, from the lines of a step.
template <Codes kCodes>
HWY_INLINE Words read_quad(const std::byte* lines, int quad, int plane) {
  if constexpr (kCodes == Codes::kNibbles)
    return nibbles_of(load_words(lines + quad / 2 * kLineBytes), quad % 2 == 1);
  const Words words = load_words(lines + quad * kLineBytes);
  if constexpr (kCodes == Codes::kPlanes) return nibbles_of(words, plane == 1);
  return kCodes == Codes::kSignedBytes ? hn::Xor(words, word(static_cast<int32_t>(0x80808080))) : words;
}

/// For an instruction that multiplies quads of codes by one quad of a row, which is in every lane.
template <class Products, int kRows, Codes kCodes>
class BroadcastSums {
 public:
  /// How many products a sum holds.
  static constexpr int64_t kMostDepth = Products::kMostDepth;
  /// For how many vectors of columns there are registers to hold the scales while the rows' sums are added
  /// up.
  static constexpr int kScaledAtOnce = 1;

  // NOLINTNEXTLINE(modernize-use-equals-default): an implicit one is not compiled for the instruction set.
  HWY_INLINE BroadcastSums() {}

  /// One of the `kStepQuads` vectors that the instruction takes from a step.
  static HWY_INLINE Words read_codes(const std::byte* lines, int i, int plane) {
    return read_quad<kCodes>(lines, i, plane);
  }

  template <bool kIsFirst>
  HWY_INLINE void add_step(const int8_t* a, const std::byte* lines, int64_t half_bytes, int plane) {
    HWY_UNROLL(4)
    for (int quad = 0; quad < kStepQuads; ++quad) {
      const Words codes[] = {read_codes(lines, quad, plane), read_codes(lines + half_bytes, quad, plane)};
      for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
        const Words values = broadcast_quad(a + r * Int4Strip::kStep + 4 * quad);
        Products::add(sums_[r][0], codes[0], values, kIsFirst && quad == 0);
        Products::add(sums_[r][1], codes[1], values, kIsFirst && quad == 0);
      });
    }
  }

  template <int kRow, int kVector>
  HWY_INLINE Words sum() const {
    return Products::whole(sums_[kRow][kVector]);
  }

 private:
  typename Products::Sum sums_[kRows][kBlockVectors];
};

/// Sums of 16 bits, which hold 32 products with codes of 4 bits.
struct ShortProducts {
  using Sum = HalfSums;
  static constexpr int64_t kMostDepth = 32;

  static HWY_INLINE void add(Sum& sum, Words codes, Words values, bool is_first) {
    sum = is_first ? half_sums(codes, values) : accumulate_half_sums(sum, half_sums(codes, values));
    keep_in_register(sum);
  }
  static HWY_INLINE Words whole(Sum sum) { return whole_sums(sum); }
};

template <int kRows, Codes kCodes>
using ShortSums = BroadcastSums<ShortProducts, kRows, kCodes>;

#if defined(SARDONYX_X86) || defined(__wasm_relaxed_simd__)
struct VnniProducts {
  using Sum = Words;
  static constexpr int64_t kMostDepth = BlockLayout::kLongestBlock;

  static HWY_INLINE void add(Sum& sum, Words codes, Words values, bool is_first) {
    sum = add_dot(is_first ? hn::Zero(kWords) : sum, codes, values);
  }
  static HWY_INLINE Words whole(Sum sum) { return sum; }
};

template <int kRows, Codes kCodes>
using VnniSums = BroadcastSums<VnniProducts, kRows, kCodes>;
#endif

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
