// The three tree operators, which differ in how their attributes describe the trees.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ops/ml/forest.h"
#include "ops/ml/scores.h"

namespace sardonyx {
namespace ml {
namespace {

using Test = Trees::Branch::Test;

/// From the attribute's form as a tensor, which keeps double precision, or else from its list.
std::vector<double> numbers(const Attributes& attributes, const std::string& name) {
  if (attributes.has(name + "_as_tensor")) return to_doubles(attributes.tensor(name + "_as_tensor"));
  return {attributes.reals(name).begin(), attributes.reals(name).end()};
}

const std::vector<int64_t>& column(const Attributes& attributes, std::string_view name, size_t length) {
  const std::vector<int64_t>& values = attributes.integers(name);
  require(values.size() == length, "the attribute '{}' has {} entries, but must have {}", name, values.size(),
          length);
  return values;
}

std::vector<int64_t> nan_passes(const Attributes& attributes, size_t length) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  return attributes.integers(kName).empty() ? std::vector<int64_t>(length)
                                            : column(attributes, kName, length);
}

Test test_named(std::string_view mode) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(kModes, mode);
  require(found != std::end(kModes), "a node has the unknown mode '{}'", mode);
  return static_cast<Test>(found - kModes);
}

/// Finds nodes by the ids of their tree and their own.
class NodeIndex {
 public:
  void add(int64_t tree, int64_t node, Trees::Link link) {
    Tree& nodes = trees_[tree];
    const bool is_next = node == std::ssize(nodes.in_order) && nodes.others.empty();
    const bool is_listed = node >= 0 && node < std::ssize(nodes.in_order);
    if (is_next) nodes.in_order.push_back(link);
    require(is_next || (!is_listed && nodes.others.emplace(node, link).second),
            "tree {} has two nodes with the id {}", tree, node);
  }

  Trees::Link find(int64_t tree, int64_t node) const {
    if (const auto nodes = trees_.find(tree); nodes != trees_.end()) {
      const auto& [in_order, others] = nodes->second;
      if (node >= 0 && node < std::ssize(in_order)) return in_order[node];
      if (const auto other = others.find(node); other != others.end()) return other->second;
    }
    fail("tree {} has no node {}", tree, node);
  }

  bool has_tree(int64_t tree) const { return trees_.contains(tree); }

 private:
  struct Tree {
    /// Converters nearly always number a tree's nodes from 0.
    std::vector<Trees::Link> in_order;
    std::unordered_map<int64_t, Trees::Link> others;
  };
  std::unordered_map<int64_t, Tree> trees_;
};

/// The older form: one table of branches and leaves, each tree's root first. `weights` is "class" or
/// "target".
Trees trees_from_node_table(const Attributes& attributes, const std::string& weights) {
  const std::vector<std::string>& modes = attributes.texts("nodes_modes");
  const auto& tree_ids = column(attributes, "nodes_treeids", modes.size());
  const auto& node_ids = column(attributes, "nodes_nodeids", modes.size());
  const auto& features = column(attributes, "nodes_featureids", modes.size());
  const auto& passed = column(attributes, "nodes_truenodeids", modes.size());
  const auto& failed = column(attributes, "nodes_falsenodeids", modes.size());
  const std::vector<int64_t> nans = nan_passes(attributes, modes.size());

  Trees trees;
  trees.values = numbers(attributes, "nodes_values");
  trees.bases = numbers(attributes, "base_values");
  require(trees.values.size() == modes.size(), "it has {} thresholds for {} nodes", trees.values.size(),
          modes.size());
  NodeIndex index;
  for (size_t i = 0; i < modes.size(); ++i) {
    const Trees::Link link = modes[i] == "LEAF" ? ~trees.leaf_count++ : std::ssize(trees.branches);
    if (link >= 0) trees.branches.push_back({features[i], test_named(modes[i]), nans[i] != 0, i, 1, 0, 0});
    if (!index.has_tree(tree_ids[i])) trees.roots.push_back(link);
    index.add(tree_ids[i], node_ids[i], link);
  }
  for (Trees::Branch& branch : trees.branches) {
    const size_t i = branch.first_value;
    branch.passed = index.find(tree_ids[i], passed[i]);
    branch.failed = index.find(tree_ids[i], failed[i]);
  }

  const std::vector<double> values = numbers(attributes, weights + "_weights");
  const auto& weight_trees = column(attributes, weights + "_treeids", values.size());
  const auto& weight_nodes = column(attributes, weights + "_nodeids", values.size());
  const auto& targets = column(attributes, weights + "_ids", values.size());
  trees.weights.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    // Old converters gave weights to branches too, where they have no effect.
    const Trees::Link link = index.find(weight_trees[i], weight_nodes[i]);
    if (link < 0) trees.weights.push_back({~link, targets[i], values[i]});
  }
  return trees;
}

