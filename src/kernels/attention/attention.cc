// Shares attention among the threads. Panels and chunks depend on the sizes alone, and so do the results.

#include "kernels/attention/attention.h"

#include <cmath>

#include "kernels/attention/live_keys.h"
#include "kernels/attention/online_softmax.h"

namespace sardonyx::kernels {
namespace {

constexpr int64_t kMostStreamingRows = 12;
constexpr int64_t kMostChunkedRows = 192;
constexpr int64_t kMostChunks = 64;
/// Keeps a task's queries and sums in the second-level cache.
constexpr int64_t kMostRowsInTask = 384;

/// Heads that share their keys and values. Their rows go query by query, so that neighbours see the same
/// keys.
struct Group {
  const Attention& attention;
  std::span<const AttentionHead> heads;

  KeyRange queries() const { return attention.needed_queries(heads[0]); }
  int64_t row_count() const { return std::ssize(heads) * queries().size(); }

  QueryRows rows(int64_t first, int64_t end, Workspace& workspace) const {
    const std::span rows(workspace.scratch<QueryRow>(end - first), end - first);
    QueryRow next = {&heads[first % std::ssize(heads)], queries().begin + first / std::ssize(heads)};
    for (QueryRow& row : rows) {
      row = next;
      next = next.head == &heads.back() ? QueryRow{heads.data(), next.query + 1}
                                        : QueryRow{next.head + 1, next.query};
    }
    return rows;
  }

  /// Those that any of its rows sees.
  KeyRange keys() const {
    KeyRange seen = {};
    for (const AttentionHead& head : heads) {
      if (head.live == nullptr) {
        const int64_t begin = attention.window(head, queries().begin).begin;
        return {begin, std::max(begin, attention.window(head, queries().end - 1).end)};
      }
      seen = seen.joined(head.live_for_any);
    }
    return seen;
  }
  int64_t key_count() const { return keys().size(); }

  /// Few rows give the threads work by taking their keys in chunks, each with a softmax of its own. Long
  /// chunks stream faster and leave less to merge, so their number grows only with the root of the keys'. It
  /// is even.
  int64_t chunk_count() const {
    const int64_t all_rows = std::ssize(heads) * attention.queries;
    const int64_t most_pairs = key_count() / (128 * ceil_div(all_rows, kMostStreamingRows));
    if (all_rows > kMostChunkedRows || most_pairs == 0) return 1;
    const auto pairs = static_cast<int64_t>(std::sqrt(static_cast<double>(key_count()) / 256));
    return 2 * std::clamp<int64_t>(pairs, 1, std::min(most_pairs, kMostChunks / 2));
  }

  KeyRange chunk(int64_t index) const {
    const auto [begin, end] = keys();
    const int64_t size = round_up(ceil_div(end - begin, chunk_count()), 16);
    return {std::min(begin + index * size, end), std::min(begin + (index + 1) * size, end)};
  }

  void attend(QueryRows rows, KeyRange range, const RunningSoftmax& running, Workspace& workspace) const {
    if (row_count() <= kMostBriefRows && range.size() <= kMostBriefKeys && can_attend_briefly(attention))
      return attend_briefly(attention, rows, range, running);
    // Streaming has more overhead for each row, and panels for each key.
    const bool streams = row_count() <= std::clamp<int64_t>(key_count() / 4, 3, kMostStreamingRows);
    (streams ? attend_streaming : attend_in_panels)(attention, rows, range, running, workspace);
  }

  /// Few rows wait for memory, and take about as long as six. Each row has its overhead besides.
  double cycles() const {
    const auto rows = static_cast<double>(row_count());
    if (rows == 0) return 0;
    const auto depths = static_cast<double>(attention.depth + attention.value_depth);
    return static_cast<double>(key_count()) * depths / 12 * std::max(rows, 6.0) + 100 * rows;
  }
};

class Groups {
 public:
  explicit Groups(const Attention& attention) : attention_(attention), size_(sharing_run(attention.heads)) {}

  int64_t count() const { return std::ssize(attention_.heads) / size_; }
  Group operator[](int64_t i) const { return {attention_, attention_.heads.subspan(i * size_, size_)}; }

 private:
  /// The length of the runs of heads that see the same keys and values, if all runs are alike; otherwise 1.
  static int64_t sharing_run(std::span<const AttentionHead> heads) {
    const auto share = [](const AttentionHead& a, const AttentionHead& b) {
      return a.key == b.key && a.value == b.value && a.key_count == b.key_count && a.position == b.position &&
             a.needed_queries == b.needed_queries;
    };
    const int64_t count = std::ssize(heads);
    int64_t run = 1;
    while (run < count && share(heads[0], heads[run])) ++run;
    for (int64_t i = run; run > 1 && i < count; ++i) {
      if (!share(heads[i], heads[i - i % run])) return 1;
    }
    return count % run == 0 ? run : 1;
  }

