// Products of matrices that were not packed in advance.

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/stop_checks.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/plain_tiles.h"
#include "kernels/vector/strided_copy.h"

namespace sardonyx::kernels {
namespace {

/// Up to so many multiply-adds take less time than to choose a method.
constexpr int64_t kTinyProduct = 256;
/// So few rows do not repay the packing of the right-hand side.
constexpr int64_t kFewRows = 12;
/// Half of a first-level cache.
constexpr int64_t kCachedBytes = 16 << 10;

template <class T>
void multiply_tiny(const PlainProduct& product) {
  const auto [size, a, b, c, c_row_stride, c_column_stride] = product;
  for (int64_t i = 0; i < size.rows; ++i) {
    for (int64_t j = 0; j < size.columns; ++j) {
      T sum = 0;
      for (int64_t k = 0; k < size.depth; ++k) {
        sum += *reinterpret_cast<const T*>(a.data + i * a.row_stride + k * a.column_stride) *
               *reinterpret_cast<const T*>(b.data + k * b.row_stride + j * b.column_stride);
      }
      *reinterpret_cast<T*>(c + i * c_row_stride + j * c_column_stride) = sum;
    }
  }
}

/// A dense copy of `rows` by `columns` elements, in rows of `row_bytes`.
Matrix<std::byte> copy_of(Matrix<std::byte> from, int64_t rows, int64_t columns, int64_t element_bytes,
                          std::byte* to, int64_t row_bytes, Workspace& workspace) {
  StridedCopy(1, {{rows, columns, element_bytes}}, {{from.row_stride, from.column_stride, 1}},
              {{row_bytes, element_bytes, 1}})
      .run(from.data, to, workspace);
  return {to, row_bytes, element_bytes};
}

/// Cuts a product for the plain tiles. Sums are split where the shape says, whatever the threads.
class PlainDriver {
 public:
  explicit PlainDriver(const PlainTiles& tiles)
      : tiles_(tiles), bytes_(tiles.element_bytes), panel_(2 * tiles.lanes) {}

  /// False if the product has too many rows and columns, or `b` lies the wrong way.
  bool multiply_if_thin(const PlainProduct& given, Workspace& workspace) const {
    for (const PlainProduct& product : {given, given.transposed()}) {
      const auto [rows, columns, depth] = product.size;
      if (rows > std::min(columns, kFewRows)) continue;
      // Each result of a dot product costs a sum across lanes.
      if (product.b.row_stride == bytes_ && rows <= kFewRows / 2 && depth > rows * tiles_.lanes) {
        multiply_along_depth(product, workspace);
        return true;
      }
      if (product.b.column_stride == bytes_ && product.c_column_stride == bytes_ && columns >= panel_) {
        multiply_along_rows(product, workspace);
        return true;
      }
    }
    return false;
  }

  void multiply_along_rows(const PlainProduct& product, Workspace& workspace) const {
    const auto [rows, columns, depth] = product.size;
    const int64_t blocks = ceil_div(rows, kBlockRows);
    const int64_t panels = ceil_div(columns, panel_);
    const double cost = static_cast<double>((rows + 4) * panels) * static_cast<double>(depth + 4);
    const int64_t tasks = std::min<int64_t>(workspace.task_count(cost), workspace.threads());
    const int64_t groups = std::min(panels, ceil_div(tasks, blocks));
    const auto item_cost = static_cast<int64_t>(cost / static_cast<double>(blocks * groups));
    workspace.parallel_ranges(blocks * groups, item_cost, [&](int64_t begin, int64_t end, Workspace& local) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t row = item / groups * kBlockRows;
        const int64_t first = panels * (item % groups) / groups * panel_;
        const int64_t last = std::min(panels * (item % groups + 1) / groups * panel_, columns);
        const bool in_place = product.b.column_stride == bytes_ &&
                              (rows <= kFewRows || depth * product.b.row_stride <= 2 * kCachedBytes);
        multiply_block(product.part({row, first, 0}, {std::min(kBlockRows, rows - row), last - first, depth}),
                       in_place, local);
      }
    });
  }

 private:
  static constexpr int64_t kBlockRows = 256;

  void multiply_along_depth(PlainProduct product, Workspace& workspace) const {
    const auto [rows, columns, depth] = product.size;
    const ScratchScope scope(workspace);
    if (product.a.column_stride != bytes_) {
      auto* copy = workspace.scratch<std::byte>(rows * depth * bytes_);
      product.a = copy_of(product.a, rows, depth, bytes_, copy, depth * bytes_, workspace);
    }
    workspace.parallel_ranges(
        ceil_div(columns, 4), (rows + 2) * (4 * depth / tiles_.lanes + 10), [&](int64_t begin, int64_t end) {
          const ProductSize size{product.size.rows, std::min(4 * end, product.size.columns) - 4 * begin,
                                 product.size.depth};
          tiles_.along_depth(product.part({0, 4 * begin, 0}, size));
        });
  }

