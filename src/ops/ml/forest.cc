// A walk down a tree mispredicts about every other branch, so this one has none. Features become integer
// keys, every kind of test becomes "is the key in this range", and its outcome is added to the address of two
// neighbouring children. A leaf leads to itself. Eight walks advance together, which hides the loads'
// latency.

#include "ops/ml/forest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "ops/ml/scores.h"

namespace sardonyx::ml {
namespace {

using Test = Trees::Branch::Test;
using Aggregate = Trees::Aggregate;

constexpr int kWalks = 8;

template <class Real>
using KeyOf = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

/// Ordered as the numbers are, with neighbours next to each other. NaN is 0, and no number is 1.
template <class Real>
KeyOf<Real> key_of(Real value) {
  using Key = KeyOf<Real>;
  constexpr Key kSign = Key{1} << (sizeof(Key) * 8 - 1);
  const auto bits = std::bit_cast<Key>(value);
  const Key negative = Key{0} - (bits >> (sizeof(Key) * 8 - 1));
  const Key magnitude = bits & ~kSign;
  const Key is_number = magnitude <= std::bit_cast<Key>(std::numeric_limits<Real>::infinity()) ? 1 : 0;
  return (kSign + ((magnitude ^ negative) - negative)) * is_number;
}

template <class Real>
class PackedForest final : public Forest {
 public:
  explicit PackedForest(const Trees& trees)
      : targets_(trees.target_count), aggregate_(trees.aggregate), bases_(trees.bases) {
    Packer(trees, *this).run();
  }

  void evaluate(const Tensor& x, Tensor& scores, Workspace& workspace) const override {
    const int64_t rows = feature_table(x).rows;
    // A block's keys stay in the first-level cache while each tree in turn is walked for all its rows.
    const auto row_bytes = static_cast<int64_t>(features_.size() * sizeof(Key) + (targets_ + 1) * 8);
    const int64_t block = std::clamp<int64_t>((24 << 10) / row_bytes / kWalks, 2, 16) * kWalks;
    const int64_t group_cost = kWalks * (steps_ * 2 + row_bytes / 2);
    workspace.parallel_ranges(ceil_div(rows, kWalks), group_cost,
                              [&](int64_t begin, int64_t end, Workspace& local) {
                                const int64_t last = std::min(end * kWalks, rows);
                                for (int64_t first = begin * kWalks; first < last; first += block) {
                                  local.check_stop();
                                  evaluate_block(x, first, std::min(block, last - first), scores, local);
                                }
                              });
  }

 private:
  using Key = KeyOf<Real>;

  struct Node {
    /// Of the range; for a leaf, the index of its first weight.
    Key low;
    Key span;
    /// Of the feature's keys, among those of `kWalks` rows.
    uint32_t position;
    /// The offset in bytes of the child for keys inside the range, which the other child follows.
    uint32_t child;
  };
  struct Weight {
    double value;
    uint32_t target;
    bool is_last;
  };
  struct Root {
    uint32_t offset;
    int64_t depth;
  };

  class Packer {
   public:
    Packer(const Trees& trees, PackedForest& forest)
        : trees_(trees), forest_(forest), subtrees_(trees.branches.size()), visits_(trees.branches.size()) {}

    void run() {
      pack_weights();
      for (const Trees::Link root : trees_.roots) {
        pack_below(root);
        forest_.roots_.push_back({place(subtree(root).top), subtree(root).depth});
        forest_.steps_ += subtree(root).depth + 2;
      }
    }

   private:
    static constexpr Key kEveryKey = ~Key{0};
    enum class Visit : uint8_t { kNone, kOpen, kDone };
    /// Its top node is not placed yet, and may be placed under several parents.
    struct Subtree {
      Node top;
      int64_t depth;
    };

