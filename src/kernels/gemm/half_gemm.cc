#include "kernels/gemm/half_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/gemm/f32_product.h"
#include "kernels/vector/convert.h"

namespace sardonyx::kernels {
namespace {

struct Packer {
  HalfFormat format;
  HalfSource source;
  uint16_t* panels;
  int64_t width = panel_width();

  /// `count` of the source's elements from `first` on, as halves.
  void read(int64_t first, int64_t count, uint16_t* to, Workspace& workspace) const {
    const auto* bytes = static_cast<const std::byte*>(source.data);
    if (!source.has_floats) {
      std::memcpy(to, bytes + first * sizeof *to, count * sizeof *to);
      return;
    }
    const ScratchScope scope(workspace);
    auto* aligned = workspace.scratch<float>(count);
    std::memcpy(aligned, bytes + first * sizeof(float), count * sizeof(float));
    (format.is_bfloat16 ? float_to_bfloat16 : float_to_float16)(aligned, to, count);
  }

  /// A band of rows at a time, so that each page of the source is visited once.
  void pack_rows(int64_t first, int64_t end, Workspace& workspace) const {
    constexpr int64_t kBand = 16;
    const int64_t padded = end - first;
    const int64_t count = std::min(end, format.columns) - first;
    auto* band = workspace.scratch<uint16_t>(kBand * padded);
    for (int64_t top = 0; top < format.depth; top += kBand) {
      workspace.check_stop();
      const int64_t rows = std::min(kBand, format.depth - top);
      for (int64_t k = 0; k < rows; ++k) {
        read((top + k) * format.columns + first, count, band + k * padded, workspace);
        std::fill(band + k * padded + count, band + (k + 1) * padded, 0);
      }
      for (int64_t j = 0; j < padded; j += width) {
        uint16_t* to = panels + (first + j) * format.depth + top * width;
        for (int64_t k = 0; k < rows; ++k) std::copy_n(band + k * padded + j, width, to + k * width);
      }
    }
  }

  void pack_columns(int64_t first, int64_t end, Workspace& workspace) const {
    auto* column = workspace.scratch<uint16_t>(format.depth);
    for (int64_t j = first; j < end; ++j) {
      if (j % width == 0) workspace.check_stop();
      if (j < format.columns) {
        read(j * format.depth, format.depth, column, workspace);
      } else {
        std::fill_n(column, format.depth, 0);
      }
      uint16_t* to = panels + (j - j % width) * format.depth + j % width;
      for (int64_t k = 0; k < format.depth; ++k) to[k * width] = column[k];
    }
  }
};

}  // namespace

void read_column(const PackedHalves& b, int64_t column, float* to) {
  const int64_t width = panel_width();
  const uint16_t* from = b.data + (column - column % width) * b.depth + column % width;
  std::array<uint16_t, 256> halves;
  for (int64_t first = 0; first < b.depth; first += std::ssize(halves)) {
    const int64_t count = std::min<int64_t>(std::ssize(halves), b.depth - first);
    for (int64_t k = 0; k < count; ++k) halves[k] = from[(first + k) * width];
    (b.is_bfloat16 ? bfloat16_to_float : float16_to_float)(halves.data(), to + first, count);
  }
}

PackedHalves pack_halves(HalfFormat format, HalfSource source, uint16_t* to, Workspace& workspace) {
  const Packer packer{format, source, to};
  const int64_t width = packer.width;
  const auto pack = source.is_transposed ? &Packer::pack_columns : &Packer::pack_rows;
  if (format.depth > 0) {
    workspace.parallel_ranges(ceil_div(format.columns, width), format.depth * width,
                              [&](int64_t begin, int64_t end, Workspace& local) {
                                const ScratchScope scope(local);
                                (packer.*pack)(begin * width, end * width, local);
                              });
  }
  return {format, to};
}

void gemm(int64_t rows, const float* a, int64_t a_stride, const PackedHalves& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace) {
  const Tile& tile = half_tile(b.is_bfloat16 ? Operands::kF32Bf16 : Operands::kF32F16);
  const Product product = float_product(tile, {rows, b.columns, b.depth}, 1, {c, c_stride, epilogue});
  const int64_t parts = product.depth_parts;
  for_each_block(product, workspace, [&](const RowBlock& block, Workspace& local) {
    std::array<const float*, kMostBlockRows> row_starts;
    for (int64_t i = 0; i < block.rows; ++i) row_starts[i] = a + (block.first_row + i) * a_stride;
    auto* widened = local.scratch<float>((b.depth / parts + 2 * kDepthUnit) * tile.columns);
    block.for_each_strip([&](const Strip& strip) {
      const int64_t start = cut(b.depth, kDepthUnit, parts, strip.depth_part);
      const int64_t end = cut(b.depth, kDepthUnit, parts, strip.depth_part + 1);
      tile.multiply(HalfStrip{
          {.row_starts = row_starts.data(),
           .rows = strip.rows,
           .segment_offsets = &start,
           .segments = 1,
           .segment_length = end - start,
           .b = nullptr,
           .panel_stride = b.depth * tile.columns,
           .columns = strip.columns,
           .next_b = nullptr,
           .output = strip.output},
          b.data + strip.first_column * b.depth + start * tile.columns,
          widened,
      });
    });
  });
}

}  // namespace sardonyx::kernels
