// com.microsoft's SparseAttention: causal attention in which a block of queries sees only the blocks of keys
// that its head's layout lists. Those are gathered, so the others cost nothing.

#include "graph/op.h"
#include "ops/attention/cache.h"
#include "ops/attention/rotary.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

enum Input {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kRowStarts,
  kColumns,
  kTotalLength,
  kLengths,
  kCosines,
  kSines
};
enum Output { kResult, kPresentKey, kPresentValue };

/// Some positions of one head, as a tensor of their own.
Heads part_of(const Heads& heads, int64_t sequence, int64_t head, int64_t first, int64_t count) {
  Heads part = heads;
  part.data = heads.address(sequence, head, first);
  part.batch = part.count = 1;
  part.length = count;
  return part;
}

class SparseAttention : GroupedHeads {
 public:
  explicit SparseAttention(const Attributes& attributes)
      : GroupedHeads{attributes.integer("num_heads"), attributes.integer("kv_num_heads")},
        block_size_(attributes.integer("sparse_block_size")),
        rotates_(attributes.flag("do_rotary")),
        interleaved_(attributes.flag("rotary_interleaved")) {
    require(query_heads > 0 && key_heads > 0 && block_size_ > 0 && block_size_ <= 1 << 20,
            "the numbers of heads must be positive, and sparse_block_size 1 to 2^20");
    if (attributes.real("scale", 0) != 0) scale_ = attributes.real("scale");
  }

  void infer(Inference& node) const {
    node.require_type(kQuery, Types<float>{});
    for (const int i : {0, 1}) {
      node.require_same_type(kQuery, kKey + i);
      require_cache_type(node, kQuery, kPastKey + i);
      node.set_type(kPresentKey + i, node.type(kPastKey + i));
    }
    for (const Input input : {kRowStarts, kColumns, kTotalLength, kLengths})
      node.require_type(input, Types<int32_t>{});
    require(node.has_input(kKey) == node.has_input(kValue), "key and value go together");
    const Dims query = query_dims(node);
    node.set_shape(kResult, {query[0], query[2], query[3] * query_heads});
    const Dims cache = {query[0], key_heads, node.shape(kPastKey, 4)[2], query[3]};
    node.set_shape(kPresentKey, cache);
    node.set_shape(kPresentValue, cache);
    require_matching_heads(query, cache, node.shape(kPastValue, 4));
    for (const Input input : {kPastKey, kPastValue}) require_shape(node, input, "the cache", cache);
    for (const Input input : {kKey, kValue})
      require_shape(node, input, "key and value", {query[0], query[2], query[3] * key_heads});
    const Dim& layouts = node.shape(kRowStarts, 2)[0];
    require(layouts != 0, "there is no layout");
    require_shape(node, kColumns, "block_col_indices", {layouts, Dim::unknown()});
    unify(product(node.shape(kLengths)), query[0],
          "the size of key_total_sequence_lengths and that of the batch");
    unify(product(node.shape(kTotalLength)), 1, "the size of total_sequence_length and one");
    if (rotates_) rotary_table_dims(node, kCosines, 2);
  }

