// Tiles and threads for attention. The grid of tiles depends on the sizes alone, and so do the results.

#include "kernels/attention.h"

#include "kernels/attention_softmax.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matrix_vector.h"

namespace sardonyx::kernels {
namespace {

constexpr int64_t kQueriesInTile = 48;
constexpr int64_t kMostKeysInTile = 256;
/// With so few queries, packing the keys and values costs more than it saves.
constexpr int64_t kMostDirectQueries = 6;
/// Keeps the running sums of a task in the second-level cache.
constexpr int64_t kMostRowsInTask = 768;

Matrix<float> rows_from(const HeadMatrices<const void>& matrices, int64_t offset, int64_t row) {
  return {static_cast<const float*>(matrices.data) + offset + row * matrices.row_stride, matrices.row_stride,
          matrices.column_stride};
}

/// Some queries of heads that share their keys and values.
class Task {
 public:
  Task(const Attention& attention, std::span<const AttentionHead> heads, int64_t first_query,
       int64_t end_query, Workspace& workspace)
      : attention_(attention),
        heads_(heads),
        first_query_(first_query),
        end_query_(end_query),
        workspace_(workspace),
        is_direct_(attention.queries <= kMostDirectQueries && attention.key.column_stride == 1 &&
                   attention.value.column_stride == 1),
        keys_in_tile_(round_up(ceil_div(attention.keys, ceil_div(attention.keys, kMostKeysInTile)), 32)),
        score_stride_(keys_in_tile_ + 16),
        scores_(workspace.scratch<float>(kQueriesInTile * score_stride_)) {
    const int64_t queries = end_query - first_query;
    const int64_t rows = std::ssize(heads) * queries;
    running_ = {workspace.scratch<float>(rows), workspace.scratch<float>(rows),
                workspace.scratch<float>(rows * attention.value_depth)};
    std::fill_n(running_.outputs, rows * attention.value_depth, 0.0F);
    for (int64_t head = 0; head < std::ssize(heads); ++head) {
      std::fill_n(running_.peaks + head * queries, queries, heads[head].sink);
      std::fill_n(running_.sums + head * queries, queries, heads[head].sink == kMaskedScore ? 0.0F : 1.0F);
    }
  }

  void run() {
    const KeyRange visible = visible_keys(first_query_, end_query_);
    for (int64_t key = visible.begin - visible.begin % keys_in_tile_; key < visible.end;
         key += keys_in_tile_) {
      if (key > visible.begin) workspace_.check_stop();
      attend_to({key, std::min(key + keys_in_tile_, visible.end)});
    }
    for (size_t head = 0; head < heads_.size(); ++head) {
      write_attended(attention_, heads_[head], first_query_, end_query_ - first_query_,
                     running_from(head, first_query_));
    }
  }

 private:
  KeyRange visible_keys(int64_t first_query, int64_t end_query) const {
    return {attention_.visible_keys(heads_[0], first_query).begin,
            attention_.visible_keys(heads_[0], end_query - 1).end};
  }

  RunningSoftmax running_from(size_t head, int64_t query) const {
    const int64_t row = static_cast<int64_t>(head) * (end_query_ - first_query_) + query - first_query_;
    return {running_.peaks + row, running_.sums + row, running_.outputs + row * attention_.value_depth};
  }

  PackedMatrix pack(Matrix<float> matrix, int64_t depth, int64_t columns) const {
    return pack_matrix(matrix, depth, columns, workspace_.scratch<float>(packed_size(depth, columns)));
  }

  void attend_to(KeyRange keys) {
    const ScratchScope scope(workspace_);
    keys_ = rows_from(attention_.key, heads_[0].key, keys.begin);
    values_ = rows_from(attention_.value, heads_[0].value, keys.begin);
    if (!is_direct_) {
      packed_keys_ = pack(keys_.transposed(), attention_.depth, keys.end - keys.begin);
      packed_values_ = pack(values_, keys.end - keys.begin, attention_.value_depth);
    }
    for (int64_t query = first_query_; query < end_query_; query += kQueriesInTile) {
      const int64_t queries = std::min(kQueriesInTile, end_query_ - query);
      const KeyRange visible = visible_keys(query, query + queries);
      if (visible.begin >= keys.end || visible.end <= keys.begin) continue;
      const ScoreTile tile = {
          scores_, score_stride_, query, queries, {keys.begin, std::min(keys.end, visible.end)}};
      for (size_t head = 0; head < heads_.size(); ++head) {
        const RunningSoftmax running = running_from(head, query);
        multiply_keys(heads_[head], tile);
        weigh_scores(attention_, heads_[head], tile, running);
        add_values(tile, running.outputs);
      }
    }
  }

