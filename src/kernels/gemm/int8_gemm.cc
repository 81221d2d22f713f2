#include "kernels/gemm/int8_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_gemm.cc"
#include "kernels/foreach_isa.h"
// Then, once for each instruction set:
#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = 2 * kLanes;
constexpr int64_t kTallTile = 8;  // Takes 32 registers.
constexpr int64_t kTileRows = HWY_TARGET == HWY_AVX3 ? kTallTile : 4;
// The sums of a block stay in the first-level cache until they are finished.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kBlockColumns = 64;

struct Extent {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

enum class Steps { kSingle, kPaired, kDotInstruction };

/// Where a row's bytes lie. Only the tiles of the dot instruction have the registers to follow several
/// pieces.
struct RowLayout {
  std::span<const int64_t> pieces;
  /// A multiple of 8.
  int64_t piece_length;
};

/// Each turn of its loop prefetches `ahead`, and moves that on by `ahead_step`, if the tile is of the tall
/// kind.
template <int kRows, Steps kSteps>
HWY_INLINE void multiply_tile(const uint8_t* const* row_starts, const RowLayout layout,
                              const BytePanel& panel, int32_t* out, const char* ahead = nullptr,
                              int64_t ahead_step = 0) {
  constexpr bool kInstruction = kSteps == Steps::kDotInstruction;
  const uint8_t* rows[kRows];
  Words sums[kRows][2];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    rows[r] = row_starts[r];
    sums[r][0] = sums[r][1] = hn::Zero(kWords);
  }
  const int32_t* words = panel.words;
  for (size_t piece = 0; piece < (kInstruction ? layout.pieces.size() : 1); ++piece) {
    const int64_t start = kInstruction ? layout.pieces[piece] : 0;
    for (int64_t k = start; k < start + layout.piece_length; k += 8, words += 2 * kPanelColumns) {
      if constexpr (kRows == kTallTile) __builtin_prefetch(std::exchange(ahead, ahead + ahead_step), 0, 2);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Words first = broadcast_quad(rows[r] + k);
        const Words second = broadcast_quad(rows[r] + k + 4);
        HWY_UNROLL(2)
        for (int v = 0; v < 2; ++v) {
          const Words early = hn::Load(kWords, words + v * kLanes);
          const Words late = hn::Load(kWords, words + kPanelColumns + v * kLanes);
          Words& sum = sums[r][v];
          if constexpr (kSteps == Steps::kPaired) {
            sum =
                accumulate(sum, whole_sums(add_half_sums(half_sums(first, early), half_sums(second, late))));
          } else {
            sum = add_dot<kInstruction>(add_dot<kInstruction>(sum, first, early), second, late);
          }
        }
      }
    }
  }
  const int32_t* offset = panel.extra_offsets;
  HWY_UNROLL(2)
  for (int v = 0; v < 2; ++v) {
    for (const int32_t* end = offset + panel.extra_counts[v]; offset != end; ++offset, words += kLanes) {
      const Words extra = hn::Load(kWords, words);
      int64_t k = *offset;
      if (kInstruction && layout.pieces.size() > 1)
        k = layout.pieces[k / layout.piece_length] + k % layout.piece_length;
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r)
        sums[r][v] = add_dot<kInstruction>(sums[r][v], broadcast_quad(rows[r] + k), extra);
    }
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) hn::Store(sums[r][v], kWords, out + r * kBlockColumns + v * kLanes);
  }
}

/// Multiplies a block's rows by one panel, and meanwhile fetches the `next`.
template <Steps kSteps>
void multiply_panel(const uint8_t* const* rows, int64_t row_count, const RowLayout layout,
                    const BytePanel panel, const int32_t* next, int32_t* sums) {
  const int64_t tiles = row_count / kTileRows;
  const int64_t depth = std::ssize(layout.pieces) * layout.piece_length;
  // With few rows the weights stream as fast as memory gives them, and the processor's own prefetching is
  // best.
  const int64_t share = tiles < 3 ? 0 : depth * kPanelColumns / tiles;
  const int64_t step = tiles < 3 ? 0 : 8 * kPanelColumns / tiles;
  const auto* ahead = reinterpret_cast<const char*>(next);
  for (int64_t tile = 0; tile < tiles;
       ++tile, rows += kTileRows, sums += kTileRows * kBlockColumns, ahead += share) {
    if constexpr (kTileRows != kTallTile) {
      for (int64_t at = 0; at < share; at += kCacheLine) __builtin_prefetch(ahead + at, 0, 2);
    }
    multiply_tile<kTileRows, kSteps>(rows, layout, panel, sums, ahead, step);
  }
  if (kTileRows == kTallTile && row_count % kTileRows >= 4) {
    multiply_tile<4, kSteps>(rows, layout, panel, sums);
    rows += 4;
    sums += 4 * kBlockColumns;
  }
  const int64_t left = row_count % 4;
  if (left == 1) multiply_tile<1, kSteps>(rows, layout, panel, sums);
  if (left == 2) multiply_tile<2, kSteps>(rows, layout, panel, sums);
  if (left == 3) multiply_tile<3, kSteps>(rows, layout, panel, sums);
}

