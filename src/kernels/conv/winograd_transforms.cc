// Toom-Cook filtering on the points 0, infinity and pairs +p, -p. The pairs let each transform share its even
// and odd sums. Points near 1 and its reciprocal round several times less than the customary 1 and 2.

#include "kernels/conv/winograd_transforms.h"

#include <bit>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/winograd_transforms.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): `i` is the name of a variable.
#define SARDONYX_UNROLLED(i, count) \
  HWY_UNROLL(8)                     \
  for (int i = 0; i < (count); ++i)
// Without vectors, the lines of a grid do not repay that code.
#if HWY_TARGET == HWY_SCALAR
#define SARDONYX_EACH_LINE(i, count) \
  HWY_UNROLL(1)                      \
  for (int i = 0; i < (count); ++i)
#else
#define SARDONYX_EACH_LINE SARDONYX_UNROLLED
#endif
// NOLINTEND(bugprone-macro-parentheses)

template <int kPairs>
struct Points {
  static constexpr double at(int pair) {
    constexpr double kByCount[3][3] = {{1}, {0.625, 1.5}, {0.5, 1, 2}};
    return kByCount[kPairs - 1][pair];
  }

  /// The coefficients, in x^2, of the product of (x^2 - p^2) over all pairs but `skipped`.
  static constexpr std::array<double, kPairs + 1> vanishing(int skipped) {
    std::array<double, kPairs + 1> coefficients{1};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int j = kPairs; j >= 0 && pair != skipped; --j) {
        coefficients[j] = (j > 0 ? coefficients[j - 1] : 0) - at(pair) * at(pair) * coefficients[j];
      }
    }
    return coefficients;
  }

  struct Tables {
    float all[kPairs + 1];
    float others[kPairs][kPairs + 1];
    float powers[kPairs][8];
    /// The powers over the Lagrange denominator of the pair.
    float scaled_powers[kPairs][8];
  };
  static constexpr Tables tables() {
    Tables made{};
    for (int j = 0; j <= kPairs; ++j) made.all[j] = static_cast<float>(vanishing(-1)[j]);
    for (int pair = 0; pair < kPairs; ++pair) {
      const double square = at(pair) * at(pair);
      double denominator = 2 * square;
      for (int other = 0; other < kPairs; ++other)
        denominator *= other == pair ? 1 : square - at(other) * at(other);
      for (int j = 0; j <= kPairs; ++j) made.others[pair][j] = static_cast<float>(vanishing(pair)[j]);
      double power = 1;
      for (int k = 0; k < 8; ++k, power *= at(pair)) {
        made.powers[pair][k] = static_cast<float>(power);
        made.scaled_powers[pair][k] = static_cast<float>(power / denominator);
      }
    }
    return made;
  }
};

/// The transforms along one axis.
template <int kPairs, int kKernel>
struct Axis {
  static constexpr int kTaps = kKernel;
  static constexpr int kPoints = 2 * kPairs + 2;
  static constexpr int kOutputs = kPoints - kTaps + 1;
  static constexpr auto kTables = Points<kPairs>::tables();

  /// The sum of `coefficients[j] * d[2 j]` up to `kDegree`, whose coefficient is 1.
  template <int kDegree>
  static HWY_INLINE Floats every_other(const float* coefficients, const Floats* d) {
    Floats sum = d[2 * kDegree];
    SARDONYX_UNROLLED(j, kDegree) sum = hn::MulAdd(splat(coefficients[j]), d[2 * j], sum);
    return sum;
  }

  static HWY_INLINE void input(const Floats* d, Floats* v) {
    v[0] = every_other<kPairs>(kTables.all, d);
    SARDONYX_UNROLLED(pair, kPairs) {
      const Floats even = every_other<kPairs - 1>(kTables.others[pair], d + 2);
      const Floats odd = every_other<kPairs - 1>(kTables.others[pair], d + 1);
      v[1 + 2 * pair] = hn::MulAdd(splat(kTables.powers[pair][1]), odd, even);
      v[2 + 2 * pair] = hn::NegMulAdd(splat(kTables.powers[pair][1]), odd, even);
    }
    v[kPoints - 1] = every_other<kPairs>(kTables.all, d + 1);
  }

  static HWY_INLINE void weights(const Floats* g, Floats* u) {
    u[0] = hn::Mul(g[0], splat(1 / kTables.all[0]));
    SARDONYX_UNROLLED(pair, kPairs) {
      Floats by_parity[2] = {hn::Zero(kF32), hn::Zero(kF32)};
      SARDONYX_UNROLLED(k, kTaps)
      by_parity[k % 2] = hn::MulAdd(splat(kTables.scaled_powers[pair][k]), g[k], by_parity[k % 2]);
      u[1 + 2 * pair] = hn::Add(by_parity[0], by_parity[1]);
      u[2 + 2 * pair] = hn::Sub(by_parity[0], by_parity[1]);
    }
    u[kPoints - 1] = g[kTaps - 1];
  }

