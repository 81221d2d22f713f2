// Attention for the few rows of a decoded token. Keys and values are widened in registers, and meet several
// rows there. A tile is read as four streams at once, which draws the memory's bandwidth as no explicit
// prefetching does.

#include "kernels/attention/online_softmax.h"

#include "kernels/attention/live_keys.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/streaming.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/attention/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kKeysInTile = 512;
/// Both products keep `kMostRows` by `kSpan` sums in registers: for a key of each stream, or for that many
/// vectors of a value.
constexpr int kMostRows = 3;
constexpr int kSpan = kSummed;
/// All rows meet this many keys of each stream before any meets the next.
constexpr int64_t kStepsInBlock = 4;
/// Scalar code has products for floats only: others would gain too little for their size.
constexpr bool kWidensInRegisters = kLanes > 1;

/// A tile of keys or values, whose rows can be read in whole vectors.
struct Tile {
  const std::byte* data;
  int64_t byte_stride;
  int64_t count;
  /// A multiple of `kLanes`.
  int64_t size;

  /// The last streams may be shorter.
  int64_t stream_length() const { return ceil_div(count, kSpan); }
  const std::byte* row(int64_t key) const { return data + key * byte_stride; }
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its first argument.
#define SARDONYX_UNROLLED(i, count) \
  HWY_UNROLL(4)                     \
  for (int i = 0; i < (count); ++i)
// NOLINTEND(bugprone-macro-parentheses)

/// `scores[row][key] = queries[row] . keys[key]`, for the block that starts at step `first`.
template <Encoding kEncoding, int kRows>
void multiply_keys(const Tile& keys, int64_t first, const float* queries, float* scores) {
  const int64_t size = keys.size;
  const int64_t length = keys.stream_length();
  for (int64_t step = first; step < std::min(first + kStepsInBlock, length); ++step) {
    const std::byte* from[kSpan];
    Floats sums[kRows][kSpan];
    SARDONYX_UNROLLED(i, kSpan) {
      from[i] = keys.row(std::min(i * length + step, keys.count - 1));
      SARDONYX_UNROLLED(row, kRows) sums[row][i] = splat(0);
    }
    for (int64_t column = 0; column < size; column += kLanes) {
      Floats features[kRows];
      SARDONYX_UNROLLED(row, kRows) features[row] = load(queries + row * size + column);
      SARDONYX_UNROLLED(i, kSpan) {
        const Floats key = load_as<kEncoding>(from[i], column);
        SARDONYX_UNROLLED(row, kRows) sums[row][i] = hn::MulAdd(key, features[row], sums[row][i]);
      }
    }
    SARDONYX_UNROLLED(row, kRows) {
      float products[kSpan];
      store_sums(sums[row], products);
      SARDONYX_UNROLLED(i, kSpan) scores[row * kKeysInTile + i * length + step] = products[i];
    }
  }
}

template <Encoding kEncoding, int kRows, int kVectors>
HWY_INLINE void add_columns(const Tile& values, int64_t first, int64_t column, const float* weights,
                            float* outputs) {
  Floats sums[kRows][kVectors];
  SARDONYX_UNROLLED(row, kRows) {
    SARDONYX_UNROLLED(v, kVectors) sums[row][v] = load(outputs + row * values.size + column + v * kLanes);
  }
  const int64_t length = values.stream_length();
  for (int64_t step = first; step < std::min(first + kStepsInBlock, length); ++step) {
    const std::byte* from = values.row(step) + bytes_of(kEncoding, column);
    for (int64_t key = step; key < values.count; key += length, from += length * values.byte_stride) {
      Floats factors[kRows];
      SARDONYX_UNROLLED(row, kRows) factors[row] = splat(weights[row * kKeysInTile + key]);
      SARDONYX_UNROLLED(v, kVectors) {
        const Floats value = load_as<kEncoding>(from, v * kLanes);
        SARDONYX_UNROLLED(row, kRows) sums[row][v] = hn::MulAdd(value, factors[row], sums[row][v]);
      }
    }
  }
  SARDONYX_UNROLLED(row, kRows) {
    SARDONYX_UNROLLED(v, kVectors) store(sums[row][v], outputs + row * values.size + column + v * kLanes);
  }
}

#undef SARDONYX_UNROLLED

/// `outputs[row] += weights[row][key] * values[key]`, for the block that starts at step `first`.
template <Encoding kEncoding, int kRows>
void add_values(const Tile& tile, int64_t first, const float* weights, float* outputs) {
  const Tile values = tile;  // Which no store can change.
  int64_t column = 0;
  for (; column + kSpan * kLanes <= values.size; column += kSpan * kLanes)
    add_columns<kEncoding, kRows, kSpan>(values, first, column, weights, outputs);
  for (; column < values.size; column += kLanes)
    add_columns<kEncoding, kRows, 1>(values, first, column, weights, outputs);
}

using Product = void (*)(const Tile& tile, int64_t first, const float* from, float* to);

/// By the number of rows, less one.
struct Products {
  std::array<Product, kMostRows> with_keys;
  std::array<Product, kMostRows> with_values;
};

template <Encoding kEncoding>
constexpr Products kProducts = {
    {multiply_keys<kEncoding, 1>, multiply_keys<kEncoding, 2>, multiply_keys<kEncoding, 3>},
    {add_values<kEncoding, 1>, add_values<kEncoding, 2>, add_values<kEncoding, 3>}};

/// One head's keys or values. What the products cannot read where it lies is made floats, a tile at a time.
class Operand {
 public:
  Operand(const HeadMatrices<const void>& matrices, int64_t offset, int64_t size, KeyRange keys,
          Workspace& workspace)
      : matrices_(matrices), offset_(offset), size_(size) {
    const Encoding last_readable = kWidensInRegisters ? Encoding::kInt8 : Encoding::kFloat;
    if (matrices.column_stride == 1 && size % kLanes == 0 && matrices.encoding <= last_readable) return;
    const int64_t floats = std::min(keys.end - keys.begin, kKeysInTile) * padded_size();
    decoded_ = workspace.scratch<float>(floats);
    if (size != padded_size()) std::fill_n(decoded_, floats, 0.0F);
  }

