// Tiles and threads for attention. The grids of tiles and chunks depend on the sizes alone, and so do the
// results.

#include "kernels/attention/attention.h"

#include "kernels/attention/online_softmax.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matrix_vector.h"

namespace sardonyx::kernels {
namespace {

constexpr int64_t kQueriesInTile = 48;
constexpr int64_t kMostKeysInTile = 256;
/// Tasks cut the queries at multiples of this.
constexpr int64_t kQueryUnit = 12;
constexpr int64_t kKeysInDecodingTile = 128;
constexpr int64_t kMostChunks = 64;
/// With so few queries, packing the keys and values costs more than it saves.
constexpr int64_t kMostDirectQueries = 6;
/// Keeps the running sums of a task in the second-level cache.
constexpr int64_t kMostRowsInTask = 768;

Matrix<float> rows_from(const HeadMatrices<const void>& matrices, int64_t offset, int64_t row) {
  return {static_cast<const float*>(matrices.data) + offset + row * matrices.row_stride, matrices.row_stride,
          matrices.column_stride};
}

int64_t keys_in_tile(const Attention& attention) {
  if (attention.queries <= kMostDirectQueries) return kKeysInDecodingTile;
  return round_up(ceil_div(attention.keys, ceil_div(attention.keys, kMostKeysInTile)), 32);
}

RunningSoftmax scratch_softmax(int64_t rows, int64_t value_depth, Workspace& workspace) {
  return {workspace.scratch<float>(rows), workspace.scratch<float>(rows),
          workspace.scratch<float>(checked_multiply(rows, value_depth))};
}

/// A head's keys in runs of whole tiles, each with a softmax of its own. That gives the threads work when
/// queries are few; many queries take all the keys as one chunk.
class Chunks {
 public:
  Chunks(const Attention& attention, const AttentionHead& head) {
    const int64_t tile = keys_in_tile(attention);
    keys_ = {attention.visible_keys(head, 0).begin / tile * tile,
             attention.visible_keys(head, attention.queries - 1).end};
    // More queries have more sums to keep for each chunk.
    const int64_t least = kKeysInDecodingTile * ceil_div(attention.queries, kMostDirectQueries);
    const int64_t most_chunks = attention.queries <= kQueriesInTile ? kMostChunks : 1;
    size_ = round_up(std::max(least, ceil_div(keys(), most_chunks)), tile);
  }

  int64_t keys() const { return std::max<int64_t>(keys_.end - keys_.begin, 0); }
  int64_t count() const { return std::max<int64_t>(ceil_div(keys(), size_), 1); }
  KeyRange operator[](int64_t i) const { return {keys_.begin + i * size_, keys_.begin + (i + 1) * size_}; }

 private:
  KeyRange keys_;
  int64_t size_;
};

/// Some queries of heads that share their keys and values. `running` has a row for each, head after head.
class Task {
 public:
  Task(const Attention& attention, std::span<const AttentionHead> heads, int64_t first_query,
       int64_t end_query, const RunningSoftmax& running, Workspace& workspace)
      : attention_(attention),
        heads_(heads),
        first_query_(first_query),
        end_query_(end_query),
        workspace_(workspace),
        is_direct_(attention.queries <= kMostDirectQueries && attention.key.column_stride == 1 &&
                   attention.value.column_stride == 1),
        keys_in_tile_(keys_in_tile(attention)),
        score_stride_(keys_in_tile_ + 16),
        scores_(workspace.scratch<float>(kQueriesInTile * score_stride_)),
        running_(running) {}

  void attend_to_chunk(int64_t index) {
    const int64_t queries = end_query_ - first_query_;
    std::fill_n(running_.outputs, std::ssize(heads_) * queries * attention_.value_depth, 0.0F);
    for (int64_t head = 0; head < std::ssize(heads_); ++head) {
      const float sink = index == 0 ? heads_[head].sink : kMaskedScore;
      std::fill_n(running_.peaks + head * queries, queries, sink);
      std::fill_n(running_.sums + head * queries, queries, sink == kMaskedScore ? 0.0F : 1.0F);
    }
    const KeyRange chunk = Chunks(attention_, heads_[0])[index];
    const KeyRange visible = visible_keys(first_query_, end_query_);
    const int64_t begin = std::max(chunk.begin, visible.begin - visible.begin % keys_in_tile_);
    const int64_t end = std::min(chunk.end, visible.end);
    for (int64_t key = begin; key < end; key += keys_in_tile_) {
      if (key > begin) workspace_.check_stop();
      attend_to({key, std::min(key + keys_in_tile_, end)});
    }
  }

  void write() const {
    for (size_t head = 0; head < heads_.size(); ++head) {
      write_attended(attention_, heads_[head], first_query_, end_query_ - first_query_,
                     running_from(head, first_query_));
    }
  }

 private:
  /// Of the whole tiles that hold these queries, wherever the tasks cut those.
  KeyRange visible_keys(int64_t first_query, int64_t end_query) const {
    const int64_t last = std::min(round_up(end_query, kQueriesInTile), attention_.queries) - 1;
    return {attention_.visible_keys(heads_[0], first_query - first_query % kQueriesInTile).begin,
            attention_.visible_keys(heads_[0], last).end};
  }