/// The newer form: branches and leaves in tables of their own, linked by position.
Trees trees_from_split_tables(const Attributes& attributes) {
  constexpr int64_t kMemberMode = 6;
  const std::vector<int64_t> modes = to_ints(attributes.tensor("nodes_modes"));
  const auto& features = column(attributes, "nodes_featureids", modes.size());
  const std::vector<int64_t> nans = nan_passes(attributes, modes.size());
  const auto links = [&](const std::string& side) {
    std::vector<Trees::Link> result = column(attributes, side + "nodeids", modes.size());
    const auto& is_leaf = column(attributes, side + "leafs", modes.size());
    for (size_t i = 0; i < result.size(); ++i) {
      require(result[i] >= 0, "a tree refers to node {}, which does not exist", result[i]);
      if (is_leaf[i] != 0) result[i] = ~result[i];
    }
    return result;
  };
  const std::vector<Trees::Link> passed = links("nodes_true");
  const std::vector<Trees::Link> failed = links("nodes_false");

  Trees trees;
  trees.roots = attributes.integers("tree_roots");
  require(std::ranges::all_of(trees.roots, [](int64_t root) { return root >= 0; }),
          "a tree has a negative root");
  trees.values = to_doubles(attributes.tensor("nodes_splits"));
  require(trees.values.size() == modes.size(), "it has {} thresholds for {} nodes", trees.values.size(),
          modes.size());
  if (attributes.has("membership_values")) {
    const std::vector<double> members = to_doubles(attributes.tensor("membership_values"));
    trees.values.insert(trees.values.end(), members.begin(), members.end());
  }
  size_t next_member = modes.size();
  for (size_t i = 0; i < modes.size(); ++i) {
    require(modes[i] >= 0 && modes[i] <= kMemberMode, "a node has the unknown mode {}", modes[i]);
    const Test test = modes[i] == kMemberMode ? Test::kAmong : static_cast<Test>(modes[i]);
    Trees::Branch& branch = trees.branches.emplace_back(
        Trees::Branch{features[i], test, nans[i] != 0, i, 1, passed[i], failed[i]});
    if (modes[i] != kMemberMode) continue;
    require(next_member < trees.values.size(), "it has more membership nodes than sets of members");
    branch.first_value = next_member;
    while (next_member < trees.values.size() && !std::isnan(trees.values[next_member])) ++next_member;
    branch.value_count = next_member++ - branch.first_value;
  }

  const std::vector<double> values = to_doubles(attributes.tensor("leaf_weights"));
  const auto& targets = column(attributes, "leaf_targetids", values.size());
  for (; trees.leaf_count < std::ssize(values); ++trees.leaf_count) {
    trees.weights.push_back({trees.leaf_count, targets[trees.leaf_count], values[trees.leaf_count]});
  }
  return trees;
}

/// Holds trees until the type of the features is known, and from then on only their packed form.
class Ensemble {
 public:
  using Plan = std::shared_ptr<const Forest>;

  void prepare(Preparation& preparation) {
    if (preparation.input(0).element == ElementType::kUndefined) return;
    forest_ = Forest::make(trees_, preparation.input(0).element);
    trees_ = {};
  }
  Plan bind(const Args& args) const { return forest_ ? forest_ : Forest::make(trees_, args.input(0).type()); }

 protected:
  void adopt(Trees trees) {
    least_features_ = trees.validate();
    trees_ = std::move(trees);
  }
  void check(const Table<Dim>& table) const {
    require(!table.columns.is_number() || table.columns.number() >= least_features_,
            "the trees test feature {}, but a row has only {} features", least_features_ - 1, table.columns);
  }

 private:
  Trees trees_;
  int64_t least_features_ = 0;
  Plan forest_;
};

class Regressor : public Ensemble {
 public:
  void infer(Inference& node) const {
    if (gives_floats_) node.set_type(0, ElementType::kFloat);
    if (!gives_floats_) node.require_type(0, kFloats);
    const Table<Dim> table = feature_table(node);
    node.set_shape(0, {table.rows, targets_});
    check(table);
  }
  void run(const Plan& forest, const Args& args) const {
    forest->evaluate(args.input(0), args.output(0), args.workspace());
    apply(transform_, args.output(0), args.workspace());
  }

