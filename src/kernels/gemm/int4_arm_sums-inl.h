// The sums of int4_sums-inl.h for Arm's dot product and for i8mm. Both read the same panels, which suit the
// dot product, since a single row has no use for the other and no time for shuffles.

#if defined(SARDONYX_KERNELS_GEMM_INT4_ARM_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_INT4_ARM_SUMS_INL_H_
#undef SARDONYX_KERNELS_GEMM_INT4_ARM_SUMS_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_INT4_ARM_SUMS_INL_H_
#endif

#include "kernels/gemm/arm_bytes-inl.h"
#include "kernels/gemm/int4_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

HWY_INLINE Words load_step(const int8_t* a, int row) {
  return load_quads(reinterpret_cast<const uint8_t*>(a) + row * Int4Strip::kStep, kLanes);
}

/// A step of a row is one vector, out of which the instruction picks each quad. `Codes::kBytes` needs i8mm.
template <int kRows, Codes kCodes>
class DotSums {
 public:
  static constexpr int64_t kMostDepth = BlockLayout::kLongestBlock;
  static constexpr int kScaledAtOnce = kBlockVectors;

  // NOLINTNEXTLINE(modernize-use-equals-default): an implicit one is not compiled for the instruction set.
  HWY_INLINE DotSums() {}

  static HWY_INLINE Words read_codes(const std::byte* lines, int i, int plane) {
    return read_quad<kCodes>(lines, i, plane);
  }

  template <bool kIsFirst>
  HWY_INLINE void add_step(const int8_t* a, const std::byte* lines, int64_t half_bytes, int plane) {
    constexpr Signs kSigns = kCodes == Codes::kBytes ? Signs::kSecond : Signs::kBoth;
    Words values[kRows];
    for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
      values[r] = load_step(a, r);
      if constexpr (kIsFirst) sums_[r][0] = sums_[r][1] = hn::Zero(kWords);
    });
    for_each_constant<kStepQuads>([&](auto quad) SARDONYX_INLINE_LAMBDA {
      const Words codes[] = {read_codes(lines, quad, plane), read_codes(lines + half_bytes, quad, plane)};
      for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
        add_dot_by_lane<kSigns, decltype(quad)::value>(sums_[r][0], codes[0], values[r]);
        add_dot_by_lane<kSigns, decltype(quad)::value>(sums_[r][1], codes[1], values[r]);
      });
    });
  }

  template <int kRow, int kVector>
  HWY_INLINE Words sum() const {
    return sums_[kRow][kVector];
  }

 private:
  Words sums_[kRows][kBlockVectors];
};

/// An instruction multiplies a pair of columns by a pair of rows, for the even or the odd quads of a step.
/// That order lets one shuffle serve both halves of the bytes.
template <int kRows, Codes kCodes>
class PairSums {
 public:
  static constexpr int64_t kMostDepth = BlockLayout::kLongestBlock;
  static constexpr int kScaledAtOnce = kBlockVectors;

  // NOLINTNEXTLINE(modernize-use-equals-default): an implicit one is not compiled for the instruction set.
  HWY_INLINE PairSums() {}

  /// The quads of parity `i / 2`, of the columns' pair `i % 2`.
  static HWY_INLINE Words read_codes(const std::byte* lines, int i, int /*plane*/) {
    const auto side_by_side = [&](int first, int second) SARDONYX_INLINE_LAMBDA {
      const Words a = load_words(lines + first * kLineBytes);
      const Words b = load_words(lines + second * kLineBytes);
      return i % 2 == 0 ? hn::InterleaveLower(kWords, a, b) : hn::InterleaveUpper(kWords, a, b);
    };
    if constexpr (kCodes == Codes::kNibbles) return nibbles_of(side_by_side(0, 1), i / 2 == 1);
    return kCodes == Codes::kBytes ? side_by_side(i / 2, i / 2 + 2) : load_words(lines + i * kLineBytes);
  }

  template <bool kIsFirst>
  HWY_INLINE void add_step(const int8_t* a, const std::byte* lines, int64_t half_bytes, int plane) {
    for_each_constant<2>([&](auto parity) SARDONYX_INLINE_LAMBDA {
      Words codes[kColumnPairs];
      for_each_constant<kColumnPairs>([&](auto c) SARDONYX_INLINE_LAMBDA {
        codes[c] = read_codes(lines + c / 2 * half_bytes, 2 * parity + c % 2, plane);
      });
      for_each_constant<kPairs>([&](auto p) SARDONYX_INLINE_LAMBDA {
        // A last row lies alone, and is its own partner.
        const Words values = 2 * p + 1 < kRows ? load_step(a, 2 * p + parity)
                                               : alternate_lanes<decltype(parity)::value>(
                                                     load_step(a, 2 * p), load_step(a, 2 * p));
        for_each_constant<kColumnPairs>([&](auto c) SARDONYX_INLINE_LAMBDA {
          if (kIsFirst && parity == 0) sums_[p][c] = hn::Zero(kWords);
          add_matrix_product(sums_[p][c], codes[c], values);
        });
      });
    });
  }

  template <int kRow, int kVector>
  HWY_INLINE Words sum() const {
    return alternate_lanes<kRow % 2>(sums_[kRow / 2][2 * kVector], sums_[kRow / 2][2 * kVector + 1]);
  }

 private:
  static constexpr int kPairs = (kRows + 1) / 2;
  static constexpr int kColumnPairs = kBlockColumns / 2;

  Words sums_[kPairs][kColumnPairs];
};

template <int kRows, Codes kCodes>
using I8mmSums = std::conditional_t<kRows == 1, DotSums<kRows, kCodes>, PairSums<kRows, kCodes>>;

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
