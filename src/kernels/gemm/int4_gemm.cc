#include "kernels/gemm/int4_gemm.h"

#include <numeric>

#include "base/stop_checks.h"
#include "kernels/gemm/driver.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_gemm.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = 4 * kLanes;

struct Layout : BlockLayout {
  Layout(const BlockFormat& format, bool has_zero_points)
      : BlockLayout{format.blocks(), has_zero_points ? 2 : 1,
                    format.block_size * std::max(format.bits, 4) / 32,
                    static_cast<float>(1 << (format.bits - 1))},
        bits(std::max(format.bits, 4)),
        block_floats((header_lines + words) * kPanelColumns),
        panel_floats(checked_multiply(blocks, block_floats)) {}

  int bits;
  int64_t block_floats;
  int64_t panel_floats;
};

/// Eight codes of 2 bits, as 4 bits each.
uint32_t spread_pairs(const uint8_t* codes) {
  uint32_t word = codes[0] | uint32_t{codes[1]} << 16;
  word = (word | word << 4) & 0x0F0F0F0F;
  return (word | word << 2) & 0x33333333;
}

/// A masked code is a multiple of its place value in the word, which this takes out of the other factor.
void prepare_exact(const float* a, const BlockFormat& format, int bits, const BlockRow& row) {
  const int per_word = 32 / bits;
  HWY_ALIGN float factors[16];
  for (int i = 0; i < 16; ++i) {
    const int place = i % per_word;
    factors[i] = place == per_word - 1 ? 1 : 1 / static_cast<float>(1 << (place * bits));
  }
  for (int64_t first = 0, block = 0; first < format.depth; first += format.block_size, ++block) {
    Floats sum = hn::Zero(kF32);
    for (int64_t k = first; k < first + format.block_size; k += kLanes) {
      const Floats values = k < format.depth ? load_some(a + k, format.depth - k) : hn::Zero(kF32);
      sum = hn::Add(sum, values);
      store(hn::Mul(values, load(factors + k % 16)), row.values + k);
    }
    row.sums[block] = sum_of(sum);
  }
}

void prepare_rounded(const float* a, const BlockFormat& format, const BlockRow& row) {
  const CodeLanes coder({8, true});
  auto* bytes = reinterpret_cast<uint8_t*>(row.bytes);
  for (int64_t first = 0, block = 0; first < format.depth; first += format.block_size, ++block) {
    const int64_t end = std::min(first + format.block_size, format.depth);
    Floats largest = hn::Zero(kF32);
    Floats poison = hn::Zero(kF32);  // NaN if a value is not finite.
    for (int64_t k = first; k < end; k += kLanes) {
      const Floats values = load_some(a + k, end - k);
      largest = hn::Max(hn::Abs(values), largest);
      poison = hn::MulAdd(values, hn::Zero(kF32), poison);
    }
    const float limit = max_of(largest);
    const Floats inverse = splat(limit > 1e-35F ? 127 / limit : 0);
    Floats sum = poison;
    for (int64_t k = first; k < first + format.block_size; k += kLanes) {
      const Floats steps = k < end ? hn::Mul(load_some(a + k, end - k), inverse) : hn::Zero(kF32);
      const Floats nearest = coder.nearest(steps, hn::Zero(kF32));
      sum = hn::Add(sum, hn::Sub(nearest, splat(kRounder)));
      store_codes(hn::BitCast(kWords, nearest), bytes + k, kLanes);
    }
    row.values[block] = limit / 127;
    row.sums[block] = sum_of(sum) * row.values[block];
  }
  for (int64_t k = 0, end = round_up(format.depth, 8); k < end; k += 8) {
    uint64_t eight = 0;
    std::memcpy(&eight, bytes + k, 8);
    const uint64_t bytes_swapped = (eight ^ eight >> 8) & 0x0000FF000000FF00;
    eight ^= bytes_swapped | bytes_swapped << 8;
    const uint64_t pairs_swapped = (eight ^ eight >> 16) & 0x00000000FFFF0000;
    eight ^= pairs_swapped | pairs_swapped << 16;
    std::memcpy(bytes + k, &eight, 8);
  }
}