  void run(const Args& args) const {
    const Heads result = Heads::of(args.output(kResult), query_heads);
    const auto added = [&](Input input) { return operand(args, input, result.size); };
    const std::span<const Progress> progress = read_progress(args, result);
    const auto cached = [&](Input past, const Heads& heads, Output present) {
      const Heads cache = Heads::of(args.output(present));
      fill_cache(
          Heads::of(args.input(past)), heads, cache, [&](int64_t i) { return progress[i]; },
          args.workspace());
      return cache;
    };
    const Operands operands = {rotated(args, added(kQuery), progress),
                               cached(kPastKey, rotated(args, added(kKey), progress), kPresentKey),
                               cached(kPastValue, added(kValue), kPresentValue), result};

    // The queries may start within a block, and so reach into one more.
    const int64_t rows = result.length == 1 ? 1 : ceil_div(result.length, block_size_) + 1;
    const int64_t cost =
        std::min(result.length + 4, block_size_) * result.size * *args.in<int32_t>(kTotalLength) / 16;
    args.workspace().parallel_ranges(
        result.batch * query_heads * rows, cost + 100, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t sequence = i / rows / query_heads;
            attend_row(args, operands, sequence, i / rows % query_heads, progress[sequence],
                       progress[sequence].past / block_size_ + i % rows, local);
          }
        });
  }

 private:
  struct Operands {
    Heads query;
    Heads key;
    Heads value;
    Heads result;
  };

  std::span<Progress> read_progress(const Args& args, const Heads& query) const {
    const std::span progress(args.workspace().scratch<Progress>(query.batch), query.batch);
    const int64_t total = *args.in<int32_t>(kTotalLength);
    const int64_t capacity = std::min(args.input(kPastKey).shape()[2],
                                      checked_multiply(args.input(kRowStarts).shape()[1] - 1, block_size_));
    require(total >= query.length && total <= capacity,
            "a total length of {} does not suit {} new tokens, and a cache and layouts for {}", total,
            query.length, capacity);
    for (int64_t i = 0; i < query.batch; ++i) {
      // A prompt may be padded on the right.
      const int64_t length = total == query.length ? total : args.in<int32_t>(kLengths)[i];
      require(length >= query.length && length <= total,
              "a sequence of {} tokens does not suit {} new ones and a total length of {}", length,
              query.length, total);
      progress[i] = {length - query.length, query.length};
    }
    return progress;
  }

  Heads rotated(const Args& args, const Heads& heads, std::span<const Progress> progress) const {
    if (!rotates_ || heads.length == 0) return heads;
    const Heads result = heads.in_scratch(heads.length, args.workspace());
    const RotaryTables tables = {args.input(kCosines), args.input(kSines), interleaved_,
                                 args.input(kCosines).shape()[1]};
    tables.rotate(
        heads, result, [&](int64_t sequence, int64_t position) { return progress[sequence].past + position; },
        args.workspace());
    return result;
  }

  /// The blocks of keys, in order, that a row of a head's layout lists, as far as the diagonal.
  static std::span<const int32_t> visible_blocks(const Args& args, int64_t head, int64_t row,
                                                 Workspace& workspace) {
    const Shape& shape = args.input(kRowStarts).shape();
    const int64_t capacity = args.input(kColumns).shape()[1];
    const int32_t* starts = args.in<int32_t>(kRowStarts) + head % shape[0] * shape[1] + row;
    require(starts[0] >= 0 && starts[0] <= starts[1] && starts[1] <= capacity,
            "block_row_indices holds {} and then {}, but a layout has {} blocks", starts[0], starts[1],
            capacity);
    const int32_t* listed = args.in<int32_t>(kColumns) + head % shape[0] * capacity;
    auto* is_listed = workspace.scratch<bool>(row + 1);
    std::fill_n(is_listed, row + 1, false);
    for (const int32_t block : std::span(listed + starts[0], listed + starts[1])) {
      require(block >= 0 && block < shape[1] - 1, "block_col_indices holds {}, but there are {} blocks",
              block, shape[1] - 1);
      if (block <= row) is_listed[block] = true;
    }
    auto* blocks = workspace.scratch<int32_t>(row + 1);
    size_t count = 0;
    for (int32_t block = 0; block <= row; ++block) {
      if (is_listed[block]) blocks[count++] = block;
    }
    return {blocks, count};
  }

  /// The first `count` positions of these blocks, one after the other.
  Heads gathered(const Heads& cache, std::span<const int32_t> blocks, int64_t count,
                 Workspace& workspace) const {
    if (blocks.empty() || blocks.back() - blocks.front() + 1 == std::ssize(blocks))
      return part_of(cache, 0, 0, blocks.empty() ? 0 : blocks.front() * block_size_, count);
    const Heads result = cache.in_scratch(count, workspace);
    for (int64_t done = 0; done < count; done += block_size_) {
      copy_positions(cache.from(blocks[done / block_size_] * block_size_), result, 0, 0, done,
                     std::min(block_size_, count - done));
    }
    return result;
  }

  void attend_row(const Args& args, const Operands& operands, int64_t sequence, int64_t head,
                  const Progress& progress, int64_t row, Workspace& workspace) const {
    const int64_t first = std::max(row * block_size_, progress.past);
    const int64_t end = std::min((row + 1) * block_size_, progress.past + progress.added);
    if (first >= end) return;
    const ScratchScope scope(workspace);
    const std::span<const int32_t> blocks = visible_blocks(args, head, row, workspace);
    const bool sees_own_block = !blocks.empty() && blocks.back() == row;
    const int64_t keys =
        std::ssize(blocks) * block_size_ - (sees_own_block ? (row + 1) * block_size_ - end : 0);
    const auto visible = [&](const Heads& cache) {
      return gathered(part_of(cache, sequence, head / (query_heads / key_heads), 0, end), blocks, keys,
                      workspace);
    };
    const auto in_row = [&](const Heads& heads) {
      return part_of(heads, sequence, head, first - progress.past, end - first);
    };
    AttentionCall call(in_row(operands.query), visible(operands.key), visible(operands.value),
                       in_row(operands.result), scale_, workspace);
    if (sees_own_block) {
      call.settings().right_window = 0;
      call.heads_of(0)[0].position = keys - (end - first);
    }
    call.run();
  }

  int64_t block_size_;
  bool rotates_;
  bool interleaved_;
  std::optional<float> scale_;
};

}  // namespace

SARDONYX_OP(microsoft, SparseAttention, SparseAttention, .inputs = {1, 11}, .outputs = {3, 3},
            .caches = {kPastKey, kPresentKey, 2});

}  // namespace sardonyx
