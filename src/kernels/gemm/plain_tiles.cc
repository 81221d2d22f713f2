#include "kernels/gemm/plain_tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/plain_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

// A tile that reaches past the last row or column takes that one again, and so writes the same result twice.

template <class T>
struct Tiles {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag = {};
  static constexpr int64_t kCount = hn::MaxLanes(kTag);
  static constexpr int64_t kBytes = kCount * sizeof(T);

  static HWY_INLINE Vector read(const std::byte* from) {
    return hn::LoadU(kTag, reinterpret_cast<const T*>(from));
  }

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    if constexpr (std::is_floating_point_v<T>) {
      return hn::MulAdd(a, b, sum);
    } else {
      return hn::Add(hn::Mul(a, b), sum);
    }
  }

  /// Covers the bytes of a row from `column` on, as long as `kVectors` more fit, and returns the next.
  template <int kRows, int kVectors>
  static HWY_NOINLINE int64_t cover_rows(const PlainProduct& product, int64_t row, int64_t column,
                                         bool adds) {
    const auto [size, a, b, c, c_stride, unused] = product;
    const std::byte* factors[kRows];
    std::byte* results[kRows];
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      factors[r] = a.data + std::min(row + r, size.rows - 1) * a.row_stride;
      results[r] = c + std::min(row + r, size.rows - 1) * c_stride;
    }
    for (; column + kVectors * kBytes <= size.columns * int64_t{sizeof(T)}; column += kVectors * kBytes) {
      Vector sums[kRows * kVectors];
      HWY_UNROLL(8)
      for (Vector& sum : sums) sum = hn::Zero(kTag);
      const std::byte* terms = b.data + column;
      for (int64_t k = 0, at = 0; k < size.depth; ++k, at += a.column_stride, terms += b.row_stride) {
        HWY_UNROLL(8)
        for (int i = 0; i < kRows * kVectors; ++i) {
          const Vector factor = hn::Set(kTag, *reinterpret_cast<const T*>(factors[i / kVectors] + at));
          sums[i] = multiply_add(factor, read(terms + i % kVectors * kBytes), sums[i]);
        }
      }
      if (adds) {
        HWY_UNROLL(8)
        for (int i = 0; i < kRows * kVectors; ++i)
          sums[i] = hn::Add(sums[i], read(results[i / kVectors] + column + i % kVectors * kBytes));
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kRows * kVectors; ++i)
        hn::StoreU(sums[i], kTag,
                   reinterpret_cast<T*>(results[i / kVectors] + column + i % kVectors * kBytes));
    }
    return column;
  }

  static void along_rows(const PlainProduct& product, bool adds) {
    for (int64_t row = 0; row < product.size.rows; row += 4) {
      int64_t column = 0;
      if constexpr (std::is_same_v<T, float> && kCount > 1) {
        if (row + 2 >= product.size.rows) column = cover_rows<2, 4>(product, row, 0, adds);
      }
      cover_rows<4, 2>(product, row, column, adds);
    }
  }

  static void along_depth(const PlainProduct& product) {
    constexpr int kColumns = 4;
    const auto [size, a, b, c, c_row_stride, c_column_stride] = product;
    // The last vector overlaps the one before it.
    const int64_t last = (size.depth - kCount) * int64_t{sizeof(T)};
    const auto counted = hn::FirstN(kTag, static_cast<size_t>(round_up(size.depth, kCount) - size.depth));
    for (int64_t first = 0; first < size.columns; first += kColumns) {
      const auto column = [&](int j) { return std::min(first + j, size.columns - 1); };
      for (int64_t row = 0; row < size.rows; ++row) {
        const std::byte* factors = a.data + row * a.row_stride;
        const std::byte* terms[kColumns];
        Vector sums[kColumns];
        HWY_UNROLL(4)
        for (int j = 0; j < kColumns; ++j) {
          terms[j] = b.data + column(j) * b.column_stride;
          sums[j] = hn::IfThenZeroElse(counted, hn::Mul(read(factors + last), read(terms[j] + last)));
        }
        for (int64_t k = 0; k < last; k += kBytes) {
          HWY_UNROLL(4)
          for (int j = 0; j < kColumns; ++j)
            sums[j] = multiply_add(read(factors + k), read(terms[j] + k), sums[j]);
        }
        HWY_UNROLL(4)
        for (int j = 0; j < kColumns; ++j) {
          *reinterpret_cast<T*>(c + row * c_row_stride + column(j) * c_column_stride) =
              hn::GetLane(hn::SumOfLanes(kTag, sums[j]));
        }
      }
    }
  }
};

}  // namespace

template <class T>
const PlainTiles& plain_tiles() {
  static constexpr PlainTiles kTiles{sizeof(T), Tiles<T>::kCount, Tiles<T>::along_rows,
                                     Tiles<T>::along_depth};
  return kTiles;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

template <class T>
const PlainTiles& plain_tiles() {
  // Vectors multiply 64-bit integers hardly faster than scalars do.
  if constexpr (std::is_same_v<T, uint64_t>) {
    return HWY_STATIC_DISPATCH(plain_tiles<T>)();
  } else {
    return SARDONYX_DISPATCH(plain_tiles<T>)();
  }
}

template const PlainTiles& plain_tiles<float>();
template const PlainTiles& plain_tiles<double>();
template const PlainTiles& plain_tiles<uint32_t>();
template const PlainTiles& plain_tiles<uint64_t>();

}  // namespace sardonyx::kernels
#endif