  int64_t padded_size() const { return round_up(size_, kLanes); }

  const Products& products() const {
    if constexpr (kWidensInRegisters) {
      const Encoding encoding = decoded_ != nullptr ? Encoding::kFloat : matrices_.encoding;
      if (encoding == Encoding::kFloat16) return kProducts<Encoding::kFloat16>;
      if (encoding == Encoding::kBfloat16) return kProducts<Encoding::kBfloat16>;
      if (encoding == Encoding::kInt8) return kProducts<Encoding::kInt8>;
    }
    return kProducts<Encoding::kFloat>;
  }

  Tile tile(KeyRange keys) const {
    const int64_t count = keys.end - keys.begin;
    if (decoded_ == nullptr)
      return {matrices_.address(offset_, keys.begin), bytes_of(matrices_.encoding, matrices_.row_stride),
              count, size_};
    kernels::decode_rows(matrices_, offset_ + keys.begin * matrices_.row_stride, count, size_, decoded_,
                         padded_size());
    return {reinterpret_cast<const std::byte*>(decoded_), bytes_of(Encoding::kFloat, padded_size()), count,
            padded_size()};
  }

  /// Starts fetching each stream of these keys from this step on, while the caller does something else.
  void prefetch(KeyRange keys, int64_t step) const {
    if (decoded_ != nullptr) return;
    const Tile next = tile(keys);
    const int64_t row_bytes = bytes_of(matrices_.encoding, size_);
    for (int64_t key = step; key < next.count; key += next.stream_length()) {
      for (int64_t byte = 0; byte < row_bytes; byte += kCacheLine) __builtin_prefetch(next.row(key) + byte);
    }
  }

