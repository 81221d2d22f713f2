#include "kernels/gemm/int4_gemm.h"

#include <numeric>

#include "kernels/gemm/driver.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_gemm.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/int4_layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = Int4Strip::kStep;

/// Calls `prepare(values, block)` for each block of a row, the last one padded with zeros.
template <class Prepare>
HWY_INLINE void for_each_padded_block(const float* a, int64_t depth, int64_t size, const Prepare& prepare) {
  float padded[BlockLayout::kLongestBlock];
  for (int64_t block = 0; depth > 0; ++block, a += size, depth -= size) {
    if (depth < size) std::fill(std::copy_n(a, depth, padded), padded + size, 0.0F);
    prepare(depth < size ? padded : a, block);
  }
}

/// A masked code is a multiple of its place value in the word, which this takes out of the other factor.
void prepare_exact(const float* a, int64_t depth, const BlockLayout layout, float* to,
                   BlockFactors* factors) {
  HWY_ALIGN float weights[kStep];
  for (int k = 0; k < kStep; ++k) {
    const int shift = layout.bits * place_of(layout.bits, k);
    weights[k] = shift == 32 - layout.bits ? 1 : 1 / static_cast<float>(1 << shift);
  }
  const int64_t size = layout.block_size;
  for_each_padded_block(a, depth, size, [&](const float* values, int64_t block) SARDONYX_INLINE_LAMBDA {
    Floats sum = hn::Zero(kF32);
    for (int64_t k = 0; k < size; k += kLanes) {
      sum = hn::Add(sum, load(values + k));
      store(hn::Mul(load(values + k), load(weights + k % kStep)), to + block * size + k);
    }
    factors[block] = {1, -layout.middle * sum_of(sum)};
  });
}

/// Rounds one row of a group of `rows`.
void prepare_rounded(const float* a, int64_t depth, const BlockLayout layout, int64_t rows, uint8_t* to,
                     BlockFactors* factors) {
  const int64_t size = layout.block_size;
  const ByteEncoder encoder({{8, true}, 1});
  for_each_padded_block(a, depth, size, [&](const float* values, int64_t block) SARDONYX_INLINE_LAMBDA {
    Floats largest = hn::Zero(kF32);
    for (int64_t k = 0; k < size; k += kLanes) largest = hn::Max(hn::Abs(load(values + k)), largest);
    const float limit = max_of(largest);
    const Floats inverse = splat(limit > 1e-35F ? 127 / limit : 0);
    Floats sum = hn::Zero(kF32);  // NaN if a value is not finite, which then reaches every result.
    for (int64_t k = 0; k < size; k += kStep, to += rows * kStep) {
      encoder.write(to, kStep, [&](int64_t first, int64_t /*lanes*/) SARDONYX_INLINE_LAMBDA {
        const Floats steps = hn::Round(hn::Mul(load(values + k + first), inverse));
        sum = hn::Add(sum, steps);
        return steps;
      });
    }
    factors[block * rows] = {limit / 127, -layout.middle * sum_of(sum) * (limit / 127)};
  });
}

/// Brings a group of rounded rows into `RowOrder::kPairs`.
void pair_steps(uint8_t* values, int64_t rows, int64_t depth) {
  for (int64_t k = 0; k < depth; k += kStep, values += rows * kStep) {
    for (int64_t r = 0; r + 1 < rows; r += 2) {
      std::array<int32_t, 8> q{};
      std::memcpy(q.data(), values + r * kStep, sizeof q);
      q = {q[0], q[2], q[4], q[6], q[1], q[3], q[5], q[7]};
      std::memcpy(values + r * kStep, q.data(), sizeof q);
    }
  }
}

