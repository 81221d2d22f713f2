#include "kernels/gemm/paired_gemm.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "kernels/gemm/paired_parts.h"

namespace sardonyx::kernels {
namespace {

#if defined(__x86_64__) && !defined(SARDONYX_WITHOUT_AVX2)
constexpr bool kHasTile = true;
#else
constexpr bool kHasTile = false;
#endif

bool has_tile_for(int64_t depth, int64_t columns) {
  return kHasTile && f32_tile().features == kAvx2 && depth > 0 && columns > 0 && depth % paired::kUnit == 0 &&
         columns % panel_width() == 0;
}

/// From a few panels, since `scale_panel` checks that they suit each column. False if a row is too faint.
bool choose_depth_scales(const PackedMatrix& b, float* scales) {
  constexpr int64_t kSamples = 4;
  constexpr float kLeastShare = 0x1p-40F;
  const int64_t width = panel_width();
  float total = 0;
  for (int64_t k = 0; k < b.depth; ++k) {
    float sum = 0;
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      const float* row = b.data + b.columns / width * sample / kSamples * b.panel_stride + k * width;
      for (int64_t j = 0; j < width; ++j) sum += std::abs(row[j]);
    }
    total += scales[k] = sum;
  }
  for (float& scale : std::span(scales, b.depth)) {
    const float share = scale / total * static_cast<float>(b.depth);
    if (std::isnan(share) || share < kLeastShare) return false;
    scale = paired::power_of_two_near(share);
  }
  return true;
}

/// `to` holds the panels.
bool scale_weights(const PairedMatrix& b, float* to, Workspace& workspace) {
  const auto writable = [&](const float* part) { return to + (part - b.data); };
  const ScratchScope scope(workspace);
  if (!choose_depth_scales(b, writable(b.depth_scales))) return false;
  auto* inverses = workspace.scratch<float>(b.depth);
  std::transform(b.depth_scales, b.depth_scales + b.depth, inverses, [](float scale) { return 1 / scale; });
  const float squares = std::inner_product(b.depth_scales, b.depth_scales + b.depth, b.depth_scales, 0.0F);
  const paired::DepthScaling scaling{inverses, std::sqrt(squares / static_cast<float>(b.depth))};
  const int64_t width = panel_width();
  std::atomic<bool> is_fit = true;
  workspace.parallel_ranges(b.columns / width, b.depth * width, [&](int64_t begin, int64_t end) {
    for (int64_t column = begin * width; column < end * width && is_fit; column += width) {
      if constexpr (kHasTile) {
        if (!paired::scale_panel(to + column * b.depth, b.depth, scaling, writable(b.column_scales) + column,
                                 writable(b.pair_sums) + column, b.columns))
          is_fit = false;
      }
    }
  });
  return is_fit;
}

}  // namespace

bool pairing_pays(int64_t depth, int64_t columns) {
  // Scaling a row costs as much as pairing saves on some 50 columns.
  return may_use(kSpareAdders) && has_tile_for(depth, columns) && depth >= 64 && columns >= 128;
}

PairedMatrix::PairedMatrix(const float* packed, int64_t matrix_depth, int64_t matrix_columns)
    : PackedMatrix{packed, matrix_depth, matrix_columns, matrix_depth * panel_width()},
      column_scales(packed + packed_size(depth, columns)),
      depth_scales(column_scales + columns),
      pair_sums(depth_scales + depth),
      is_paired(pair_sums + paired::part_count(depth) * columns) {}

int64_t paired_size(int64_t depth, int64_t columns) {
  return packed_size(depth, columns) + columns + depth + paired::part_count(depth) * columns + 1;
}

PairedMatrix pack_paired(Matrix<float> b, int64_t depth, int64_t columns, float* to, Workspace& workspace) {
  const PairedMatrix packed(to, depth, columns);
  float* end = to + paired_size(depth, columns);
  if (has_tile_for(depth, columns)) {
    pack_matrix(b, depth, columns, to, workspace);
    end[-1] = 1;
    if (scale_weights(packed, to, workspace)) return packed;
  }
  pack_matrix(b, depth, columns, to, workspace);
  std::fill(to + packed_size(depth, columns), end, 0.0F);
  return packed;
}

void gemm(int64_t rows, const float* a, int64_t a_stride, const PairedMatrix& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace) {
  if (*b.is_paired == 0) return gemm(rows, a, a_stride, PackedMatrix(b), c, c_stride, epilogue, workspace);
  if constexpr (kHasTile) {
    const FloatOutput output{c, c_stride, epilogue};
    // With fewer, the time goes into reading the weights.
    constexpr int64_t kLeastRows = 12;
    if (rows < kLeastRows)
      return paired::multiply_plainly({a, a_stride}, b, {0, rows, 0, b.columns}, 0, b.depth, output,
                                      workspace);
    Tile tile = f32_tile();
    tile.rows = paired::kTileRows;
    const int64_t parts = paired::part_count(b.depth);
    const Product product{.tile = tile,
                          .size = {rows, b.columns, b.depth},
                          .output = output,
                          .depth_parts = parts,
                          .row_floats = b.depth / parts,
                          .row_setup = 0.4};
    for_each_block(product, workspace, [&](const RowBlock& block, Workspace& local) {
      block.for_each_strip(
          [&](const Strip& strip) { paired::multiply_strip({a, a_stride}, b, strip, local); });
    });
  }
}

}  // namespace sardonyx::kernels
