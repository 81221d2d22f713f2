#include "kernels/gemm/int8_gemm.h"

#include "kernels/gemm/driver.h"
#include "kernels/gemm/int8_excess.h"
#include "kernels/gemm/int8_wide.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_gemm.cc"
#include "kernels/simd/foreach_isa.h"

// Then, once for each instruction set:
#include "kernels/gemm/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockRows = Int8Strip::kSide;
constexpr int64_t kBlockColumns = Int8Strip::kSide;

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
      if (lanes == kLanes) return hn::StoreU(sum, kWords, y + r * stride + j);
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
    // The terms of two vectors stay in registers while the rows pass.
    constexpr int64_t kPair = 2 * kLanes;
    for (int64_t first = 0; first < block.columns; first += kPair) {
      const int64_t second = first + (block.columns - first > kLanes ? kLanes : 0);
      const Words offsets[2] = {hn::Load(kWords, terms.offsets + first),
                                hn::Load(kWords, terms.offsets + second)};
      const Floats scales[2] = {load(terms.scales + first), load(terms.scales + second)};
      const Floats biases[2] = {load(terms.biases + first), load(terms.biases + second)};
      const auto write = [&](int64_t count) SARDONYX_INLINE_LAMBDA {
        for (int64_t r = 0; r < block.rows; ++r) {
          encoder.write(y + r * stride + first, count, [&](int64_t j, int64_t) SARDONYX_INLINE_LAMBDA {
            const Words sum = hn::Add(hn::Load(kWords, sums + r * kBlockColumns + first + j),
                                      j == 0 ? offsets[0] : offsets[1]);
            return hn::MulAdd(hn::ConvertTo(kF32, sum), j == 0 ? scales[0] : scales[1],
                              j == 0 ? biases[0] : biases[1]);
          });
        }
      };
      block.columns - first >= kPair ? write(kPair) : write(block.columns - first);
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

void sum_rows(const BlockRows& rows, int32_t* totals) {
  const hn::ScalableTag<uint8_t> bytes;
  const hn::CappedTag<uint8_t, 8> octet;
  const hn::ScalableTag<uint64_t> sums;
  constexpr int64_t kWidth = hn::MaxLanes(bytes);
  for (int64_t r = 0; r < rows.count; ++r) {
    auto lanes = hn::Zero(sums);
    uint64_t rest = 0;
    for (const int64_t piece : rows.pieces) {
      const uint8_t* from = rows.starts[r] + piece;
      int64_t left = rows.piece_length;
      for (; left >= kWidth; left -= kWidth, from += kWidth)
        lanes = hn::Add(lanes, hn::SumsOf8(hn::LoadU(bytes, from)));
      for (; left > 0; left -= 8, from += 8) rest += hn::GetLane(hn::SumsOf8(hn::LoadU(octet, from)));
    }
    totals[r] = static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(sums, lanes)) + rest);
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
        sum_taps<4>(pixel + j, a.pieces, b.taps() + first + j, stride, kLanes, out + j);
      if (j + 2 * kLanes <= columns) {
        sum_taps<2>(pixel + j, a.pieces, b.taps() + first + j, stride, kLanes, out + j);
        j += 2 * kLanes;
      }
      for (; j < columns; j += kLanes)
        sum_taps<1>(pixel + j, a.pieces, b.taps() + first + j, stride, columns - j, out + j);
    }
    finish(a, b, output, {first_row, rows, first, columns}, sums);
  }
}

}  // namespace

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
namespace {

/// Copies pieces of `kChunk` bytes or more in chunks, the last of which overlaps the one before it.
template <int64_t kChunk>
void join_pieces(const uint8_t* row, std::span<const int64_t> pieces, int64_t length, uint8_t* to) {
  if (length <= 2 * kChunk) {
    for (const int64_t piece : pieces) {
      std::memcpy(to, row + piece, kChunk);
      if (length > kChunk) std::memcpy(to + length - kChunk, row + piece + length - kChunk, kChunk);
      to += length;
    }
    return;
  }
  for (const int64_t piece : pieces) {
    for (int64_t at = 0; at + kChunk < length; at += kChunk) std::memcpy(to + at, row + piece + at, kChunk);
    std::memcpy(to + length - kChunk, row + piece + length - kChunk, kChunk);
    to += length;
  }
}

/// Joins a row's pieces. For short ones, a call would take longer than the copy.
void gather_row(const uint8_t* row, std::span<const int64_t> pieces, int64_t length, uint8_t* to) {
  if (length > 64) {
    for (const int64_t piece : pieces) std::memcpy(std::exchange(to, to + length), row + piece, length);
  } else if (length >= 16) {
    join_pieces<16>(row, pieces, length, to);
  } else if (length >= 8) {
    join_pieces<8>(row, pieces, length, to);
  } else if (length >= 2) {
    join_pieces<2>(row, pieces, length, to);
  } else {
    join_pieces<1>(row, pieces, length, to);
  }
}

/// Copies each of the block's rows into one piece, padded with zeros to `length`.
void gather_rows(const ByteRows& a, const RowBlock& block, int64_t length, const uint8_t** starts,
                 Workspace& workspace) {
  const int64_t piece_length = block.product.size.depth / std::ssize(a.pieces);
  auto* to = workspace.scratch<uint8_t>(block.rows * length);
  for (int64_t r = 0; r < block.rows; ++r, to += length) {
    starts[r] = to;
    std::memset(to + length - 8, 0, 8);
    gather_row(a.row(block.first_row + r), a.pieces, piece_length, to);
  }
}

/// Copies the rows into `RowOrder::kPairs`. `starts` may be their own.
BlockRows pair_rows(const BlockRows& rows, const uint8_t** starts, Workspace& workspace) {
  const int64_t length = 4 * rows.steps();
  auto* to = workspace.scratch<uint8_t>(round_up(rows.count, 2) * length);
  for (int64_t r = 0; r < rows.count; r += 2) {
    const uint8_t* first = rows.starts[r];
    const uint8_t* second = rows.starts[std::min(r + 1, rows.count - 1)];
    starts[r] = to;
    starts[r + 1] = to + 8;
    for (int64_t k : rows.pieces) {
      for (const int64_t end = k + rows.piece_length; k < end; k += 8, to += 16) {
        std::memcpy(to, first + k, 8);
        std::memcpy(to + 8, second + k, 8);
      }
    }
  }
  return {starts, rows.count, ByteRows::kOnePiece, length};
}

}  // namespace

