#include "kernels/gemm/int4_gemm.h"

#include <numeric>

#include "base/stop_checks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int4_gemm.cc"
#include "kernels/foreach_isa.h"
// Then, once for each instruction set:
#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 4;
constexpr int64_t kPanelColumns = kVectors * kLanes;
// With more rows than this, it is quicker to make floats of the weights once.
constexpr int64_t kMostStreamedRows = 4;
// In floats: far enough to cover the latency of memory.
constexpr int64_t kPrefetchDistance = 512;

/// The sizes of `PackedBlocks`. A line has one float or word for each column of a panel.
struct Layout {
  Layout(const BlockFormat& format, bool has_zero_points)
      : bits(std::max(format.bits, 4)),
        blocks(format.blocks()),
        words(format.block_size * bits / 32),
        header_lines(has_zero_points ? 2 : 1),
        panel_floats(checked_multiply(blocks, (header_lines + words) * kPanelColumns)),
        middle(static_cast<float>(1 << (format.bits - 1))) {}

  HWY_INLINE Floats zero_points(const float* header) const {
    return header_lines == 2 ? load(header + kPanelColumns) : splat(middle);
  }

  int bits;
  int64_t blocks;
  /// Lines of codes in a block.
  int64_t words;
  int64_t header_lines;
  int64_t panel_floats;
  float middle;
};

HWY_INLINE Words load_words(const float* from) { return hn::BitCast(kWords, load(from)); }

HWY_INLINE void prefetch_line(const float* line) {
  HWY_UNROLL(4)
  for (int64_t at = 0; at < kPanelColumns; at += kCacheLine / sizeof(float))
    __builtin_prefetch(line + kPrefetchDistance + at);
}

/// Eight codes of 2 bits, as 4 bits each.
uint32_t spread_pairs(const uint8_t* codes) {
  uint32_t word = codes[0] | uint32_t{codes[1]} << 16;
  word = (word | word << 4) & 0x0F0F0F0F;
  return (word | word << 2) & 0x33333333;
}

/// A row in the form that streaming takes: padded to whole blocks, with the sum of each.
struct StreamedRow {
  float* values;
  float* sums;
  /// For a row that is rounded to bytes; `values` then holds each block's scale.
  int8_t* bytes;
};

/// A masked code is a multiple of its place value in the word, which this takes out of the other factor.
void prepare_exact(const float* a, const BlockFormat& format, int bits, const StreamedRow& row) {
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

/// Of each eight bytes, those that meet the codes in low halves of bytes come first.
void prepare_rounded(const float* a, const BlockFormat& format, const StreamedRow& row) {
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

/// Adds a block's products with the bare codes to a vector's total.
HWY_INLINE void add_block(Floats products, float row_sum, const float* header, const Layout& layout,
                          float* total) {
  const Floats centered = hn::NegMulAdd(layout.zero_points(header), splat(row_sum), products);
  store(hn::MulAdd(centered, load(header), load(total)), total);
}

template <int kBits>
void stream_exact(const StreamedRow& row, const float* panel, const Layout layout, float* totals) {
  constexpr int kPerWord = 32 / kBits;
  const float* a = row.values;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const float* header = panel;
    for (int64_t line = 0; line < layout.header_lines; ++line, panel += kPanelColumns) prefetch_line(panel);
    Floats sums[2][kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = hn::Zero(kF32);
    for (int64_t word = 0; word < layout.words; ++word, panel += kPanelColumns, a += kPerWord) {
      prefetch_line(panel);
      HWY_UNROLL(8)
      for (int place = 0; place < kPerWord; ++place) {
        const Floats factor = splat(a[place]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          const auto words = hn::BitCast(kUnsignedWords, load(panel + v * kLanes));
          const auto code =
              place == kPerWord - 1
                  ? hn::ShiftRight<32 - kBits>(words)
                  : hn::And(words, hn::Set(kUnsignedWords, ((1U << kBits) - 1) << (place * kBits)));
          Floats& sum = sums[place % 2][v];
          sum = hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kWords, code)), factor, sum);
          keep_in_register(sum);
        }
      }
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      add_block(hn::Add(sums[0][v], sums[1][v]), row.sums[block], header + v * kLanes, layout,
                totals + v * kLanes);
    }
  }
}

