#include "kernels/vector/strided_copy.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/strided_copy.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

// These transpose: a column is contiguous in the source, and a row in the destination. Where the vectors do
// not divide a side, the last one overlaps the one before it.

template <class T = float>
HWY_INLINE const T* elements_at(const std::byte* base, int64_t bytes) {
  return reinterpret_cast<const T*>(base + bytes);
}
template <class T = float>
HWY_INLINE T* elements_at(std::byte* base, int64_t bytes) {
  return reinterpret_cast<T*>(base + bytes);
}

#if HWY_TARGET != HWY_SCALAR
/// For vectors of 128 bits: each round of a perfect shuffle swaps one bit of the row and column numbers.
template <class Tag, int64_t kSide>
HWY_INLINE void transpose_by_shuffles(Tag tag, hn::Vec<Tag> (&square)[kSide]) {
  HWY_UNROLL(4)
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
    hn::Vec<Tag> next[kSide];
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kSide / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(tag, square[i], square[i + kSide / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(tag, square[i], square[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) square[i] = next[i];
  }
}

template <class Tag>
void transpose_in_squares(const StridedCopy::Plane& plane, const std::byte* from, std::byte* to) {
  using T = hn::TFromD<Tag>;
  constexpr Tag kTag;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  const auto [rows, columns, element_bytes] = plane;
  for (int64_t next_row = 0; next_row < rows.size; next_row += kSide) {
    const int64_t row = std::min(next_row, rows.size - kSide);
    for (int64_t next_column = 0; next_column < columns.size; next_column += kSide) {
      const int64_t column = std::min(next_column, columns.size - kSide);
      hn::Vec<Tag> square[kSide];
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kSide; ++i)
        square[i] = hn::LoadU(kTag, elements_at<T>(from, (column + i) * columns.from) + row);
      if constexpr (std::is_same_v<Tag, FloatTag>) {
        transpose_square(square);
      } else {
        transpose_by_shuffles(kTag, square);
      }
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kSide; ++i)
        hn::StoreU(square[i], kTag, elements_at<T>(to, (row + i) * rows.to) + column);
    }
  }
}

/// For `kWidth` columns, whose rows follow each other in the destination.
template <int kWidth>
void interleave(const StridedCopy::Plane& plane, const std::byte* from, std::byte* to) {
  const auto [rows, columns, element_bytes] = plane;
  for (int64_t next = 0; next < rows.size; next += kLanes) {
    const int64_t row = std::min(next, rows.size - kLanes);
    Floats v[kWidth];
    HWY_UNROLL(4)
    for (int i = 0; i < kWidth; ++i) v[i] = load(elements_at(from, i * columns.from) + row);
    float* target = elements_at(to, row * rows.to);
    if constexpr (kWidth == 2) hn::StoreInterleaved2(v[0], v[1], kF32, target);
    if constexpr (kWidth == 3) hn::StoreInterleaved3(v[0], v[1], v[2], kF32, target);
    if constexpr (kWidth == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], kF32, target);
  }
}

/// For `kWidth` rows, whose columns follow each other in the source.
template <int kWidth>
void deinterleave(const StridedCopy::Plane& plane, const std::byte* from, std::byte* to) {
  const auto [rows, columns, element_bytes] = plane;
  for (int64_t next = 0; next < columns.size; next += kLanes) {
    const int64_t column = std::min(next, columns.size - kLanes);
    const float* source = elements_at(from, column * columns.from);
    Floats v[kWidth];
    if constexpr (kWidth == 2) hn::LoadInterleaved2(kF32, source, v[0], v[1]);
    if constexpr (kWidth == 3) hn::LoadInterleaved3(kF32, source, v[0], v[1], v[2]);
    if constexpr (kWidth == 4) hn::LoadInterleaved4(kF32, source, v[0], v[1], v[2], v[3]);
    HWY_UNROLL(4)
    for (int i = 0; i < kWidth; ++i) store(v[i], elements_at(to, i * rows.to) + column);
  }
}

#endif