const BlockRow* prepare_rows(int64_t count, const float* a, const BlockFormat& format, bool rounds,
                             Workspace& workspace) {
  const int64_t blocks = format.blocks();
  const int64_t padded = blocks * format.block_size;
  const int64_t value_count = rounds ? blocks : padded;
  const int64_t byte_count = rounds ? padded : 0;
  auto* rows = workspace.scratch<BlockRow>(count);
  auto* values = workspace.scratch<float>(count * value_count);
  auto* sums = workspace.scratch<float>(count * blocks);
  auto* bytes = workspace.scratch<int8_t>(count * byte_count);
  workspace.parallel_ranges(count, 2 * padded, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t r = begin; r < end; ++r) {
      rows[r] = {values + r * value_count, sums + r * blocks, bytes + r * byte_count};
      rounds ? prepare_rounded(a + r * format.depth, format, rows[r])
             : prepare_exact(a + r * format.depth, format, std::max(format.bits, 4), rows[r]);
    }
  });
  return rows;
}

/// Multiplies each row by the codes as they are.
void stream(int64_t rows, const float* a, const PackedBlocks& b, const FloatOutput& output, bool rounds,
            Workspace& workspace) {
  // Long enough that finishing each part costs little, and short enough to share a narrow projection.
  constexpr int64_t kPartDepth = 1024;
  constexpr int64_t kRowsInCache = 64;
  const BlockFormat& format = b.format;
  const Layout layout(format, b.has_zero_points);
  const Tile& tile = int4_tile(rounds             ? Operands::kS8Q4
                               : layout.bits == 4 ? Operands::kF32Q4
                                                  : Operands::kF32Q8);
  const int64_t parts = std::max<int64_t>(std::min(format.depth / kPartDepth, layout.blocks), 1);
  const ScratchScope scope(workspace);
  const BlockRow* prepared = prepare_rows(rows, a, format, rounds, workspace);
  const Product product{.tile = tile,
                        .size = {rows, format.columns, format.depth},
                        .output = output,
                        .depth_parts = parts,
                        .block_rows = kRowsInCache,
                        .strip_columns = kPanelColumns};
  for_each_block(product, workspace, [&](const RowBlock& block, Workspace&) HWY_ATTR {
    block.for_each_strip([&](const Strip& strip) HWY_ATTR {
      const int64_t first = cut(layout.blocks, 1, parts, strip.depth_part);
      BlockLayout part = layout;
      part.blocks = cut(layout.blocks, 1, parts, strip.depth_part + 1) - first;
      const float* panel = b.data + strip.first_column / kPanelColumns * layout.panel_floats;
      tile.multiply(Int4Strip{prepared + strip.first_row, strip.rows, first,
                              panel + first * layout.block_floats, part, strip.columns, strip.output});
    });
  });
}

/// Writes the weights of one vector of columns as floats, `stride` apart.
template <int kBits>
void dequantize_vector(const float* lines, const Layout layout, float* to, int64_t stride) {
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const Floats scale = load(lines);
    const Floats zero_point = layout.header_lines == 2 ? load(lines + kPanelColumns) : splat(layout.middle);
    lines += layout.header_lines * kPanelColumns;
    for (int64_t word = 0; word < layout.words; ++word, lines += kPanelColumns) {
      Words words = hn::BitCast(kWords, load(lines));
      HWY_UNROLL(8)
      for (int place = 0; place < 32 / kBits; ++place, to += stride) {
        const Floats code = hn::ConvertTo(kF32, hn::And(words, hn::Set(kWords, (1 << kBits) - 1)));
        store(hn::Mul(hn::Sub(code, zero_point), scale), to);
        words = hn::ShiftRight<kBits>(words);
      }
    }
  }
}