  /// A tap is the first output's response to an impulse at it.
  static constexpr auto kSharesOfTaps = [] {
    std::array<std::array<float, kPoints>, kTaps> shares{};
    for (int tap = 0; tap < kTaps - 1; ++tap) {
      shares[tap][0] = tap % 2 == 0 ? kTables.all[tap / 2] : 0;
      for (int pair = 0; pair < kPairs && tap > 0; ++pair) {
        const float share = kTables.others[pair][(tap - 1) / 2] * kTables.powers[pair][tap % 2];
        shares[tap][1 + 2 * pair] = share;
        shares[tap][2 + 2 * pair] = tap % 2 == 0 ? share : -share;
      }
    }
    shares[kTaps - 1][kPoints - 1] = 1;
    return shares;
  }();

  static HWY_INLINE void output(const Floats* m, Floats* y) {
    y[0] = m[0];
    y[kOutputs - 1] = m[kPoints - 1];
    SARDONYX_UNROLLED(pair, kPairs) {
      const Floats by_parity[2] = {hn::Add(m[1 + 2 * pair], m[2 + 2 * pair]),
                                   hn::Sub(m[1 + 2 * pair], m[2 + 2 * pair])};
      SARDONYX_UNROLLED(k, kOutputs) {
        const Floats power = splat(kTables.powers[pair][k]);
        const bool is_first_term = pair == 0 && k > 0 && k < kOutputs - 1;
        y[k] = k == 0          ? hn::Add(by_parity[0], y[0])
               : is_first_term ? hn::Mul(power, by_parity[k % 2])
                               : hn::MulAdd(power, by_parity[k % 2], y[k]);
      }
    }
  }
};

/// An axis that the kernel does not extend on.
struct Flat {
  static constexpr int kTaps = 1;
  static constexpr int kPoints = 1;
  static constexpr int kOutputs = 1;
  static constexpr std::array<std::array<float, 1>, 1> kSharesOfTaps{{{1}}};
  static HWY_INLINE void input(const Floats* d, Floats* v) { *v = *d; }
  static HWY_INLINE void weights(const Floats* g, Floats* u) { *u = *g; }
  static HWY_INLINE void output(const Floats* m, Floats* y) { *y = *m; }
};

/// Transforms each column of a grid and then each row. `read` and `write` take row-major positions.
template <int kRowsIn, int kRowsOut, int kColumnsIn, int kColumnsOut, auto kDown, auto kAcross, class Read,
          class Write>
HWY_INLINE void transform_grid(const Read& read, const Write& write) {
  Floats halfway[kRowsOut][kColumnsIn];
  SARDONYX_EACH_LINE(j, kColumnsIn) {
    Floats column[kRowsIn];
    Floats transformed[kRowsOut];
    SARDONYX_UNROLLED(i, kRowsIn) column[i] = read(i * kColumnsIn + j);
    kDown(column, transformed);
    SARDONYX_UNROLLED(i, kRowsOut) halfway[i][j] = transformed[i];
  }
  SARDONYX_EACH_LINE(i, kRowsOut) {
    Floats transformed[kColumnsOut];
    kAcross(halfway[i], transformed);
    SARDONYX_UNROLLED(j, kColumnsOut) write(i * kColumnsOut + j, transformed[j]);
  }
}

/// The sum of a grid of rows, each times its shares down and across.
HWY_NOINLINE void combine(std::span<const float> down, std::span<const float> across, const float* points,
                          int64_t point_stride, int64_t count, float* sums) {
  std::fill_n(sums, count, 0.0F);
  for (const float row_share : down) {
    for (const float column_share : across) {
      const float share = row_share * column_share;
      for (int64_t i = 0; i < count && share != 0; i += kLanes)
        store(hn::MulAdd(splat(share), load(points + i), load(sums + i)), sums + i);
      points += point_stride;
    }
  }
}

