// Operators that work out, early in a run, which rows it needs: see providers/cpu/rows/. They read the run's
// symbols and requested outputs, which are no inputs, so they count as random, and are never folded.

#include <cstring>

#include "graph/op.h"
#include "graph/rows/row_sets.h"
#include "graph/run_context.h"
#include "kernels/attention/live_keys.h"
#include "ops/rows/key_masks.h"

namespace sardonyx {
namespace {

using row_sets::Pick;

/// Sizes that follow from the shapes of the model's inputs, held as the shape of a type.
Dims sizes_in(const Attributes& attributes, std::string_view name) {
  const Dims sizes = attributes.type(name).shape.value_or(Dims());
  require(std::ranges::all_of(sizes, &Dim::follows_from_inputs), "the sizes {} do not follow from the inputs",
          sizes);
  return sizes;
}

/// 0 for shapes of the inputs that the model will refuse, such as those that divide by 0.
int64_t size_in_run(const Dim& size, const Args& args) {
  const double value = size.value_for(args.context().symbol_values);
  return value > -1e15 && value < 1e15 ? static_cast<int64_t>(value) : 0;
}

/// Nothing unless all fit.
std::optional<std::vector<KeyMasks>> read_masks(const std::vector<MaskGroup>& groups, const Args& args,
                                                int64_t batch, int64_t tokens) {
  std::vector<KeyMasks> all;
  int input = 0;
  for (const MaskGroup& group : groups) {
    std::optional<KeyMasks> masks = KeyMasks::read(group, args, input, batch, tokens);
    if (!masks) return {};
    all.push_back(std::move(*masks));
    input += static_cast<int>(group.kinds.size());
  }
  return all;
}

/// A set of rows that is being worked out. Its methods return false for what the model's own node may refuse.
struct RowSet {
  int64_t batch;
  int64_t tokens;
  std::span<bool> flags;

  bool* of(int64_t sequence) const { return &flags[sequence * tokens]; }
  /// Moving the rows would cost more than skipping so few saves.
  bool is_nearly_all() const { return std::ranges::count(flags, false) * 32 < std::ssize(flags); }

  /// Either may count from the end.
  bool add(int64_t sequence, int64_t token) const {
    if (sequence < -batch || sequence >= batch || token < -tokens || token >= tokens) return false;
    of((sequence + batch) % batch)[(token + tokens) % tokens] = true;
    return true;
  }

  bool add_where(const Tensor& mask, bool is_zero, int64_t batch_axis, int64_t token_axis) const {
    if (std::max(batch_axis, token_axis) >= mask.rank()) return false;
    const auto around = [&](int64_t axis) {
      return axis < 0 ? AxisView{1, 1, 1} : view_around(mask.shape(), axis);
    };
    const auto [_, own_batch, batch_step] = around(batch_axis);
    const auto [outer, own_tokens, token_step] = around(token_axis);
    if ((own_batch != 1 && own_batch != batch) || own_tokens != tokens) return false;
    const std::vector<double> elements = to_doubles(mask);
    for (int64_t i = 0; i < mask.size(); ++i) {
      if ((elements[i] == 0) != is_zero) continue;
      for (int64_t sequence = i / batch_step % own_batch; sequence < batch; sequence += own_batch)
        of(sequence)[i / token_step % tokens] = true;
    }
    return true;
  }

  bool add_range(const Tensor& starts, const Tensor& ends, int64_t place) const {
    if (place < 0 || place >= std::min(starts.size(), ends.size())) return false;
    const auto limit = [&](const Tensor& limits) {
      const int64_t token = to_ints(limits)[place];
      return std::clamp<int64_t>(token < 0 ? token + tokens : token, 0, tokens);
    };
    const int64_t begin = limit(starts);
    const int64_t end = std::max(begin, limit(ends));
    for (int64_t sequence = 0; sequence < batch; ++sequence)
      std::fill(of(sequence) + begin, of(sequence) + end, true);
    return true;
  }

  bool add_indexed(Pick pick, const Tensor& given) const {
    const std::vector<int64_t> indices = to_ints(given);
    const int64_t count = std::ssize(indices);
    if (pick == Pick::kPairs ? count % 2 != 0 : pick == Pick::kTokensOfEach && given.rank() == 0)
      return false;
    bool is_valid = true;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = indices[i];
      if (pick == Pick::kTokens) {
        for (int64_t sequence = 0; sequence < batch; ++sequence) is_valid &= add(sequence, index);
      } else if (pick == Pick::kTokensOfEach) {
        is_valid &= add(i / (count / given.shape()[0]), index);
      } else if (pick == Pick::kPairs) {
        is_valid &= add(index, indices[++i]);
      } else {
        const int64_t row = index < 0 ? index + batch * tokens : index;
        is_valid &= row >= 0 && add(row / tokens, row % tokens);
      }
    }
    return is_valid;
  }