    void pack_weights() {
      const bool adds = trees_.aggregate == Aggregate::kSum || trees_.aggregate == Aggregate::kAverage;
      const auto matters = [&](const Trees::Weight& weight) { return !adds || weight.value != 0; };
      std::vector<uint32_t> counts(trees_.leaf_count);
      for (const Trees::Weight& weight : trees_.weights) counts[weight.leaf] += matters(weight) ? 1 : 0;
      std::vector<Weight>& weights = forest_.weights_;
      // Each leaf has at least one weight, if only for a spare target that nothing reads.
      const Weight spare{0, static_cast<uint32_t>(trees_.target_count), false};
      for (uint32_t& count : counts) {
        first_weights_.push_back(static_cast<uint32_t>(weights.size()));
        weights.resize(weights.size() + std::max<uint32_t>(std::exchange(count, 0), 1), spare);
        weights.back().is_last = true;
      }
      for (const Trees::Weight& weight : trees_.weights) {
        if (!matters(weight)) continue;
        Weight& packed = weights[first_weights_[weight.leaf] + counts[weight.leaf]++];
        packed = {weight.value, static_cast<uint32_t>(weight.target), packed.is_last};
      }
    }

    /// Children first, and without recursion, as a tree may be as deep as it is large.
    void pack_below(Trees::Link root) {
      std::vector<Trees::Link> path{root};
      while (!path.empty()) {
        const Trees::Link link = path.back();
        if (is_packed(link)) {
          path.pop_back();
          continue;
        }
        visits_[link] = Visit::kOpen;
        const Trees::Branch& branch = trees_.branches[link];
        const Trees::Link child = is_packed(branch.passed) ? branch.failed : branch.passed;
        if (is_packed(child)) {
          subtrees_[link] = pack_branch(branch);
          visits_[link] = Visit::kDone;
        } else {
          require(visits_[child] == Visit::kNone, "a tree has a cycle");
          path.push_back(child);
        }
      }
    }

    bool is_packed(Trees::Link link) const { return link < 0 || visits_[link] == Visit::kDone; }

    Subtree subtree(Trees::Link link) const {
      return link < 0 ? Subtree{{first_weights_[~link], kEveryKey, 0, 0}, 0} : subtrees_[link];
    }

    Subtree pack_branch(const Trees::Branch& branch) {
      const bool negated =
          branch.test == Test::kAtLeast || branch.test == Test::kAbove || branch.test == Test::kNotAmong;
      const Subtree inside = subtree(negated ? branch.failed : branch.passed);
      const Subtree outside = subtree(negated ? branch.passed : branch.failed);
      const bool holds_nan = branch.nan_passes != negated;
      const uint32_t position = position_of(branch.feature);
      const std::span values = std::span(trees_.values).subspan(branch.first_value, branch.value_count);

      if (branch.test == Test::kAmong || branch.test == Test::kNotAmong) {
        std::vector<Key> members{holds_nan ? Key{0} : Key{1}};
        for (const double value : values) {
          if (static_cast<Real>(value) == value) members.push_back(key_of(static_cast<Real>(value)));
        }
        if (!holds_nan && members.size() > 1) members.erase(members.begin());
        std::sort(members.begin(), members.end());
        return pack_set(position, members, inside, outside);
      }
      const double threshold = values[0];
      const auto nearest = static_cast<Real>(threshold);
      const bool is_strict = branch.test == Test::kBelow || branch.test == Test::kAtLeast;
      Key high = key_of(nearest) - (nearest > threshold || (nearest == threshold && is_strict) ? 1 : 0);
      if (std::isnan(threshold)) high = negated ? kEveryKey - 1 : 1;  // No number passes.
      return fork(position, holds_nan ? 0 : 1, high, inside, outside);
    }

    /// A binary search among the sorted members.
    Subtree pack_set(uint32_t position, std::span<const Key> members, const Subtree& inside,
                     const Subtree& outside) {
      if (members.size() == 1) return fork(position, members[0], members[0], inside, outside);
      const size_t half = members.size() / 2;
      const Subtree lower = pack_set(position, members.first(half), inside, outside);
      const Subtree upper = pack_set(position, members.subspan(half), inside, outside);
      return fork(position, 0, members[half - 1], lower, upper);
    }