/// The rows as a tile reads them, in scratch memory.
class PreparedRows {
 public:
  PreparedRows(int64_t count, const float* a, const BlockFormat& format, const Tile& tile, bool rounds,
               Workspace& workspace)
      : layout_(format),
        row_bytes_(layout_.padded_depth() * (rounds ? 1 : int64_t{sizeof(float)})),
        values_(workspace.scratch<uint8_t>(checked_multiply(count, row_bytes_))),
        factors_(workspace.scratch<BlockFactors>(count * layout_.blocks)) {
    workspace.parallel_ranges(
        ceil_div(count, tile.rows), std::min(count, tile.rows) * format.depth,
        [&](int64_t begin, int64_t end) HWY_ATTR {
          for (int64_t first = begin * tile.rows; first < std::min(end * tile.rows, count);
               first += tile.rows) {
            const int64_t rows = std::min(tile.rows, count - first);
            uint8_t* values = values_ + first * row_bytes_;
            BlockFactors* factors = factors_ + first * layout_.blocks;
            for (int64_t r = 0; r < rows; ++r) {
              const float* row = a + (first + r) * format.depth;
              rounds ? prepare_rounded(row, format.depth, layout_, rows, values + r * kStep, factors + r)
                     : prepare_exact(row, format.depth, layout_, reinterpret_cast<float*>(values), factors);
            }
            if (has_tile_for(kPairs) && tile.row_order == kPairs)
              pair_steps(values, rows, layout_.padded_depth());
          }
        });
  }

  int64_t row_bytes() const { return row_bytes_ + layout_.blocks * int64_t{sizeof(BlockFactors)}; }
  const void* values(int64_t row) const { return values_ + row * row_bytes_; }
  const BlockFactors* factors(int64_t row) const { return factors_ + row * layout_.blocks; }

 private:
  BlockLayout layout_;
  int64_t row_bytes_;
  uint8_t* values_;
  BlockFactors* factors_;
};

int64_t total_count(const Extent& strip) { return strip.rows * round_up(strip.columns, kBlockColumns); }

/// Calls `body(offset among the totals, row, column, lanes)` for each vector of a strip.
template <class Body>
HWY_INLINE void for_each_total(const Extent strip, const Body& body) {
  for (int64_t first = 0, at = 0; first < strip.columns; first += kBlockColumns) {
    for (int64_t r = 0; r < strip.rows; ++r, at += kBlockColumns) {
      for_each_vector(std::min(kBlockColumns, strip.columns - first),
                      [&](int64_t j, int64_t lanes)
                          SARDONYX_INLINE_LAMBDA { body(at + j, r, first + j, lanes); });
    }
  }
}

/// A strip of the result, with its epilogue, as `Int4Strip::totals` in scratch memory.
const float* compute_strip(const Tile& tile, const PreparedRows& a, const PackedBlocks& b,
                           const Extent& strip, const FloatOutput& output, Workspace& workspace) {
  auto* totals = workspace.scratch<float>(total_count(strip));
  std::fill_n(totals, total_count(strip), 0.0F);
  tile.multiply(Int4Strip{a.values(strip.first_row), a.factors(strip.first_row), strip.rows, b,
                          strip.first_column, ceil_div(strip.columns, kBlockColumns), totals, output.c,
                          output.stride});
  const Epilogue& epilogue = output.epilogue;
  const auto add = [&](const float* terms, int64_t stride) HWY_ATTR {
    for_each_total(strip, [&](int64_t at, int64_t r, int64_t j, int64_t lanes) SARDONYX_INLINE_LAMBDA {
      store(hn::Add(load(totals + at), load_some(terms + r * stride + j, lanes)), totals + at);
    });
  };
  if (epilogue.bias != nullptr) add(epilogue.bias, 0);
  if (epilogue.residual != nullptr) add(epilogue.residual, output.stride);
  if (epilogue.activation.kind != Activation::Kind::kIdentity)
    kernels::activate(epilogue.activation, totals, totals, total_count(strip));
  return totals;
}

void write_strip(const Tile& tile, const PreparedRows& a, const Projection& projection, const Extent& strip,
                 Workspace& workspace) {
  const ScratchScope scope(workspace);
  const FloatOutput output = projection.output.at(strip.first_row, strip.first_column);
  const float* gates = nullptr;
  if (projection.gate.data != nullptr) {
    const FloatOutput gate{projection.output.c, projection.output.stride, projection.gate_epilogue};
    gates = compute_strip(tile, a, projection.gate, strip, gate.at(strip.first_row, strip.first_column),
                          workspace);
  }
  const float* totals = compute_strip(tile, a, projection.weights, strip, output, workspace);
  for_each_total(strip, [=](int64_t at, int64_t r, int64_t j, int64_t lanes) SARDONYX_INLINE_LAMBDA {
    store_some(gates != nullptr ? hn::Mul(load(gates + at), load(totals + at)) : load(totals + at),
               output.c + r * output.stride + j, lanes);
  });
}