/// For codes of 4 bits. Up to four words of them fit into 16-bit sums: `kWordsAtOnce` divides a block's.
template <int kWordsAtOnce>
void stream_rounded(const StreamedRow& row, const float* panel, const Layout layout, float* totals) {
  const Words nibbles = hn::Set(kWords, 0x0F0F0F0F);
  const int8_t* a = row.bytes;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const float* header = panel;
    for (int64_t line = 0; line < layout.header_lines; ++line, panel += kPanelColumns) prefetch_line(panel);
    Words sums[kVectors];
    HWY_UNROLL(4)
    for (Words& sum : sums) sum = hn::Zero(kWords);
    for (int64_t word = 0; word < layout.words; word += kWordsAtOnce) {
      HalfSums halves[kVectors];
      HWY_UNROLL(4)
      for (int i = 0; i < kWordsAtOnce; ++i, panel += kPanelColumns, a += 8) {
        prefetch_line(panel);
        const Words even = broadcast_quad(a);
        const Words odd = broadcast_quad(a + 4);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          const Words words = load_words(panel + v * kLanes);
          const HalfSums both = add_half_sums(half_sums(hn::And(words, nibbles), even),
                                              half_sums(hn::And(hn::ShiftRight<4>(words), nibbles), odd));
          halves[v] = i == 0 ? both : add_half_sums(halves[v], both);
          keep_in_register(halves[v]);
        }
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], whole_sums(halves[v]));
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Floats products = hn::Mul(hn::ConvertTo(kF32, sums[v]), splat(row.values[block]));
      add_block(products, row.sums[block], header + v * kLanes, layout, totals + v * kLanes);
    }
  }
}

/// The part of `epilogue` for a result that starts at this column and element.
Epilogue part_of(const Epilogue& epilogue, int64_t column, int64_t element) {
  return {epilogue.bias != nullptr ? epilogue.bias + column : nullptr,
          epilogue.residual != nullptr ? epilogue.residual + element : nullptr, epilogue.activation};
}

/// Multiplies each row by the codes as they are.
void stream(int64_t rows, const float* a, const PackedBlocks& b, float* c, const Epilogue& epilogue,
            bool rounds, Workspace& workspace) {
  const BlockFormat& format = b.format;
  const Layout layout(format, b.has_zero_points);
  const int64_t padded = layout.blocks * format.block_size;
  const int64_t value_count = rounds ? layout.blocks : padded;
  auto* values = workspace.scratch<float>(rows * value_count);
  auto* sums = workspace.scratch<float>(rows * layout.blocks);
  auto* bytes = workspace.scratch<int8_t>(rows * padded);
  const auto row_at = [&](int64_t r) {
    return StreamedRow{values + r * value_count, sums + r * layout.blocks, bytes + r * padded};
  };
  workspace.parallel_ranges(rows, 2 * padded, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t r = begin; r < end; ++r) {
      rounds ? prepare_rounded(a + r * format.depth, format, row_at(r))
             : prepare_exact(a + r * format.depth, format, layout.bits, row_at(r));
    }
  });

  const auto multiply = rounds ? (layout.words == 2 ? stream_rounded<2> : stream_rounded<4>)
                               : (layout.bits == 4 ? stream_exact<4> : stream_exact<8>);
  const int64_t panel_cost = rows * padded * kPanelColumns * kSlowdown / (rounds ? 20 : 8);
  workspace.parallel_ranges(
      ceil_div(format.columns, kPanelColumns), panel_cost, [&](int64_t begin, int64_t end) HWY_ATTR {
        for (int64_t panel = begin; panel < end; ++panel) {
          const int64_t first = panel * kPanelColumns;
          const int64_t columns = std::min(kPanelColumns, format.columns - first);
          for (int64_t r = 0; r < rows; ++r) {
            HWY_ALIGN float totals[kPanelColumns] = {};
            multiply(row_at(r), b.data + panel * layout.panel_floats, layout, totals);
            const int64_t start = r * format.columns + first;
            const Epilogue part = part_of(epilogue, first, start);
            for (int64_t j = 0; j < columns; j += kLanes) {
              Floats value = load(totals + j);
              if (part.bias != nullptr) value = hn::Add(value, load_some(part.bias + j, columns - j));
              if (part.residual != nullptr) value = hn::Add(value, load_some(part.residual + j, columns - j));
              store_some(value, c + start + j, columns - j);
            }
          }
          if (epilogue.activation.kind != Activation::Kind::kIdentity) {
            kernels::activate_block(epilogue.activation, c + first, rows, columns, format.columns);
          }
        }
      });
}