decltype(&multiply_panel<Steps::kSingle>) multiplier_for(const BytePanel& panel) {
#if HWY_TARGET == HWY_AVX3
  if (has_dot_instruction()) return multiply_panel<Steps::kDotInstruction>;
#endif
  return panel.paired ? multiply_panel<Steps::kPaired> : multiply_panel<Steps::kSingle>;
}

/// What finishing applies to each column of a block.
struct ColumnTerms {
  HWY_ALIGN int32_t offsets[kBlockColumns];
  HWY_ALIGN float scales[kBlockColumns];
  HWY_ALIGN float biases[kBlockColumns];
};

void find_offsets(const PackedBytes& b, const IntegerOutput& output, const Extent& block, int zero_point,
                  ColumnTerms& terms) {
  std::fill_n(terms.offsets, kBlockColumns, 0);
  if (output.integer_bias != nullptr)
    std::copy_n(output.integer_bias + block.first_column, block.columns, terms.offsets);
  for (int64_t j = 0; j < block.columns; j += kLanes) {
    const Words excess =
        hn::Mul(hn::LoadU(kWords, b.column_sums + block.first_column + j), hn::Set(kWords, zero_point));
    hn::Store(hn::Sub(hn::Load(kWords, terms.offsets + j), excess), kWords, terms.offsets + j);
  }
}

void find_scales(const IntegerOutput& output, const Extent& block, float row_scale, float unit,
                 ColumnTerms& terms) {
  const PerIndex<float> scales = output.column_scales.from(block.first_column);
  const float* bias = output.epilogue.bias;
  for (int64_t j = 0; j < block.columns; j += kLanes) {
    const int64_t left = block.columns - j;
    const bool varies = scales.data != nullptr && scales.stride != 0;
    const Floats scale = varies ? load_some(scales.data + j, left) : splat(scales.value_or(0, 1));
    store(hn::Div(hn::Mul(splat(row_scale), scale), splat(unit)), terms.scales + j);
    const Floats term = bias != nullptr ? load_some(bias + block.first_column + j, left) : hn::Zero(kF32);
    store(hn::Div(term, splat(unit)), terms.biases + j);
  }
}

