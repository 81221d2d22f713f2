#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <array>

#include "kernels/gemm/driver.h"

namespace sardonyx::kernels {
namespace {

// In floats: what one part of the depth has of a panel, which is read again for each tile of rows.
constexpr int64_t kLargestPanel = 16 << 10;

void multiply_block(const GatheredRows& a, const PackedMatrix& b, const RowBlock& block) {
  const Tile& tile = block.product.tile;
  const int64_t parts = block.product.depth_parts;
  const int64_t segments = std::ssize(a.segment_offsets);
  // The depth is cut between segments, if there are several.
  const int64_t unit = segments == 1 ? 16 : b.depth / segments;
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

void gemm(const GatheredRows& a, const PackedMatrix& b, float* c, int64_t c_stride, const Epilogue& epilogue,
          Workspace& workspace) {
  const Tile& tile = f32_tile();
  const int64_t segments = std::ssize(a.segment_offsets);
  int64_t parts = std::max<int64_t>(ceil_div(b.depth * tile.columns, kLargestPanel), 1);
  if (segments > 1) parts = std::min(parts, segments);
  const Product product{
      .tile = tile,
      .size = {a.count, b.columns, b.depth},
      .output = {c, c_stride, epilogue},
      .depth_parts = parts,
      // The segments of neighbouring rows overlap, so a block takes less room than its rows' lengths suggest.
      .row_floats = b.depth / std::max(parts, segments),
      // One or two rows get a tile across several panels.
      .task_columns = a.count <= 2 ? std::max<int64_t>(64, 2 * tile.columns) : tile.columns,
  };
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