/// Null if vectors do not suit the plane.
StridedCopy::PlaneCopy choose_transposition([[maybe_unused]] const StridedCopy::Plane& plane) {
#if HWY_TARGET != HWY_SCALAR
  const auto [rows, columns, element_bytes] = plane;
  const int64_t side = std::min(rows.size, columns.size);
  if (element_bytes == 1 && side >= 16) return &transpose_in_squares<hn::Full128<uint8_t>>;
  if (element_bytes == 2 && side >= 8) return &transpose_in_squares<hn::Full128<uint16_t>>;
  if (element_bytes != sizeof(float)) return nullptr;
  if (side >= kLanes) return &transpose_in_squares<FloatTag>;
  if (rows.size >= kLanes && columns.size <= 4 && rows.to == columns.size * element_bytes) {
    return columns.size == 2 ? &interleave<2> : columns.size == 3 ? &interleave<3> : &interleave<4>;
  }
  if (columns.size >= kLanes && rows.size <= 4 && columns.from == rows.size * element_bytes) {
    return rows.size == 2 ? &deinterleave<2> : rows.size == 3 ? &deinterleave<3> : &deinterleave<4>;
  }
  if (side >= 4) return &transpose_in_squares<hn::Full128<float>>;
#endif
  return nullptr;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

using Axis = StridedCopy::Axis;
using Plane = StridedCopy::Plane;

constexpr int64_t kWidestElement = 16;
constexpr int64_t kTileBytes = int64_t{16} * 1024;
/// No shorter than any vector, and whole cache lines on both sides of a transposition.
constexpr int64_t kTransposedTileSide = 64;
/// A tensor has fewer elements than this many axes of size 2 would give it.
constexpr size_t kMostAxes = 64;

void copy_runs(const Plane& plane, const std::byte* from, std::byte* to) {
  const auto [rows, columns, element_bytes] = plane;
  for (int64_t row = 0; row < rows.size; ++row) {
    std::memcpy(to + row * rows.to, from + row * rows.from, columns.size * element_bytes);
  }
}

template <int64_t kBytes>
void copy_one_by_one(const Plane& plane, const std::byte* from, std::byte* to) {
  const bool along_rows = plane.columns.size < 8 && plane.rows.size > plane.columns.size;
  const Axis outer = along_rows ? plane.columns : plane.rows;
  const Axis inner = along_rows ? plane.rows : plane.columns;
  for (int64_t i = 0; i < outer.size; ++i) {
    const std::byte* source = from + i * outer.from;
    std::byte* target = to + i * outer.to;
#pragma GCC unroll 4
    for (int64_t j = 0; j < inner.size; ++j)
      std::memcpy(target + j * inner.to, source + j * inner.from, kBytes);
  }
}

/// Each row repeats one element, for at least `kWidestElement` bytes.
template <int64_t kBytes>
void fill_rows(const Plane& plane, const std::byte* from, std::byte* to) {
  const auto [rows, columns, element_bytes] = plane;
  const int64_t last = columns.size * kBytes - kWidestElement;
  for (int64_t row = 0; row < rows.size; ++row) {
    std::byte pattern[kWidestElement];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kWidestElement; i += kBytes)
      std::memcpy(pattern + i, from + row * rows.from, kBytes);
    std::byte* target = to + row * rows.to;
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += kWidestElement) std::memcpy(target + i, pattern, kWidestElement);
    std::memcpy(target + last, pattern, kWidestElement);
  }
}

bool is_register_sized(int64_t bytes) {
  return bytes <= kWidestElement && std::has_single_bit(static_cast<uint64_t>(bytes));
}

bool is_run(const Axis& axis, int64_t element_bytes) {
  return axis.from == element_bytes && axis.to == element_bytes;
}

StridedCopy::PlaneCopy choose_loop(const Plane& plane, bool transposes) {
  const auto [rows, columns, bytes] = plane;
  if (is_run(columns, bytes)) return &copy_runs;
  if (transposes) {
    if (const auto vectorised = SARDONYX_DISPATCH(choose_transposition)(plane)) return vectorised;
  }
  static constexpr StridedCopy::PlaneCopy kFills[] = {fill_rows<1>, fill_rows<2>, fill_rows<4>, fill_rows<8>,
                                                      fill_rows<16>};
  static constexpr StridedCopy::PlaneCopy kCopies[] = {
      copy_one_by_one<1>, copy_one_by_one<2>, copy_one_by_one<4>, copy_one_by_one<8>, copy_one_by_one<16>};
  const bool fills = columns.from == 0 && columns.to == bytes && columns.size * bytes >= kWidestElement;
  return (fills ? kFills : kCopies)[std::countr_zero(static_cast<uint64_t>(bytes))];
}

/// Puts the axes in the destination's order, and joins neighbours that step as one.
void coalesce(std::vector<Axis>& axes) {
  std::ranges::sort(axes, [](const Axis& a, const Axis& b) { return std::abs(a.to) > std::abs(b.to); });
  size_t kept = 0;
  for (const Axis axis : axes) {
    if (kept > 0 && axes[kept - 1].from == axis.from * axis.size &&
        axes[kept - 1].to == axis.to * axis.size) {
      axes[kept - 1] = {axes[kept - 1].size * axis.size, axis.from, axis.to};
    } else {
      axes[kept++] = axis;
    }
  }
  axes.resize(kept);
}

}  // namespace