/// Makes floats of as many columns at a time as the second-level cache holds, for the float product.
void dequantize_and_multiply(int64_t rows, const float* a, const PackedBlocks& b, const FloatOutput& output,
                             Workspace& workspace) {
  constexpr int64_t kChunkFloats = 48 << 10;
  const BlockFormat& format = b.format;
  const Layout layout(format, b.has_zero_points);
  const int64_t padded = layout.blocks * format.block_size;
  const int64_t width = kernels::panel_width();
  const int64_t unit = std::lcm(width, kPanelColumns);
  const int64_t chunk = std::max<int64_t>(kChunkFloats / (padded * unit), 1) * unit;
  const auto dequantize = [&](int64_t first, int64_t columns, Workspace& local) HWY_ATTR {
    auto* floats = local.scratch<float>(round_up(columns, width) * padded);
    for (int64_t j = 0; j < round_up(columns, width); j += kLanes) {
      // The float panel's padding repeats a column, whose products are dropped.
      const int64_t column = j < columns ? first + j : first;
      const float* lines = b.data + column / kPanelColumns * layout.panel_floats + column % kPanelColumns;
      float* to = floats + j / width * width * padded + j % width;
      (layout.bits == 4 ? dequantize_vector<4> : dequantize_vector<8>)(lines, layout, to, width);
    }
    return PackedMatrix{floats, format.depth, columns, width * padded};
  };
  gemm_packing({rows, format.columns, format.depth}, a, format.depth, chunk, dequantize, output, workspace);
}

}  // namespace

int64_t packed_block_size(const BlockFormat& format, bool has_zero_points) {
  return checked_multiply(ceil_div(format.columns, kPanelColumns),
                          Layout(format, has_zero_points).panel_floats);
}

PackedBlocks pack_block_panels(const BlockFormat& format, const BlockWeights& weights, float* to,
                               Workspace& workspace) {
  const PackedBlocks packed{format, weights.zero_points != nullptr, to};
  const Layout layout(format, packed.has_zero_points);
  const int64_t block_bytes = format.block_bytes();
  const int64_t column_bytes = layout.blocks * block_bytes;
  StopChecks checks(workspace);
  for (int64_t first = 0; first < format.columns; first += kPanelColumns) {
    checks.count(4 * layout.panel_floats);
    const int64_t columns = std::min(kPanelColumns, format.columns - first);
    if (columns < kPanelColumns) std::fill_n(to, layout.panel_floats, 0.0F);
    for (int64_t block = 0; block < layout.blocks; ++block) {
      for (int64_t line = 0; line < layout.header_lines; ++line, to += kPanelColumns) {
        const float* from =
            (line == 0 ? weights.scales : weights.zero_points) + first * layout.blocks + block;
        for (int64_t j = 0; j < columns; ++j) to[j] = from[j * layout.blocks];
      }
      const uint8_t* codes = weights.codes + first * column_bytes + block * block_bytes;
      for (int64_t word = 0; word < layout.words; ++word, to += kPanelColumns) {
        if (format.bits == 2) {
          for (int64_t j = 0; j < columns; ++j) {
            const uint32_t spread = spread_pairs(codes + j * column_bytes + 2 * word);
            std::memcpy(to + j, &spread, 4);
          }
        } else {
          for (int64_t j = 0; j < columns; ++j) std::memcpy(to + j, codes + j * column_bytes + 4 * word, 4);
        }
      }
    }
  }
  return packed;
}

void multiply_blocks(int64_t rows, const float* a, const PackedBlocks& b, float* c, const Epilogue& epilogue,
                     bool may_round_rows, Workspace& workspace) {
  // With more rows than this, it is quicker to make floats of the weights once.
  constexpr int64_t kMostStreamedRows = 4;
  const FloatOutput output{c, b.format.columns, epilogue};
  const bool rounds = may_round_rows && b.format.bits <= 4;
  if (!rounds && rows > kMostStreamedRows && b.format.depth > 0)
    return dequantize_and_multiply(rows, a, b, output, workspace);
  stream(rows, a, b, output, rounds, workspace);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

int64_t packed_size(const BlockFormat& format, bool has_zero_points) {
  return SARDONYX_DISPATCH(packed_block_size)(format, has_zero_points);
}

PackedBlocks pack_blocks(const BlockFormat& format, const BlockWeights& weights, float* to,
                         Workspace& workspace) {
  return SARDONYX_DISPATCH(pack_block_panels)(format, weights, to, workspace);
}

void int4_gemm(int64_t rows, const float* a, const PackedBlocks& b, float* c, const Epilogue& epilogue,
               bool may_round_rows, Workspace& workspace) {
  SARDONYX_DISPATCH(multiply_blocks)(rows, a, b, c, epilogue, may_round_rows, workspace);
}

}  // namespace sardonyx::kernels
#endif