/// Makes floats of as many columns at a time as the second-level cache holds, for the float product.
void dequantize_and_multiply(int64_t rows, const float* a, const PackedBlocks& b, const FloatOutput& output,
                             Workspace& workspace) {
  constexpr int64_t kChunkFloats = 48 << 10;
  const BlockFormat& format = b.format;
  const int64_t padded = BlockLayout(format).padded_depth();
  const int64_t width = kernels::panel_width();
  const int64_t unit = std::lcm(width, kBlockColumns);
  const int64_t chunk = std::max<int64_t>(kChunkFloats / (padded * unit), 1) * unit;
  const auto dequantize = [&](int64_t first, int64_t columns, Workspace& local) HWY_ATTR {
    auto* floats = local.scratch<float>(round_up(columns, width) * padded);
    // The float panel's padding repeats a column, whose products are dropped.
    for (int64_t j = 0; j < round_up(columns, width); j += kLanes)
      dequantize_vector(b, j < columns ? first + j : first, floats + j / width * width * padded + j % width,
                        width);
    return PackedMatrix{floats, format.depth, columns, width * padded};
  };
  gemm_packing({rows, format.columns, format.depth}, a, format.depth, chunk, dequantize, output, workspace);
}

}  // namespace

/// Multiplies the rows by the codes as they are. The driver sees the projections side by side, in whole
/// panels.
void project(int64_t rows, const float* a, std::span<const Projection> projections, bool rounds,
             Workspace& workspace) {
  const BlockFormat& format = projections.front().weights.format;
  using enum Operands;
  const Tile& tile = int4_tile(format.bits == 8 ? (rounds ? kS8Q8 : kF32Q8) : (rounds ? kS8Q4 : kF32Q4));
  int64_t all_columns = 0;
  for (const Projection& each : projections)
    all_columns += round_up(each.weights.format.columns, kBlockColumns);
  const ScratchScope scope(workspace);
  const PreparedRows prepared(rows, a, format, tile, rounds, workspace);
  const Product product{
      .tile = tile,
      .size = {rows, all_columns, format.depth * (projections.front().gate.data != nullptr ? 2 : 1)},
      .row_floats = prepared.row_bytes() / 4};
  for_each_block(product, workspace, [&](const RowBlock& block, Workspace& local) HWY_ATTR {
    // With few rows, wide strips keep the weights streaming.
    constexpr int64_t kStripTotals = 1024;
    const int64_t width = round_up(ceil_div(kStripTotals, block.rows), kBlockColumns);
    int64_t first = block.first_column;  // From each projection's own first column.
    for (const Projection& each : projections) {
      const int64_t columns = each.weights.format.columns;
      const int64_t end = std::min(first + block.columns, columns);
      for (int64_t j = std::max<int64_t>(first, 0); j < end; j += width)
        write_strip(tile, prepared, each, {block.first_row, block.rows, j, std::min(width, end - j)}, local);
      first -= round_up(columns, kBlockColumns);
    }
  });
}

void multiply_blocks(int64_t rows, const float* a, const Projection& projection, bool rounds,
                     Workspace& workspace) {
  // With more rows than this, it is quicker to make floats of the weights once.
  constexpr int64_t kMostStreamedRows = 4;
  if (!rounds && rows > kMostStreamedRows && projection.weights.format.depth > 0)
    return dequantize_and_multiply(rows, a, projection.weights, projection.output, workspace);
  project(rows, a, {&projection, 1}, rounds, workspace);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void int4_gemm(int64_t rows, const float* a, const PackedBlocks& b, float* c, const Epilogue& epilogue,
               bool may_round_rows, Workspace& workspace) {
  SARDONYX_DISPATCH(multiply_blocks)(rows, a, {b, {c, b.format.columns, epilogue}}, may_round_rows,
                                     workspace);
}

void project_rounded(int64_t rows, const float* a, std::span<const Projection> projections,
                     Workspace& workspace) {
  SARDONYX_DISPATCH(project)(rows, a, projections, true, workspace);
}

}  // namespace sardonyx::kernels
#endif