/// Writes the weights of one vector of columns as floats, `stride` apart.
template <int kBits>
void dequantize_vector(const float* lines, const Layout layout, float* to, int64_t stride) {
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const Floats scale = load(lines);
    const Floats zero_point = layout.zero_points(lines);
    lines += layout.header_lines * kPanelColumns;
    for (int64_t word = 0; word < layout.words; ++word, lines += kPanelColumns) {
      Words words = load_words(lines);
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
void dequantize_and_multiply(int64_t rows, const float* a, const PackedBlocks& b, float* c,
                             const Epilogue& epilogue, Workspace& workspace) {
  constexpr int64_t kChunkFloats = 48 << 10;
  const BlockFormat& format = b.format;
  const Layout layout(format, b.has_zero_points);
  const int64_t padded = layout.blocks * format.block_size;
  const int64_t width = kernels::panel_width();
  const int64_t unit = std::lcm(width, kPanelColumns);
  const int64_t chunk = std::max<int64_t>(kChunkFloats / (padded * unit), 1) * unit;
  const int64_t unit_cost = (rows + 3) * padded * unit / 14;
  workspace.parallel_ranges(
      ceil_div(format.columns, unit), unit_cost, [&](int64_t begin, int64_t end, Workspace& local) HWY_ATTR {
        auto* floats = local.scratch<float>(chunk * padded);
        const int64_t last = std::min(end * unit, format.columns);
        for (int64_t first = begin * unit; first < last; first += chunk) {
          const int64_t columns = std::min(chunk, last - first);
          for (int64_t j = 0; j < round_up(columns, width); j += kLanes) {
            // The float panel's padding repeats a column, whose products are dropped.
            const int64_t column = j < columns ? first + j : first;
            const float* lines =
                b.data + column / kPanelColumns * layout.panel_floats + column % kPanelColumns;
            (layout.bits == 4 ? dequantize_vector<4>
                              : dequantize_vector<8>)(lines, layout,
                                                      floats + j / width * width * padded + j % width, width);
          }
          const ScratchScope scope(local);
          kernels::gemm(rows, a, format.depth, {floats, format.depth, columns, width * padded}, c + first,
                        format.columns, part_of(epilogue, first, first), local);
        }
      });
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
  constexpr int64_t kRowsInCache = 64;
  const bool rounds = may_round_rows && b.format.bits <= 4;
  if (!rounds && rows > kMostStreamedRows && b.format.depth > 0)
    return dequantize_and_multiply(rows, a, b, c, epilogue, workspace);
  for (int64_t row = 0; row < rows; row += kRowsInCache) {
    const ScratchScope scope(workspace);
    const int64_t start = row * b.format.columns;
    stream(std::min(kRowsInCache, rows - row), a + row * b.format.depth, b, c + start,
           part_of(epilogue, 0, start), rounds, workspace);
  }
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