  void multiply_block(const PlainProduct& block, bool in_place, Workspace& workspace) const {
    const auto [rows, columns, depth] = block.size;
    StopChecks checks(workspace);
    // A wide `b` is read as eight streams, while a stretch of the result stays in the cache.
    const int64_t whole = in_place ? columns - columns % panel_ : 0;
    const int64_t stretch = round_up(kCachedBytes / std::min<int64_t>(rows, 8) / bytes_, 2 * panel_);
    const int64_t band = std::max<int64_t>(2 * kCachedBytes / block.b.row_stride, 8);
    for (int64_t column = 0; column < whole; column += stretch) {
      for (int64_t k = 0; k < depth; k += band) {
        const ProductSize size{rows, std::min(stretch, whole - column), std::min(band, depth - k)};
        tiles_.along_rows(block.part({0, column, k}, size), k > 0);
        checks.count(rows * size.columns * size.depth);
      }
    }
    for (int64_t column = whole; column < columns; column += panel_)
      multiply_panel(block.part({0, column, 0}, {rows, std::min(panel_, columns - column), depth}),
                     workspace);
  }

  /// Copies `b` a band at a time. If it is narrower than a panel, the result too goes through a copy.
  void multiply_panel(const PlainProduct& panel, Workspace& workspace) const {
    const auto [rows, columns, depth] = panel.size;
    const int64_t row_bytes = panel_ * bytes_;
    const int64_t band = std::min(depth, kCachedBytes / row_bytes);
    const ScratchScope scope(workspace);
    auto* terms = workspace.scratch<std::byte>(band * row_bytes);
    PlainProduct padded = panel;
    if (columns < panel_) {
      std::memset(terms, 0, band * row_bytes);
      padded.c = workspace.scratch<std::byte>(rows * row_bytes);
      padded.c_row_stride = row_bytes;
    }
    for (int64_t k = 0; k < depth; k += band) {
      workspace.check_stop();
      PlainProduct part = padded.part({0, 0, k}, {rows, panel_, std::min(band, depth - k)});
      part.b = copy_of(part.b, part.size.depth, columns, bytes_, terms, row_bytes, workspace);
      tiles_.along_rows(part, k > 0);
    }
    if (columns < panel_)
      copy_of({padded.c, row_bytes, bytes_}, rows, columns, bytes_, panel.c, panel.c_row_stride, workspace);
  }

  const PlainTiles& tiles_;
  int64_t bytes_;
  /// The columns of a tile.
  int64_t panel_;
};

void multiply_packing(ProductSize size, Matrix<float> a, Matrix<float> b, float* c, int64_t c_stride,
                      Workspace& workspace) {
  const ScratchScope scope(workspace);
  if (a.column_stride != 1 && size.depth > 1) {
    auto* rows = workspace.scratch<float>(size.rows * size.depth);
    StridedCopy(sizeof(float), {{size.rows, size.depth}}, {{a.row_stride, a.column_stride}},
                {{size.depth, 1}})
        .run(a.data, rows, workspace);
    a = {rows, size.depth};
  }
  const auto pack = [&](int64_t first, int64_t count, Workspace& local) {
    return pack_matrix({b.data + first * b.column_stride, b.row_stride, b.column_stride}, size.depth, count,
                       local.scratch<float>(packed_size(size.depth, count)), local);
  };
  constexpr int64_t kGroupFloats = 48 << 10;
  const int64_t group = round_up(kGroupFloats / size.depth + 1, 4 * panel_width());
  gemm_packing(size, a.data, a.row_stride, group, pack, {c, c_stride}, workspace);
}

/// False if it leaves the product to the packed tile, which only floats have.
[[gnu::noinline]] bool multiply_plainly(const PlainProduct& product, const PlainTiles& tiles,
                                        void (*tiny)(const PlainProduct&), bool may_pack,
                                        Workspace& workspace) {
  const auto [rows, columns, depth] = product.size;
  if (rows == 0 || columns == 0) return true;
  if (depth <= kTinyProduct && rows * columns * depth <= kTinyProduct) {
    tiny(product);
    return true;
  }
  const PlainDriver driver(tiles);
  if (driver.multiply_if_thin(product, workspace)) return true;
  // A shallow product waits for its stores, which go better along rows than down panels.
  const bool is_shallow =
      depth <= 4 && columns >= 16 * tiles.lanes && product.b.column_stride == tiles.element_bytes;
  if (may_pack && !is_shallow) return false;
  driver.multiply_along_rows(product, workspace);
  return true;
}

}  // namespace

template <class T>
void multiply(ProductSize size, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, Workspace& workspace) {
  constexpr int64_t kBytes = sizeof(T);
  constexpr bool kMayPack = std::is_same_v<T, float>;
  const auto in_bytes = [](Matrix<T> matrix) {
    return Matrix<std::byte>{reinterpret_cast<const std::byte*>(matrix.data), matrix.row_stride * kBytes,
                             matrix.column_stride * kBytes};
  };
  const PlainProduct product{
      size, in_bytes(a), in_bytes(b), reinterpret_cast<std::byte*>(c), c_stride * kBytes, kBytes};
  if (multiply_plainly(product, plain_tiles<T>(), multiply_tiny<T>, kMayPack, workspace)) return;
  if constexpr (kMayPack) multiply_packing(size, a, b, c, c_stride, workspace);
}

template void multiply(ProductSize, Matrix<float>, Matrix<float>, float*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<double>, Matrix<double>, double*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<uint32_t>, Matrix<uint32_t>, uint32_t*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<uint64_t>, Matrix<uint64_t>, uint64_t*, int64_t, Workspace&);

}  // namespace sardonyx::kernels