 private:
  const HeadMatrices<const void>& matrices_;
  int64_t offset_;
  int64_t size_;
  float* decoded_ = nullptr;
};

/// Caps and masks a row's products with `keys`, and what follows them up to `padded_count`.
void score_row(const Attention& attention, const QueryRow& row, KeyRange keys, int64_t padded_count,
               float* scores) {
  const KeyRange visible = attention.visible_keys(*row.head, row.query);
  const int64_t begin = std::clamp(visible.begin, keys.begin, keys.end);
  const int64_t count = std::clamp(visible.end, begin, keys.end) - begin;
  float* seen = scores + (begin - keys.begin);
  std::fill(scores, seen, kMaskedScore);
  std::fill(seen + count, scores + padded_count, kMaskedScore);
  if (attention.softcap != 0) {
    for_each_span(count, [&](auto span) HWY_ATTR {
      span.store(hn::Mul(splat(attention.softcap), tanh(span.load(seen))), seen);
    });
  }
  kernels::mask_scores(attention, *row.head, row.query, {begin, begin + count}, seen);
}

/// Turns a row's scores into the weights of their values, and rescales what was summed under a lower peak.
/// The scores are padded for `exponentiate`.
void weigh_scores(float* scores, int64_t count, const RunningSoftmax& running, int64_t value_size) {
  Floats peaks = splat(*running.peaks);
  for (int64_t i = 0; i < count; i += kLanes) peaks = hn::Max(peaks, load(scores + i));
  const float peak = max_of(peaks);
  const Floats shift = splat(peak == kMaskedScore ? 0 : peak);
  const Floats sum = exponentiate(scores, count / kLanes, kLanes, shift);
  const Floats keep = exp_nonpositive(hn::Sub(splat(std::exchange(*running.peaks, peak)), shift));
  *running.sums = *running.sums * hn::GetLane(keep) + sum_of(sum);
  for (int64_t i = 0; i < value_size; i += kLanes)
    store(hn::Mul(load(running.outputs + i), keep), running.outputs + i);
}

/// Deals the rows of `from` and `to` out evenly to the products.
void multiply(const std::array<Product, kMostRows>& products, const Tile& tile, int64_t rows,
              const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const int64_t most = ceil_div(rows, ceil_div(rows, kMostRows));
  for (int64_t first = 0; first < tile.stream_length(); first += kStepsInBlock) {
    for (int64_t row = 0; row < rows; row += most)
      products[std::min(most, rows - row) - 1](tile, first, from + row * from_stride, to + row * to_stride);
  }
}

}  // namespace

void attend_streaming(const Attention& attention, QueryRows rows, KeyRange keys,
                      const RunningSoftmax& running, Workspace& workspace) {
  const AttentionHead& head = *rows.front().head;
  const Operand key(attention.key, head.key, attention.depth, keys, workspace);
  const Operand value(attention.value, head.value, attention.value_depth, keys, workspace);
  key.prefetch({keys.begin, std::min(keys.begin + kKeysInTile, keys.end)}, 0);
  const int64_t count = std::ssize(rows);
  const int64_t depth = key.padded_size();
  const int64_t value_size = value.padded_size();

  float* queries = workspace.scratch<float>(count * depth);
  float* scores = workspace.scratch<float>(count * kKeysInTile);
  const RunningSoftmax own = {workspace.scratch<float>(count), workspace.scratch<float>(count),
                              workspace.scratch<float>(count * value_size)};
  std::fill_n(own.peaks, count, kMaskedScore);
  std::fill_n(own.sums, count, 0.0F);
  std::fill_n(own.outputs, count * value_size, 0.0F);
  std::fill_n(queries, count * depth, 0.0F);
  for (int64_t row = 0; row < count; ++row) {
    kernels::decode_rows(attention.query,
                         rows[row].head->query + rows[row].query * attention.query.row_stride, 1,
                         attention.depth, queries + row * depth, depth);
  }
  const Floats factor = splat(query_factor(attention));
  for (int64_t i = 0; i < count * depth; i += kLanes) store(hn::Mul(load(queries + i), factor), queries + i);

  for (int64_t first = keys.begin; first < keys.end; first += kKeysInTile) {
    if (first > keys.begin) workspace.check_stop();
    const KeyRange tile = {first, std::min(first + kKeysInTile, keys.end)};
    multiply(key.products().with_keys, key.tile(tile), count, queries, depth, scores, kKeysInTile);
    const int64_t padded_count = round_up(tile.end - first, kChains * kLanes);
    for (int64_t row = 0; row < count; ++row) {
      value.prefetch(tile, row);
      score_row(attention, rows[row], tile, padded_count, scores + row * kKeysInTile);
      weigh_scores(scores + row * kKeysInTile, padded_count, own.from(row, value_size), value_size);
    }
    multiply(value.products().with_values, value.tile(tile), count, scores, kKeysInTile, own.outputs,
             value_size);
  }

  std::copy_n(own.peaks, count, running.peaks);
  std::copy_n(own.sums, count, running.sums);
  for (int64_t row = 0; row < count; ++row)
    std::copy_n(own.outputs + row * value_size, attention.value_depth,
                running.outputs + row * attention.value_depth);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void attend_streaming(const Attention& attention, QueryRows rows, KeyRange keys,
                      const RunningSoftmax& running, Workspace& workspace) {
  SARDONYX_DISPATCH(attend_streaming)(attention, rows, keys, running, workspace);
}

}  // namespace sardonyx::kernels
#endif