  /// Adds the rows that those in the set attend to, and so on.
  bool add_attended(const std::vector<KeyMasks>& all_masks, int64_t sequence, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    bool* needed = of(sequence);
    const std::span is_read(workspace.scratch<bool>(tokens), tokens);
    std::ranges::fill(is_read, false);
    const auto read = [&](int64_t query, bool is_first, bool* seen) {
      is_read[query] = true;
      return std::ranges::all_of(all_masks, [&](const KeyMasks& masks) {
        return (!is_first && !masks.differ_by_query()) || masks.mark_seen(sequence, query, seen);
      });
    };
    int64_t count = 0;
    for (int64_t before = -1; count != before;) {
      before = count;
      for (int64_t query = 0; query < tokens; ++query) {
        if (needed[query] && !is_read[query] && !read(query, count++ == 0, needed)) return false;
      }
    }
    // A NaN in a skipped row would have reached the others, through their weights of 0.
    for (int64_t query = 0; query < tokens; ++query) {
      if (!is_read[query] && !read(query, count++ == 0, nullptr)) return false;
    }
    return true;
  }
};

/// Gives two sets of rows: those that some nodes pick, and those with all that they attend to. Both are all
/// rows unless the run shows that skipping the others is safe.
///
/// Inputs: the masks, then what the picks read, then values that must be moderate.
/// Attributes, besides those of `MaskGroup`:
///   batches, lengths                       sizes that must be the numbers of sequences and of tokens
///   broadcast_batches, broadcast_lengths   or may be 1 as well
///   picks                                  for each, a `Pick` and two numbers
///   reading_picked, reading_attended       outputs of the model that need every row in place of that set
class NeededRows {
 public:
  explicit NeededRows(const Attributes& attributes)
      : sizes_{sizes_in(attributes, "batches"), sizes_in(attributes, "lengths")},
        broadcast_sizes_{sizes_in(attributes, "broadcast_batches"),
                         sizes_in(attributes, "broadcast_lengths")},
        readers_{attributes.integers("reading_picked"), attributes.integers("reading_attended")},
        picks_(attributes.integers("picks")),
        groups_(MaskGroup::all_in(attributes)),
        mask_count_(static_cast<int>(attributes.integers("mask_kinds").size())) {
    require(!sizes_[0].empty() && !sizes_[1].empty() && picks_.size() % 3 == 0,
            "it lacks sizes, or part of a pick");
  }

  void infer(Inference& node) const {
    for (const int i : {kPicked, kAttended}) node.output(i) = Type::tensor(ElementType::kBool, Dims(2));
  }

  void run(const Args& args) const {
    const std::optional<RowSet> picked = picked_rows(args);
    std::optional<RowSet> attended = picked ? attended_rows(*picked, args) : std::nullopt;
    give(args, kPicked, attended ? picked : std::nullopt);
    give(args, kAttended,
         attended && !attended->is_nearly_all() && !is_read_whole(args, kAttended) ? attended : std::nullopt);
  }

 private:
  enum Output { kPicked, kAttended };

  bool is_read_whole(const Args& args, Output set) const {
    return std::ranges::any_of(readers_[set],
                               [&](int64_t output) { return args.context().wants_output(output); });
  }

  /// 0 if the sizes disagree.
  int64_t size_of_axis(const Args& args, size_t axis) const {
    const int64_t size = size_in_run(sizes_[axis].front(), args);
    const auto is_same = [&](const Dim& other) { return size_in_run(other, args) == size; };
    const auto fits = [&](const Dim& other) { return is_same(other) || size_in_run(other, args) == 1; };
    return std::ranges::all_of(sizes_[axis], is_same) && std::ranges::all_of(broadcast_sizes_[axis], fits)
               ? size
               : 0;
  }

  std::optional<RowSet> picked_rows(const Args& args) const {
    if (is_read_whole(args, kPicked)) return {};
    RowSet rows = {size_of_axis(args, 0), size_of_axis(args, 1), {}};
    if (rows.batch <= 0 || rows.tokens <= 0) return {};
    const int64_t count = checked_multiply(rows.batch, rows.tokens);
    rows.flags = {args.workspace().scratch<bool>(count), static_cast<size_t>(count)};
    std::ranges::fill(rows.flags, false);
    int input = mask_count_;
    for (size_t i = 0; i < picks_.size(); i += 3) {
      const auto pick = static_cast<Pick>(picks_[i]);
      const Tensor& value = args.input(input++);
      const bool is_valid = pick == Pick::kNonzero || pick == Pick::kZero
                                ? rows.add_where(value, pick == Pick::kZero, picks_[i + 1], picks_[i + 2])
                            : pick == Pick::kTokenRange
                                ? rows.add_range(value, args.input(input++), picks_[i + 1])
                                : rows.add_indexed(pick, value);
      if (!is_valid) return {};
    }
    if (rows.is_nearly_all()) return {};
    // NaN and infinity, and what would soon overflow, are not cancelled by a weight of 0.
    constexpr float kModerate = 1e9F;
    for (; input < args.input_count(); ++input) {
      if (!(kernels::largest_magnitude(args.in<float>(input), args.input(input).size()) < kModerate))
        return {};
    }
    return rows;
  }