    Subtree fork(uint32_t position, Key low, Key high, const Subtree& inside, const Subtree& outside) {
      const uint32_t children = place(inside.top);
      place(outside.top);
      return {{low, high - low, position, children}, std::max(inside.depth, outside.depth) + 1};
    }

    uint32_t place(Node node) {
      const size_t offset = forest_.nodes_.size() * sizeof(Node);
      require(offset <= INT32_MAX, "the trees take more than the limit of 2 GB");
      if (node.span == kEveryKey) node.child = static_cast<uint32_t>(offset);
      forest_.nodes_.push_back(node);
      return static_cast<uint32_t>(offset);
    }

    uint32_t position_of(int64_t feature) {
      const auto [entry, is_new] = positions_.try_emplace(feature, forest_.features_.size() * kWalks);
      if (is_new) forest_.features_.push_back(feature);
      return entry->second;
    }

    const Trees& trees_;
    PackedForest& forest_;
    std::vector<Subtree> subtrees_;
    std::vector<Visit> visits_;
    std::vector<uint32_t> first_weights_;
    std::unordered_map<int64_t, uint32_t> positions_;
  };

  const Node& node_at(size_t offset) const {
    return *reinterpret_cast<const Node*>(reinterpret_cast<const char*>(nodes_.data()) + offset);
  }

  /// Brings every walk to its leaf. Walk `i` reads the keys of row `i * kRowStep`.
  template <int kRowStep>
  [[gnu::always_inline]] void walk(size_t (&at)[kWalks], int64_t depth, const Key* keys) const {
    const auto advance = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        const Node& node = node_at(at[i]);
        const Key key = (keys + i * kRowStep)[node.position];
        at[i] = node.child + static_cast<size_t>(key - node.low > node.span) * sizeof(Node);
      }
    };
    // Looking for an early end costs a misprediction, which only deep trees repay.
    constexpr int64_t kBlindSteps = 8;
    for (int64_t step = 0; step < depth; ++step) {
      if (step >= kBlindSteps && step % 2 == 0) {
        Key spans = ~Key{0};
#pragma GCC unroll 8
        for (const size_t offset : at) spans &= node_at(offset).span;
        if (spans == ~Key{0}) return;
      }
      advance();
    }
  }

  [[gnu::always_inline]] void collect(size_t leaf, double* totals) const {
    const Weight* weight = weights_.data() + node_at(leaf).low;
    if (aggregate_ == Aggregate::kMin || aggregate_ == Aggregate::kMax) [[unlikely]] {
      return collect_extreme(weight, totals);
    }
    do {
      totals[weight->target] += weight->value;
    } while (!weight++->is_last);
  }

  [[gnu::noinline]] void collect_extreme(const Weight* weight, double* totals) const {
    do {
      double& total = totals[weight->target];
      total =
          aggregate_ == Aggregate::kMin ? std::fmin(total, weight->value) : std::fmax(total, weight->value);
    } while (!weight++->is_last);
  }

  void walk_rows_together(const Key* keys, int64_t groups, double* totals) const {
    const int64_t width = targets_ + 1;
    const int64_t group_size = group_keys();
    for (const Root root : roots_) {
      for (int64_t group = 0; group < groups; ++group) {
        size_t at[kWalks];
#pragma GCC unroll 8
        for (size_t& offset : at) offset = root.offset;
        walk<1>(at, root.depth, keys + group * group_size);
#pragma GCC unroll 8
        for (int i = 0; i < kWalks; ++i) collect(at[i], totals + (group * kWalks + i) * width);
      }
    }
  }