/// Magnitudes are compared by their bits, which puts NaN above infinity.
template <int kAtOnce>
HWY_NOINLINE void prominent_pixels(const float* const* pixels, int64_t parts, int points, int64_t channels,
                                   uint64_t* bits) {
  constexpr hn::RebindToSigned<FloatTag> kBits;
  constexpr auto kTooLarge = std::bit_cast<int32_t>(0x1p64F);
  constexpr int32_t kRatio = std::bit_cast<int32_t>(kWidestRatio) - std::bit_cast<int32_t>(1.0F);
  using Bits = hn::Vec<decltype(kBits)>;
  Bits by_pixel[kMostWinogradPixels];
  Bits overall = hn::Zero(kBits);
  for (int first = 0; first < parts * points; first += kAtOnce) {
    Bits most[kAtOnce];
    SARDONYX_UNROLLED(i, kAtOnce) most[i] = hn::Zero(kBits);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      SARDONYX_UNROLLED(i, kAtOnce)
      most[i] = hn::Max(most[i], hn::BitCast(kBits, hn::Abs(load(pixels[first + i] + channel))));
    }
    SARDONYX_UNROLLED(i, kAtOnce) overall = hn::Max(overall, by_pixel[first + i] = most[i]);
  }
  const int32_t largest = hn::GetLane(hn::MaxOfLanes(kBits, overall));
  // Zeros are prominent among zeros only.
  const Bits faint = hn::Set(kBits, largest >= kTooLarge ? largest
                                    : largest == 0       ? -1
                                                         : std::max(largest - kRatio, 0));
  for (int64_t part = 0; part < parts; ++part) {
    uint64_t prominent = 0;
    for (int i = points; i-- > 0;)
      prominent = 2 * prominent + !hn::AllFalse(kBits, hn::Gt(by_pixel[part * points + i], faint));
    bits[part] = prominent;
  }
}

#undef SARDONYX_EACH_LINE
#undef SARDONYX_UNROLLED

template <class Down, class Across>
struct Form {
  static void weights(const float* taps, int64_t channels, int64_t width, float* points,
                      int64_t point_stride) {
    for (int64_t channel = 0; channel < channels;
         ++channel, taps += Down::kTaps * Across::kTaps * width, points += width) {
      for (int64_t lane = 0; lane < width; lane += kLanes) {
        transform_grid<Down::kTaps, Down::kPoints, Across::kTaps, Across::kPoints, &Down::weights,
                       &Across::weights>([&](int i) HWY_ATTR { return load(taps + i * width + lane); },
                                         [&](int i, Floats value)
                                             HWY_ATTR { store(value, points + i * point_stride + lane); });
      }
    }
  }

  static void tap(int64_t tap, const float* points, int64_t point_stride, int64_t count, float* taps) {
    combine(Down::kSharesOfTaps[tap / Across::kTaps], Across::kSharesOfTaps[tap % Across::kTaps], points,
            point_stride, count, taps);
  }

  static void prominent(const float* const* pixels, int64_t parts, int64_t channels, uint64_t* bits) {
    constexpr int kAtOnce = Across::kPoints % 4 == 0 ? 4 : Across::kPoints;
    prominent_pixels<kAtOnce>(pixels, parts, Down::kPoints * Across::kPoints, channels, bits);
  }

  static void input(const float* const* pixels, int64_t channels, float* points, int64_t point_stride) {
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      float* to = points + channel;
      transform_grid<Down::kPoints, Down::kPoints, Across::kPoints, Across::kPoints, &Down::input,
                     &Across::input>([&](int i) HWY_ATTR { return load(pixels[i] + channel); },
                                     [&](int /*i*/, Floats value) HWY_ATTR {
                                       store(value, to);
                                       to += point_stride;
                                     });
    }
  }

  static void output(const float* points, int64_t point_stride, int64_t channels, const float* bias,
                     const float* const* residuals, const Activation& activation, float* const* pixels) {
    const bool clips = activation.kind == Activation::Kind::kClip;
    const Floats low = splat(clips ? activation.alpha : -std::numeric_limits<float>::infinity());
    const Floats high = splat(clips ? activation.beta : std::numeric_limits<float>::infinity());
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const Floats offset = load(bias + channel);
      transform_grid<Down::kPoints, Down::kOutputs, Across::kPoints, Across::kOutputs, &Down::output,
                     &Across::output>(
          [&](int i) HWY_ATTR { return load(points + i * point_stride + channel); },
          [&](int i, Floats value) HWY_ATTR {
            store(clamp(hn::Add(hn::Add(value, offset), load(residuals[i] + channel)), low, high),
                  pixels[i] + channel);
          });
    }
    for (int i = 0; i < Down::kOutputs * Across::kOutputs && activation.kind > Activation::Kind::kClip; ++i) {
      activate(activation, pixels[i], pixels[i], channels);
    }
  }

  static constexpr WinogradTransforms kTransforms{
      Down::kPoints > 1 ? 2 : 1, Across::kPoints, Across::kTaps, &weights, &tap, &prominent, &input, &output};
};

}  // namespace

const WinogradTransforms& winograd_transforms(WinogradForm form) {
  static constexpr WinogradTransforms kForms[] = {
      Form<Axis<1, 3>, Axis<1, 3>>::kTransforms, Form<Axis<2, 3>, Axis<2, 3>>::kTransforms,
      Form<Flat, Axis<2, 3>>::kTransforms,       Form<Flat, Axis<3, 4>>::kTransforms,
      Form<Flat, Axis<3, 5>>::kTransforms,
  };
  return kForms[static_cast<int>(form)];
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const WinogradTransforms& winograd_transforms(WinogradForm form) {
  return SARDONYX_DISPATCH(winograd_transforms)(form);
}

}  // namespace sardonyx::kernels
#endif
