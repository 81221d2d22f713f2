#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <array>

#include "kernels/gemm/f32_product.h"

namespace sardonyx::kernels {
namespace {

void multiply_block(const GatheredRows& a, const PackedMatrix& b, const RowBlock& block) {
  const Tile& tile = block.product.tile;
  const int64_t parts = block.product.depth_parts;
  const int64_t segments = std::ssize(a.segment_offsets);
  // The depth is cut between segments, if there are several.
  const int64_t unit = segments == 1 ? kDepthUnit : b.depth / segments;
  const float* panels = b.data + block.first_column / tile.columns * b.panel_stride;
  std::array<const float*, kMostBlockRows> row_starts;
  a.locate(block.first_row, block.rows, row_starts.data());
  block.for_each_strip([&](const Strip& strip) {
    const int64_t part = strip.depth_part;
    const int64_t start = cut(b.depth, unit, parts, part);
    const int64_t end = cut(b.depth, unit, parts, part + 1);
    const int64_t single_offset = a.segment_offsets[0] + start;
    const int64_t first_segment = cut(segments, 1, parts, part);
    tile.multiply(F32Strip{
        .row_starts = row_starts.data(),
        .rows = strip.rows,
        .segment_offsets = segments == 1 ? &single_offset : &a.segment_offsets[first_segment],
        .segments = segments == 1 ? 1 : cut(segments, 1, parts, part + 1) - first_segment,
        .segment_length = segments == 1 ? end - start : unit,
        .b = panels + start * tile.columns,
        .panel_stride = b.panel_stride,
        .columns = strip.columns,
        // Weights are packed in order of use, so what follows the last panel is wanted next.
        .next_b = part + 1 < parts        ? panels + end * tile.columns
                  : block.is_last_of_task ? panels + ceil_div(strip.columns, tile.columns) * b.panel_stride
                                          : panels,
        .output = strip.output,
    });
  });
}

}  // namespace

int64_t panel_width() { return f32_tile().columns; }

void read_column(const PackedMatrix& b, int64_t column, float* to) {
  const int64_t width = panel_width();
  const float* from = b.data + column / width * b.panel_stride + column % width;
  for (int64_t k = 0; k < b.depth; ++k) to[k] = from[k * width];
}

void gemm(const GatheredRows& a, const PackedMatrix& b, float* c, int64_t c_stride, const Epilogue& epilogue,
          Workspace& workspace) {
  const Product product = float_product(f32_tile(), {a.count, b.columns, b.depth},
                                        std::ssize(a.segment_offsets), {c, c_stride, epilogue});
  for_each_block(product, workspace, [&](const RowBlock& block, Workspace&) { multiply_block(a, b, block); });
}

void gemm(int64_t rows, const float* a, int64_t a_stride, const PackedMatrix& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace) {
  const auto locate = [&](int64_t first, int64_t count, const float** starts) {
    for (int64_t i = 0; i < count; ++i) starts[i] = a + (first + i) * a_stride;
  };
  constexpr int64_t kOneSegment[] = {0};
  gemm({rows, locate, kOneSegment}, b, c, c_stride, epilogue, workspace);
}

void gemm_packing(ProductSize size, const float* a, int64_t a_stride, int64_t group, const ColumnPacker& pack,
                  const FloatOutput& output, Workspace& workspace) {
  const Tile& tile = f32_tile();
  const Product product{.tile = tile,
                        .size = size,
                        .output = output,
                        .block_rows = Product::kAll,
                        .strip_columns = group,
                        .column_setup = tile.cost.weight};
  for_each_block(product, workspace, [&](const RowBlock& block, Workspace& local) {
    block.for_each_strip([&](const Strip& strip) {
      const ScratchScope scope(local);
      gemm(strip.rows, a + strip.first_row * a_stride, a_stride,
           pack(strip.first_column, strip.columns, local), strip.output.c, strip.output.stride,
           strip.output.epilogue, local);
    });
  });
}

}  // namespace sardonyx::kernels