 protected:
  Regressor(const Attributes& attributes, Trees trees, Trees::Aggregate aggregate, Transform transform,
            bool gives_floats)
      : transform_(transform), gives_floats_(gives_floats) {
    int64_t last_target = 0;
    for (const Trees::Weight& weight : trees.weights) last_target = std::max(last_target, weight.target);
    trees.target_count = targets_ = attributes.integer("n_targets", checked_add(last_target, 1));
    trees.aggregate = aggregate;
    adopt(std::move(trees));
  }

 private:
  Transform transform_;
  bool gives_floats_;
  int64_t targets_ = 0;
};

template <class Enum>
Enum numbered(const Attributes& attributes, std::string_view name, Enum fallback, Enum last) {
  const int64_t number = attributes.integer(name, static_cast<int64_t>(fallback));
  require(number >= 0 && number <= static_cast<int64_t>(last), "the attribute '{}' cannot be {}", name,
          number);
  return static_cast<Enum>(number);
}

struct TreeEnsemble : Regressor {
  explicit TreeEnsemble(const Attributes& attributes)
      : Regressor(attributes, trees_from_split_tables(attributes),
                  numbered(attributes, "aggregate_function", Trees::Aggregate::kSum, Trees::Aggregate::kMax),
                  numbered(attributes, "post_transform", Transform::kNone, Transform::kProbit), false) {}
};

struct TreeEnsembleRegressor : Regressor {
  explicit TreeEnsembleRegressor(const Attributes& attributes)
      : Regressor(
            attributes, trees_from_node_table(attributes, "target"),
            attributes.choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}, Trees::Aggregate::kSum),
            post_transform(attributes), true) {}
};

class TreeEnsembleClassifier : public Ensemble {
 public:
  explicit TreeEnsembleClassifier(const Attributes& attributes)
      : classes_(attributes, "classlabels_int64s"), transform_(post_transform(attributes)) {
    Trees trees = trees_from_node_table(attributes, "class");
    trees.target_count = classes_.count();
    if (classes_.count() == 2 && !trees.weights.empty()) reduce_to_one_score(trees);
    if (trees.bases.size() == 1) trees.bases.resize(trees.target_count);
    adopt(std::move(trees));
  }

  void infer(Inference& node) const { check(classes_.infer(node, classes_.count())); }

  void run(const Plan& forest, const Args& args) const {
    Tensor& scores = args.output(1);
    forest->evaluate(args.input(0), scores, args.workspace());
    if (sum_of_both_) {
      auto* pair = scores.data<float>();
      for (int64_t row = 0; row < scores.shape()[0]; ++row, pair += 2) {
        pair[1] = pair[0];
        pair[0] = *sum_of_both_ - pair[1];
      }
    }
    classes_.write_best_labels(args);
    apply(transform_, scores, args.workspace());
  }

 private:
  /// Converters give two classes a single score, under either id: it is that of the second class.
  void reduce_to_one_score(Trees& trees) {
    const int64_t id = trees.weights[0].target;
    const bool has_one_id =
        std::ranges::all_of(trees.weights, [&](const auto& weight) { return weight.target == id; });
    if (!has_one_id || id < 0 || id > 1) return;
    const bool is_probability =
        (transform_ == Transform::kNone || transform_ == Transform::kProbit) &&
        std::ranges::all_of(trees.weights, [](const auto& weight) { return weight.value >= 0; });
    sum_of_both_ = is_probability ? 1.0F : 0.0F;
    for (Trees::Weight& weight : trees.weights) weight.target = 0;
    if (trees.bases.size() == 2) trees.bases = {trees.bases[id]};
    trees.target_count = 1;
  }

  Classes classes_;
  Transform transform_;
  /// For a single score: 1 if it is a probability, 0 if it is a margin.
  std::optional<float> sum_of_both_;
};

}  // namespace
}  // namespace ml

SARDONYX_OP(ml, TreeEnsemble, ml::TreeEnsemble);
SARDONYX_OP(ml, TreeEnsembleRegressor, ml::TreeEnsembleRegressor);
SARDONYX_OP(ml, TreeEnsembleClassifier, ml::TreeEnsembleClassifier, .outputs = {2, 2});

}  // namespace sardonyx