  void walk_trees_together(const Key* keys, double* totals) const {
    for (size_t first = 0; first < roots_.size(); first += kWalks) {
      size_t at[kWalks];
      int64_t depth = 0;
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        const Root& root = roots_[std::min(first + i, roots_.size() - 1)];
        at[i] = root.offset;
        depth = std::max(depth, root.depth);
      }
      walk<0>(at, depth, keys);
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        if (first + i < roots_.size()) collect(at[i], totals);
      }
    }
  }

  int64_t group_keys() const { return std::ssize(features_) * kWalks; }
  int64_t keys_of_row(int64_t row) const { return row / kWalks * group_keys() + row % kWalks; }

  /// Either way of walking adds a row's trees up in the same order.
  void evaluate_block(const Tensor& x, int64_t first, int64_t rows, Tensor& scores,
                      Workspace& workspace) const {
    const ScratchScope scope(workspace);
    Key* keys = workspace.scratch<Key>(ceil_div(rows, kWalks) * group_keys() + kWalks);
    dispatch(kFeatureTypes, x.type(), [&]<class T>() {
      for (int64_t row = 0; row < rows; ++row) {
        const T* values = x.data<T>() + (first + row) * x.shape().back();
        Key* to = keys + keys_of_row(row);
        for (const int64_t feature : features_)
          *std::exchange(to, to + kWalks) = key_of(static_cast<Real>(values[feature]));
      }
    });

    const bool picks = aggregate_ == Aggregate::kMin || aggregate_ == Aggregate::kMax;
    const int64_t width = targets_ + 1;
    auto* totals = workspace.scratch<double>(rows * width);
    std::fill_n(totals, rows * width, picks ? NAN : 0.0);
    if (rows >= kWalks) walk_rows_together(keys, rows / kWalks, totals);
    for (int64_t row = rows / kWalks * kWalks; row < rows; ++row) {
      walk_trees_together(keys + keys_of_row(row), totals + row * width);
    }

    const bool averages = aggregate_ == Aggregate::kAverage && !roots_.empty();
    dispatch(kFloats, scores.type(), [&]<class T>() {
      for (int64_t row = 0; row < rows; ++row) {
        T* to = scores.data<T>() + (first + row) * scores.shape()[1];
        for (int64_t target = 0; target < targets_; ++target) {
          double total = totals[row * width + target];
          if (picks && std::isnan(total)) total = 0;
          if (averages) total /= static_cast<double>(roots_.size());
          to[target] = static_cast<T>(bases_.empty() ? total : total + bases_[target]);
        }
      }
    });
  }

  int64_t targets_;
  Aggregate aggregate_;
  std::vector<double> bases_;
  /// Those that some branch tests.
  std::vector<int64_t> features_;
  std::vector<Node> nodes_;
  std::vector<Weight> weights_;
  std::vector<Root> roots_;
  /// At most, for one row.
  int64_t steps_ = 0;
};

}  // namespace

int64_t Trees::validate() const {
  require(target_count > 0 && target_count < INT32_MAX, "the number of targets cannot be {}", target_count);
  require(bases.empty() || std::ssize(bases) == target_count, "it has {} base values for {} targets",
          bases.size(), target_count);
  const auto check_link = [&](Link link) {
    require(link < std::ssize(branches) && ~link < leaf_count, "a tree refers to {} {}, which does not exist",
            link < 0 ? "leaf" : "node", link < 0 ? ~link : link);
  };
  std::ranges::for_each(roots, check_link);
  int64_t features = 0;
  for (const Branch& branch : branches) {
    check_link(branch.passed);
    check_link(branch.failed);
    require(branch.feature >= 0 && branch.feature < INT32_MAX, "a node tests the feature {}", branch.feature);
    features = std::max(features, branch.feature + 1);
  }
  for (const Weight& weight : weights) {
    require(weight.target >= 0 && weight.target < target_count, "a leaf has a weight for target {} of {}",
            weight.target, target_count);
  }
  return features;
}

std::shared_ptr<const Forest> Forest::make(const Trees& trees, ElementType features) {
  // Integers are compared as floats, which is what scikit-learn and XGBoost turn them into for training.
  if (features != ElementType::kDouble) return std::make_shared<PackedForest<float>>(trees);
  return std::make_shared<PackedForest<double>>(trees);
}

}  // namespace sardonyx::ml