  Matrix<float> dense_queries(const AttentionHead& head, const ScoreTile& tile) const {
    const Matrix<float> queries = rows_from(attention_.query, head.query, tile.first_query);
    if (queries.column_stride == 1) return queries;
    const int64_t depth = attention_.depth;
    float* dense = workspace_.scratch<float>(tile.queries * depth);
    for (int64_t i = 0; i < depth; ++i) {
      for (int64_t row = 0; row < tile.queries; ++row) {
        dense[row * depth + i] = queries.data[row * queries.row_stride + i * queries.column_stride];
      }
    }
    return {dense, depth};
  }

  void multiply_keys(const AttentionHead& head, const ScoreTile& tile) const {
    const ScratchScope scope(workspace_);
    const Matrix<float> queries = dense_queries(head, tile);
    const int64_t keys = tile.keys.end - tile.keys.begin;
    if (!is_direct_) {
      return gemm(tile.queries, queries.data, queries.row_stride, packed_keys_.column_range(0, keys),
                  tile.data, tile.stride, {}, workspace_);
    }
    for (int64_t row = 0; row < tile.queries; ++row) {
      dot_rows({keys_.data, keys_.row_stride, keys, attention_.depth},
               queries.data + row * queries.row_stride, tile.data + row * tile.stride);
    }
  }

  void add_values(const ScoreTile& tile, float* outputs) const {
    const ScratchScope scope(workspace_);
    const int64_t keys = tile.keys.end - tile.keys.begin;
    const int64_t size = attention_.value_depth;
    if (!is_direct_) {
      return gemm(tile.queries, tile.data, tile.stride, packed_values_.depth_range(0, keys), outputs, size,
                  {.residual = outputs}, workspace_);
    }
    for (int64_t row = 0; row < tile.queries; ++row) {
      add_weighted_rows({values_.data, values_.row_stride, keys, size}, tile.data + row * tile.stride,
                        outputs + row * size);
    }
  }

  const Attention& attention_;
  std::span<const AttentionHead> heads_;
  int64_t first_query_;
  int64_t end_query_;
  Workspace& workspace_;
  bool is_direct_;
  int64_t keys_in_tile_;
  int64_t score_stride_;
  float* scores_;
  RunningSoftmax running_ = {};
  // Of the current tile of keys.
  Matrix<float> keys_ = {};
  Matrix<float> values_ = {};
  PackedMatrix packed_keys_;
  PackedMatrix packed_values_;
};

/// The length of the runs of heads that see the same keys and values, if all runs are alike; otherwise 1.
int64_t sharing_run(std::span<const AttentionHead> heads) {
  const auto share = [](const AttentionHead& a, const AttentionHead& b) {
    return a.key == b.key && a.value == b.value && a.key_count == b.key_count && a.position == b.position;
  };
  const int64_t count = std::ssize(heads);
  int64_t run = 1;
  while (run < count && share(heads[0], heads[run])) ++run;
  for (int64_t i = run; run > 1 && i < count; ++i) {
    if (!share(heads[i], heads[i - i % run])) return 1;
  }
  return count % run == 0 ? run : 1;
}

bool is_tuned_for(const Attention& attention) {
  const auto is_wide = [](const ScoreMask& mask) { return mask.values.wide; };
  return attention.scores == nullptr && attention.keys > 0 && attention.depth > 0 &&
         attention.value_depth > 0 && !attention.query.wide && !attention.key.wide && !attention.value.wide &&
         !attention.output.wide && std::ranges::none_of(attention.masks, is_wide);
}

}  // namespace

void attend(const Attention& attention, Workspace& workspace) {
  const int64_t heads = std::ssize(attention.heads);
  if (heads == 0 || attention.queries == 0) return;
  if (!is_tuned_for(attention)) return attend_plainly(attention, workspace);

  // Few queries wait for memory, and take about as long as four. Each row has its overhead besides.
  const auto queries = static_cast<double>(attention.queries);
  const double cycles = attention.flops() / 24 * std::max(1.0, 4 / queries) + 100 * queries * heads;
  const int64_t wanted_tasks = workspace.task_count(cycles);
  const int64_t tiles = ceil_div(attention.queries, kQueriesInTile);
  int64_t run = sharing_run(attention.heads);
  if (heads / run * tiles < wanted_tasks) run = 1;
  const int64_t runs = heads / run;
  const int64_t parts = std::min(
      tiles, std::max(ceil_div(wanted_tasks, runs), ceil_div(run * attention.queries, kMostRowsInTask)));
  const auto first_query = [&](int64_t part) {
    return std::min(tiles * part / parts * kQueriesInTile, attention.queries);
  };
  const int64_t count = runs * parts;
  workspace.parallel_ranges(count, static_cast<int64_t>(cycles / static_cast<double>(count)),
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              for (int64_t i = begin; i < end; ++i) {
                                const ScratchScope scope(local);
                                const int64_t part = i % parts;
                                Task(attention, attention.heads.subspan(i / parts * run, run),
                                     first_query(part), first_query(part + 1), local)
                                    .run();
                              }
                            });
}

}  // namespace sardonyx::kernels