/// Finishes rows that have one zero point and one scale. It overwrites their `sums`.
void finish_alike(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, const Extent block,
                  int32_t* sums) {
  using Kind = IntegerOutput::Kind;
  const int64_t stride = output.stride;
  const int64_t start = block.first_row * stride + block.first_column;
  ColumnTerms terms;
  const auto sum_at = [&](int64_t r, int64_t j) SARDONYX_INLINE_LAMBDA {
    return hn::Add(hn::Load(kWords, sums + r * kBlockColumns + j), hn::Load(kWords, terms.offsets + j));
  };
  const auto for_each_sum = [&](const auto& body) SARDONYX_INLINE_LAMBDA {
    for (int64_t r = 0; r < block.rows; ++r) {
      for_each_vector(block.columns, [&](int64_t j, int64_t lanes)
                                         SARDONYX_INLINE_LAMBDA { body(r, j, lanes, sum_at(r, j)); });
    }
  };
  find_offsets(b, output, block, a.zero_points.value_or(block.first_row, 0), terms);
  if (output.kind == Kind::kSums) {
    int32_t* y = static_cast<int32_t*>(output.data) + start;
    return for_each_sum([&](int64_t r, int64_t j, int64_t lanes, Words sum) SARDONYX_INLINE_LAMBDA {
      hn::Store(sum, kWords, sums + r * kBlockColumns + j);
      std::memcpy(y + r * stride + j, sums + r * kBlockColumns + j, lanes * sizeof(int32_t));
    });
  }

  const Activation& activation = output.epilogue.activation;
  const bool activates = activation.kind != Activation::Kind::kIdentity;
  const Quantization quantization = output.quantization;
  const bool quantizes_at_once = output.kind == Kind::kCodes && !activates;
  find_scales(output, block, output.row_scales.value_or(block.first_row, 1),
              quantizes_at_once ? quantization.scale : 1, terms);
  if (quantizes_at_once) {
    uint8_t* y = static_cast<uint8_t*>(output.data) + start;
    const ByteEncoder encoder(quantization);
    for (int64_t r = 0; r < block.rows; ++r) {
      encoder.write(y + r * stride, block.columns, [&](int64_t j, int64_t) SARDONYX_INLINE_LAMBDA {
        return hn::MulAdd(hn::ConvertTo(kF32, sum_at(r, j)), load(terms.scales + j), load(terms.biases + j));
      });
    }
    return;
  }

  HWY_ALIGN float staged[kBlockRows * kBlockColumns];
  float* y = output.kind == Kind::kFloats ? static_cast<float*>(output.data) + start : staged;
  const int64_t y_stride = output.kind == Kind::kFloats ? stride : kBlockColumns;
  const float* residual = output.epilogue.residual;
  for_each_sum([&](int64_t r, int64_t j, int64_t lanes, Words sum) SARDONYX_INLINE_LAMBDA {
    // Rounded as the separate operators are, since the next quantisation magnifies any difference.
    Floats value = hn::Add(hn::Mul(hn::ConvertTo(kF32, sum), load(terms.scales + j)), load(terms.biases + j));
    if (residual != nullptr) value = hn::Add(value, load_some(residual + start + r * stride + j, lanes));
    store_some(value, y + r * y_stride + j, lanes);
  });
  if (activates) kernels::activate_block(activation, y, block.rows, block.columns, y_stride);
  for (int64_t r = 0; output.kind == Kind::kCodes && r < block.rows; ++r) {
    kernels::quantize(y + r * y_stride, static_cast<uint8_t*>(output.data) + start + r * stride,
                      block.columns, quantization.type, {&quantization.scale, &quantization.zero_point});
  }
}

void finish(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, const Extent& block,
            int32_t* sums) {
  const bool rows_differ = (a.zero_points.data != nullptr && a.zero_points.stride != 0) ||
                           (output.row_scales.data != nullptr && output.row_scales.stride != 0);
  if (!rows_differ) return finish_alike(a, b, output, block, sums);
  for (int64_t r = 0; r < block.rows; ++r) {
    finish_alike(a, b, output, {block.first_row + r, 1, block.first_column, block.columns},
                 sums + r * kBlockColumns);
  }
}

/// Joins a row's pieces.
void gather_row(const uint8_t* row, std::span<const int64_t> pieces, int64_t length, uint8_t* to) {
  constexpr int64_t kChunk = 16;
  for (const int64_t piece : pieces) {
    if (length >= kChunk && length <= 4 * kChunk) {
      // A call would take longer than the copy.
      for (int64_t at = 0; at + kChunk < length; at += kChunk) std::memcpy(to + at, row + piece + at, kChunk);
      std::memcpy(to + length - kChunk, row + piece + length - kChunk, kChunk);
    } else {
      std::memcpy(to, row + piece, length);
    }
    to += length;
  }
}

/// At most `kBlockRows` rows, and any number of columns.
void multiply_rows(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, const Extent& part,
                   Workspace& workspace) {
  const int64_t depth = round_up(b.depth, 8);
  const int64_t piece_length = b.depth / std::ssize(a.pieces);
  const bool in_place = piece_length % 8 == 0 && (a.pieces.size() == 1 || has_dot_instruction());
  const bool follows_pieces = in_place && a.pieces.size() > 1;
  const RowLayout layout =
      follows_pieces ? RowLayout{a.pieces, piece_length} : RowLayout{ByteRows::kOnePiece, depth};
  uint8_t* gathered = in_place ? nullptr : workspace.scratch<uint8_t>(part.rows * depth);
  const uint8_t* rows[kBlockRows];
  for (int64_t r = 0; r < part.rows; ++r) {
    const uint8_t* row = a.row(part.first_row + r);
    rows[r] = follows_pieces ? row : in_place ? row + a.pieces[0] : gathered + r * depth;
    if (in_place || depth == 0) continue;
    std::memset(gathered + (r + 1) * depth - 8, 0, 8);
    gather_row(row, a.pieces, piece_length, gathered + r * depth);
  }
  HWY_ALIGN int32_t sums[kBlockRows * kBlockColumns];
  const int64_t end = part.first_column + part.columns;
  for (int64_t first = part.first_column; first < end; first += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, end - first);
    for (int64_t j = 0; j < columns; j += kPanelColumns) {
      const BytePanel* panel = b.panels + (first + j) / kPanelColumns;
      const BytePanel& next = first + j + kPanelColumns < b.columns ? panel[1] : b.panels[0];
      multiplier_for (*panel)(rows, part.rows, layout, *panel, next.words, sums + j);
    }
    finish(a, b, output, {part.first_row, part.rows, first, columns}, sums);
  }
}