StridedCopy::StridedCopy(size_t element_bytes, std::span<const int64_t> shape,
                         std::span<const int64_t> from_strides, std::span<const int64_t> to_strides) {
  if (element_bytes == 0 || std::ranges::find(shape, 0) != shape.end()) return;
  std::vector<Axis>& axes = tile_axes_;
  axes.reserve(shape.size() + 3);
  const auto bytes = static_cast<int64_t>(element_bytes);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1) axes.push_back({shape[i], from_strides[i] * bytes, to_strides[i] * bytes});
  }
  // An element is a run of bytes. The innermost run becomes the element again if a register holds it.
  if (bytes > 1) axes.push_back({bytes, 1, 1});
  coalesce(axes);
  const auto take_last = [&] {
    const Axis last = axes.empty() ? Axis{} : axes.back();
    if (!axes.empty()) axes.pop_back();
    return last;
  };
  const bool widens = !axes.empty() && is_run(axes.back(), 1) && is_register_sized(axes.back().size);
  plane_.element_bytes = widens ? take_last().size : 1;
  plane_.columns = take_last();

  const auto contiguous = std::ranges::find(axes, plane_.element_bytes, &Axis::from);
  const bool transposes = contiguous != axes.end() && plane_.columns.to == plane_.element_bytes &&
                          std::abs(plane_.columns.from) > plane_.element_bytes;
  if (transposes) std::rotate(contiguous, contiguous + 1, axes.end());
  plane_.rows = take_last();
  copy_plane_ = choose_loop(plane_, transposes);
  cut_into_tiles(transposes);
}

void StridedCopy::cut_into_tiles(bool transposes) {
  const auto [rows, columns, bytes] = plane_;
  const int64_t elements = kTileBytes / bytes;
  const int64_t fewest_rows = transposes ? std::min(rows.size, kTransposedTileSide) : 1;
  tile_columns_ = std::min(columns.size, elements / fewest_rows);
  tile_rows_ = std::min(rows.size, std::max(fewest_rows, elements / tile_columns_));
  tile_axes_.push_back({rows.size / tile_rows_, rows.from * tile_rows_, rows.to * tile_rows_});
  tile_axes_.push_back(
      {columns.size / tile_columns_, columns.from * tile_columns_, columns.to * tile_columns_});
  tile_count_ = 1;
  for (const Axis& axis : tile_axes_) tile_count_ *= axis.size;
  const int64_t row_cost = copy_plane_ == &copy_runs ? 8 + tile_columns_ / 8 : tile_columns_;
  tile_cost_ = 16 + tile_rows_ * row_cost;
}

void StridedCopy::run(const void* from, void* to, Workspace& workspace) const {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  if (tile_count_ == 1) return copy_plane_(plane_, source, target);
  workspace.parallel_ranges(tile_count_, tile_cost_,
                            [&](int64_t begin, int64_t end) { copy_tiles(source, target, begin, end); });
}

void StridedCopy::copy_tiles(const std::byte* from, std::byte* to, int64_t begin, int64_t end) const {
  const size_t rank = tile_axes_.size();
  int64_t index[kMostAxes];
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  int64_t rest = begin;
  for (size_t i = rank; i-- > 0;) {
    index[i] = rest == 0 ? 0 : rest % tile_axes_[i].size;
    rest = rest == 0 ? 0 : rest / tile_axes_[i].size;
    from_offset += index[i] * tile_axes_[i].from;
    to_offset += index[i] * tile_axes_[i].to;
  }
  const auto extent = [&](size_t i, int64_t side, int64_t whole) {
    return index[i] + 1 < tile_axes_[i].size ? side : whole - index[i] * side;
  };
  Plane tile = plane_;
  for (int64_t number = begin; number < end; ++number) {
    tile.rows.size = extent(rank - 2, tile_rows_, plane_.rows.size);
    tile.columns.size = extent(rank - 1, tile_columns_, plane_.columns.size);
    copy_plane_(tile, from + from_offset, to + to_offset);
    for (size_t i = rank; i-- > 0;) {
      const Axis& axis = tile_axes_[i];
      const int64_t step = index[i] + 1 < axis.size ? 1 : -index[i];
      index[i] += step;
      from_offset += step * axis.from;
      to_offset += step * axis.to;
      if (step == 1) break;
    }
  }
}

}  // namespace sardonyx::kernels
#endif