  std::optional<RowSet> attended_rows(const RowSet& picked, const Args& args) const {
    const auto masks = read_masks(groups_, args, picked.batch, picked.tokens);
    if (!masks) return {};
    RowSet rows = picked;
    rows.flags = {args.workspace().scratch<bool>(std::ssize(picked.flags)), picked.flags.size()};
    std::ranges::copy(picked.flags, rows.flags.begin());
    for (int64_t sequence = 0; !masks->empty() && sequence < rows.batch; ++sequence) {
      args.workspace().check_stop();
      if (!rows.add_attended(*masks, sequence, args.workspace())) return {};
    }
    return rows;
  }

  static void give(const Args& args, Output output, const std::optional<RowSet>& rows) {
    Tensor& set =
        args.allocate(output, ElementType::kBool, rows ? Shape{rows->batch, rows->tokens} : Shape{0, 0});
    if (rows) std::ranges::copy(rows->flags, set.data<bool>());
  }

  std::array<Dims, 2> sizes_;
  std::array<Dims, 2> broadcast_sizes_;
  std::array<std::vector<int64_t>, 2> readers_;
  std::vector<int64_t> picks_;
  std::vector<MaskGroup> groups_;
  int mask_count_;
};

/// `batch x tokens x 1` flags of the tokens that are no padding: the masks, which are its inputs, leave them
/// to some query. `sizes` has the first two.
struct UnmaskedTokens {
  Dims sizes;
  std::vector<MaskGroup> groups;

  explicit UnmaskedTokens(const Attributes& attributes)
      : sizes(sizes_in(attributes, "sizes")), groups(MaskGroup::all_in(attributes)) {
    require(sizes.size() == 2, "it needs two sizes, but has {}", sizes);
  }

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kBool, Dims{Dim::unknown(), Dim::unknown(), 1});
  }

  void run(const Args& args) const {
    const int64_t batch = size_in_run(sizes[0], args);
    const int64_t tokens = size_in_run(sizes[1], args);
    Tensor& flags = args.allocate(0, ElementType::kBool, {batch, tokens, 1});
    if (flags.size() == 0) return;
    const auto all_masks = read_masks(groups, args, batch, tokens);
    std::fill_n(flags.data<bool>(), flags.size(), !all_masks);
    for (int64_t sequence = 0; all_masks && sequence < batch; ++sequence) {
      bool* own = flags.data<bool>() + sequence * tokens;
      for (const KeyMasks& masks : *all_masks) {
        // Under a causal mask, the last query sees the most.
        for (int64_t query = masks.differ_by_query() ? tokens : 1;
             query-- > 0 && std::memchr(own, 0, tokens) != nullptr;)
          masks.mark_unmasked(sequence, query, own);
      }
    }
  }
};

/// What Shape would tell of a value that is not computed yet.
struct ForeseenSizes {
  Dims sizes;
  Dims shape;

  explicit ForeseenSizes(const Attributes& attributes)
      : sizes(sizes_in(attributes, "sizes")),
        shape(attributes.flag("scalar") ? Dims{} : Dims{std::ssize(sizes)}) {
    require(product(shape) == std::ssize(sizes), "a scalar cannot hold {}", sizes);
  }

  void infer(Inference& node) const { node.output(0) = Type::tensor(ElementType::kInt64, shape); }

  void run(const Args& args) const {
    std::ranges::transform(sizes, args.out<int64_t>(0),
                           [&](const Dim& size) { return size_in_run(size, args); });
  }
};

}  // namespace

SARDONYX_OP(sardonyx, NeededRows, NeededRows, .inputs = {1, kVariadic}, .outputs = {2, 2}, .traits = kRandom);
SARDONYX_OP(sardonyx, UnmaskedTokens, UnmaskedTokens, .inputs = {1, kVariadic}, .traits = kRandom);
SARDONYX_OP(sardonyx, ForeseenSizes, ForeseenSizes, .inputs = {0, 0}, .traits = kRandom);

}  // namespace sardonyx