void int8_gemm(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, Workspace& workspace) {
  constexpr int64_t kSide = Int8Strip::kSide;
  const Tile& tile = int8_tile();
  const int64_t piece_length = b.depth / std::ssize(a.pieces);
  const bool in_place = b.depth == 0 || (piece_length % 8 == 0 &&
                                         (a.pieces.size() == 1 || tile.row_order != RowOrder::kJoined));
  const bool in_pieces = in_place && a.pieces.size() > 1;
  const bool in_pairs = tile.row_order == RowOrder::kPairs;
  const std::span<const int64_t> pieces = in_pieces ? a.pieces : ByteRows::kOnePiece;
  const int64_t length = in_pieces ? piece_length : round_up(b.depth, 8);
  const Product product{.tile = tile,
                        .size = {a.count, b.columns, b.depth},
                        .block_rows = kSide,
                        .strip_columns = kSide,
                        .task_columns = kSide,
                        .row_setup = in_place && !in_pairs && !b.needs_row_totals() ? 0 : 1.0 / 16};
  const auto finish = SARDONYX_DISPATCH(finish);
  for_each_block(product, workspace, [&](const RowBlock& block, Workspace& local) {
    const uint8_t* starts[kSide];
    if (in_place) {
      for (int64_t r = 0; r < block.rows; ++r)
        starts[r] = a.row(block.first_row + r) + (in_pieces ? 0 : a.pieces[0]);
    } else {
      gather_rows(a, block, length, starts, local);
    }
    BlockRows rows{starts, block.rows, pieces, length};
    const int32_t* transposed = b.has_excess() ? transpose_steps(rows, local) : nullptr;
    const int32_t* widened = b.has_wide_panels() ? widen_rows(rows, local) : nullptr;
    int32_t* totals = b.needs_row_totals() ? local.scratch<int32_t>(block.rows) : nullptr;
    if (totals != nullptr) SARDONYX_DISPATCH(sum_rows)(rows, totals);
    if (in_pairs) rows = pair_rows(rows, starts, local);
    block.for_each_strip([&](const Strip& strip) {
      alignas(kCacheLine) int32_t sums[kSide * kSide];
      const Int8Strip part{starts, strip.rows, rows.pieces,        rows.piece_length,
                           totals, b,          strip.first_column, strip.columns,
                           sums};
      tile.multiply(part);
      if (transposed != nullptr) add_excess(part, transposed);
      if (widened != nullptr) multiply_wide(part, widened);
      finish(a, b, output, strip, sums);
    });
  });
}

void int8_depthwise(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output,
                    Workspace& workspace) {
  SARDONYX_DISPATCH(int8_depthwise)(a, b, output, workspace);
}

}  // namespace sardonyx::kernels
#endif