  RunningSoftmax running_from(size_t head, int64_t query) const {
    const int64_t row = static_cast<int64_t>(head) * (end_query_ - first_query_) + query - first_query_;
    return running_.from(row, attention_.value_depth);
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
    for (int64_t query = first_query_, queries = 0; query < end_query_; query += queries) {
      queries = std::min(kQueriesInTile - query % kQueriesInTile, end_query_ - query);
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
  RunningSoftmax running_;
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

/// Into how many parts to cut the queries of each of `runs`, so that the last thread ends soonest.
int64_t query_parts(const Attention& attention, int64_t runs, int64_t run, int64_t threads) {
  // Each part packs the keys and values again, in the time of this many queries.
  constexpr double kPacking = 10;
  // Threads never end together, least of all when later queries see more keys.
  const double straggling = attention.right_window == Attention::kUnbounded ? 0.15 : 0.5;
  const int64_t units = ceil_div(attention.queries, kQueryUnit);
  const auto time_with = [&](int64_t parts) {
    const auto rows = static_cast<double>(run * attention.queries) / static_cast<double>(parts);
    return (static_cast<double>(ceil_div(runs * parts, threads)) + straggling) * (rows + kPacking);
  };
  const int64_t fewest = std::min(units, ceil_div(run * attention.queries, kMostRowsInTask));
  int64_t best = fewest;
  for (int64_t parts = fewest + 1; threads > 1 && parts <= std::min(units, fewest + 2 * threads); ++parts) {
    if (time_with(parts) < time_with(best)) best = parts;
  }
  return best;
}

/// Calls `body` for each index below `count`, which take `cycles` together.
void share(int64_t count, double cycles, Workspace& workspace, FunctionRef<void(int64_t, Workspace&)> body) {
  workspace.parallel_ranges(count, static_cast<int64_t>(cycles / static_cast<double>(count)),
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              for (int64_t i = begin; i < end; ++i) {
                                const ScratchScope scope(local);
                                body(i, local);
                              }
                            });
}

void attend_by_queries(const Attention& attention, int64_t run, int64_t threads, double cycles,
                       Workspace& workspace) {
  const int64_t runs = std::ssize(attention.heads) / run;
  const int64_t parts = query_parts(attention, runs, run, threads);
  const auto first_query = [&](int64_t part) {
    return std::min(ceil_div(attention.queries, kQueryUnit) * part / parts * kQueryUnit, attention.queries);
  };
  share(runs * parts, cycles, workspace, [&](int64_t i, Workspace& local) {
    const int64_t first = first_query(i % parts);
    const int64_t end = first_query(i % parts + 1);
    Task task(attention, attention.heads.subspan(i / parts * run, run), first, end,
              scratch_softmax(run * (end - first), attention.value_depth, local), local);
    task.attend_to_chunk(0);
    task.write();
  });
}

/// No head has more than `chunks`.
void attend_by_chunks(const Attention& attention, int64_t run, int64_t chunks, double cycles,
                      Workspace& workspace) {
  const ScratchScope scope(workspace);
  const int64_t heads = std::ssize(attention.heads);
  const int64_t queries = attention.queries;
  const int64_t depth = attention.value_depth;
  const RunningSoftmax partial = scratch_softmax(chunks * heads * queries, depth, workspace);
  const auto part_of = [&](int64_t head, int64_t chunk) {
    return partial.from((head / run * run * chunks + chunk * run + head % run) * queries, depth);
  };
  share(heads / run * chunks, cycles, workspace, [&](int64_t i, Workspace& local) {
    const int64_t head = i / chunks * run;
    if (i % chunks >= Chunks(attention, attention.heads[head]).count()) return;
    Task(attention, attention.heads.subspan(head, run), 0, queries, part_of(head, i % chunks), local)
        .attend_to_chunk(i % chunks);
  });
  workspace.parallel_ranges(heads, chunks * queries * (depth / 2 + 60), [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) {
      const int64_t count = Chunks(attention, attention.heads[head]).count();
      for (int64_t chunk = 1; chunk < count; ++chunk)
        merge_softmax(part_of(head, chunk), queries, depth, part_of(head, 0));
      write_attended(attention, attention.heads[head], 0, queries, part_of(head, 0));
    }
  });
}

}  // namespace

void attend(const Attention& attention, Workspace& workspace) {
  const int64_t heads = std::ssize(attention.heads);
  if (heads == 0 || attention.queries == 0) return;
  if (!is_tuned_for(attention)) return attend_plainly(attention, workspace);

  const int64_t sharing = sharing_run(attention.heads);
  int64_t chunks = 1;
  int64_t keys = 0;
  for (int64_t head = 0; head < heads; head += sharing) {
    const Chunks of_head(attention, attention.heads[head]);
    chunks = std::max(chunks, of_head.count());
    keys += sharing * of_head.keys();
  }
  // Few queries wait for memory, and take about as long as four. Each row has its overhead besides.
  const auto queries = static_cast<double>(attention.queries);
  const auto depths = static_cast<double>(attention.depth + attention.value_depth);
  const double cycles =
      static_cast<double>(keys) * depths / 12 * std::max(queries, 4.0) + 100 * queries * heads;
  const int64_t threads = std::min<int64_t>(workspace.threads(), workspace.task_count(cycles));

  // Heads that share their keys part only if threads would otherwise be idle.
  const int64_t pieces = chunks * ceil_div(attention.queries, kQueriesInTile);
  int64_t run = sharing;
  while (run > 1 && (sharing % run != 0 || heads / run * pieces < threads)) --run;
  if (chunks > 1) return attend_by_chunks(attention, run, chunks, cycles, workspace);
  attend_by_queries(attention, run, threads, cycles, workspace);
}

}  // namespace sardonyx::kernels