/// `kVectors` vectors of one output pixel; the last has `lanes` channels.
template <int kVectors>
HWY_INLINE void sum_taps(const uint8_t* pixel, std::span<const int64_t> pieces, const int32_t* taps,
                         int64_t stride, int64_t lanes, int32_t* out) {
  Words sums[kVectors];
  HWY_UNROLL(4)
  for (Words& sum : sums) sum = hn::Zero(kWords);
  for (const int64_t piece : pieces) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Words codes = load_codes(pixel + piece + v * kLanes, lanes);
      sums[v] = accumulate(sums[v], multiply_short(codes, hn::LoadU(kWords, taps + v * kLanes)));
    }
    taps += stride;
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) hn::Store(sums[v], kWords, out + v * kLanes);
}

void filter_rows(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, int64_t first_row,
                 int64_t rows) {
  const int64_t stride = round_up(b.columns, kLanes);
  HWY_ALIGN int32_t sums[kBlockRows * kBlockColumns];
  for (int64_t first = 0; first < b.columns; first += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, b.columns - first);
    for (int64_t r = 0; r < rows; ++r) {
      const uint8_t* pixel = a.row(first_row + r) + first;
      int32_t* out = sums + r * kBlockColumns;
      int64_t j = 0;
      for (; j + 4 * kLanes <= columns; j += 4 * kLanes)
        sum_taps<4>(pixel + j, a.pieces, b.taps + first + j, stride, kLanes, out + j);
      if (j + 2 * kLanes <= columns) {
        sum_taps<2>(pixel + j, a.pieces, b.taps + first + j, stride, kLanes, out + j);
        j += 2 * kLanes;
      }
      for (; j < columns; j += kLanes)
        sum_taps<1>(pixel + j, a.pieces, b.taps + first + j, stride, columns - j, out + j);
    }
    finish(a, b, output, {first_row, rows, first, columns}, sums);
  }
}

}  // namespace

void int8_gemm(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, Workspace& workspace) {
  if (a.count == 0 || b.columns == 0) return;
  const double cost = static_cast<double>(a.count + 2) * static_cast<double>(b.columns) *
                      static_cast<double>(b.depth + 16) * kSlowdown / 28;
  const int64_t tasks = workspace.task_count(cost);
  const int64_t strips = ceil_div(b.columns, kBlockColumns);
  const int64_t tiles = ceil_div(a.count, kTileRows);
  int64_t row_parts = ceil_div(a.count, kBlockRows);
  // Each part of the columns gathers the rows again, so there are only as many as it takes to be even.
  const int64_t column_parts = std::min(
      strips,
      ceil_div(a.pieces.size() > 1 ? std::min<int64_t>(tasks, 2 * workspace.threads()) : tasks, row_parts));
  row_parts = std::clamp(tasks / column_parts, row_parts, tiles);
  workspace.parallel_for(row_parts * column_parts, [&](int64_t task, Workspace& local) HWY_ATTR {
    const auto row_at = [&](int64_t part) {
      return std::min(a.count, (tiles / row_parts * part + std::min(part, tiles % row_parts)) * kTileRows);
    };
    const auto column_at = [&](int64_t part) {
      return std::min(b.columns, strips * part / column_parts * kBlockColumns);
    };
    const int64_t row = row_at(task / column_parts);
    const int64_t column = column_at(task % column_parts);
    multiply_rows(
        a, b, output,
        {row, row_at(task / column_parts + 1) - row, column, column_at(task % column_parts + 1) - column},
        local);
  });
}

void int8_depthwise(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output,
                    Workspace& workspace) {
  const int64_t row_cost = b.columns * (b.depth + 4) * kSlowdown / 8;
  workspace.parallel_ranges(a.count, row_cost, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t row = begin; row < end; row += kBlockRows)
      filter_rows(a, b, output, row, std::min(kBlockRows, end - row));
  });
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void int8_gemm(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, Workspace& workspace) {
  SARDONYX_DISPATCH(int8_gemm)(a, b, output, workspace);
}

void int8_depthwise(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output,
                    Workspace& workspace) {
  SARDONYX_DISPATCH(int8_depthwise)(a, b, output, workspace);
}

}  // namespace sardonyx::kernels
#endif