  const Attention& attention_;
  int64_t size_;
};

RunningSoftmax scratch_softmax(int64_t rows, int64_t value_depth, Workspace& workspace) {
  return {workspace.scratch<float>(rows), workspace.scratch<float>(rows),
          workspace.scratch<float>(checked_multiply(rows, value_depth))};
}

bool is_tuned_for(const Attention& attention) {
  const auto is_double = [](const auto& matrices) { return matrices.encoding == Encoding::kDouble; };
  return attention.scores == nullptr && attention.keys > 0 && attention.depth > 0 &&
         attention.value_depth > 0 && !is_double(attention.query) && !is_double(attention.key) &&
         !is_double(attention.value) && !is_double(attention.output) &&
         std::ranges::none_of(attention.masks, is_double, &ScoreMask::values);
}

/// Into how many parts to cut the rows of each of `groups` like this one, so that the last thread ends
/// soonest.
int64_t row_parts(const Group& group, int64_t groups, int64_t threads) {
  // Each part reads the keys and values again, in the time of this many rows.
  constexpr double kReading = 4;
  const int64_t rows = group.row_count();
  // Threads never end together, least of all when later queries see more keys.
  const bool is_even = group.attention.visible_keys(group.heads[0], group.queries().begin) == group.keys();
  const double straggling = is_even ? 0.15 : 0.5;
  const auto time_with = [&](int64_t parts) {
    return (static_cast<double>(ceil_div(groups * parts, threads)) + straggling) *
           (static_cast<double>(rows) / static_cast<double>(parts) + kReading);
  };
  const int64_t fewest = ceil_div(rows, kMostRowsInTask);
  const int64_t most = threads > 1 ? std::min(ceil_div(rows, rows_in_panel()), fewest + 2 * threads) : fewest;
  int64_t best = fewest;
  for (int64_t parts = fewest + 1; parts <= most; ++parts) {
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

/// No group has more rows than `largest`.
void attend_by_rows(const Attention& attention, const Groups& groups, const Group& largest, double cycles,
                    Workspace& workspace) {
  const int64_t threads = std::min<int64_t>(workspace.threads(), workspace.task_count(cycles));
  const int64_t parts = row_parts(largest, groups.count(), threads);
  const int64_t unit = rows_in_panel();
  share(groups.count() * parts, cycles, workspace, [&](int64_t i, Workspace& local) {
    const Group group = groups[i / parts];
    const auto first_row = [&, row_count = group.row_count()](int64_t part) {
      return std::min(ceil_div(row_count, unit) * part / parts * unit, row_count);
    };
    // Causal attention's last rows take longest, so they go first.
    const int64_t part = parts - 1 - i % parts;
    const QueryRows rows = group.rows(first_row(part), first_row(part + 1), local);
    if (rows.empty()) return;
    const RunningSoftmax running = scratch_softmax(std::ssize(rows), attention.value_depth, local);
    group.attend(rows, group.keys(), running, local);
    write_attended(attention, rows, running);
  });
}

/// No group has more than `chunks`, or than `rows`.
void attend_by_chunks(const Attention& attention, const Groups& groups, int64_t chunks, int64_t rows,
                      double cycles, Workspace& workspace) {
  const int64_t depth = attention.value_depth;
  const RunningSoftmax partial = scratch_softmax(groups.count() * chunks * rows, depth, workspace);
  share(groups.count() * chunks, cycles, workspace, [&](int64_t i, Workspace& local) {
    const Group group = groups[i / chunks];
    if (i % chunks >= group.chunk_count() || group.row_count() == 0) return;
    group.attend(group.rows(0, group.row_count(), local), group.chunk(i % chunks),
                 partial.from(i * rows, depth), local);
  });
  const double merging = static_cast<double>(groups.count() * chunks * rows * (depth + 120)) / 2;
  share(groups.count(), merging, workspace, [&](int64_t i, Workspace& local) {
    const Group group = groups[i];
    const RunningSoftmax running = partial.from(i * chunks * rows, depth);
    for (int64_t chunk = 1, count = group.chunk_count(); chunk < count; ++chunk)
      merge_softmax(running.from(chunk * rows, depth), group.row_count(), depth, running);
    write_attended(attention, group.rows(0, group.row_count(), local), running);
  });
}

void clear_unneeded_results(const Attention& attention, Workspace& workspace) {
  const auto needs_all = [&](const AttentionHead& head) {
    return attention.needed_queries(head).size() == attention.queries;
  };
  if (std::ranges::all_of(attention.heads, needs_all)) return;
  const HeadMatrices<void>& output = attention.output;
  const int64_t count = std::ssize(attention.heads);
  workspace.parallel_ranges(
      count, attention.queries * attention.value_depth / 2, [&](int64_t begin, int64_t end) {
        for (const AttentionHead& head : attention.heads.subspan(begin, end - begin)) {
          const KeyRange needed = attention.needed_queries(head);
          for (int64_t query = 0; query < attention.queries; ++query) {
            if (query >= needed.begin && query < needed.end) continue;
            float* row = static_cast<float*>(output.data) + head.output + query * output.row_stride;
            for (int64_t i = 0; i < attention.value_depth; ++i) row[i * output.column_stride] = 0;
          }
        }
      });
}

}  // namespace

void attend(const Attention& given, Workspace& workspace) {
  if (given.heads.empty() || given.queries == 0) return;
  if (!is_tuned_for(given)) return attend_plainly(given, workspace);
  const ScratchScope scope(workspace);
  Attention attention = given;
  attention.heads = with_live_keys(given, workspace);
  clear_unneeded_results(attention, workspace);
  const Groups groups(attention);
  int64_t largest = 0;
  int64_t chunks = 1;
  double cycles = 0;
  for (int64_t i = 0; i < groups.count(); ++i) {
    if (groups[i].row_count() > groups[largest].row_count()) largest = i;
    chunks = std::max(chunks, groups[i].chunk_count());
    cycles += groups[i].cycles();
  }
  const int64_t rows = groups[largest].row_count();
  if (rows == 0) return;
  if (chunks > 1) return attend_by_chunks(attention, groups, chunks, rows, cycles, workspace);
  attend_by_rows(attention, groups, groups[largest], cycles, workspace);
}

}  // namespace sardonyx::kernels
