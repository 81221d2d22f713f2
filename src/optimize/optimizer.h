#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/source_bytes.h"
#include "optimize/constant_folding.h"
#include "optimize/rule.h"
#include "sardonyx/levels.h"

namespace sardonyx {

/// The CPU's change of layout goes by the name of ONNX Runtime's counterpart.
inline constexpr std::string_view kChannelsLastRewrite = "NchwcTransformer";

/// Taking a size that the model computes for a Reshape as that size, though 0 would mean another.
inline constexpr std::string_view kAssumingRewrite = "NonzeroSizeAssumption";

/// Infers types, and rewrites a graph and its subgraphs until nothing changes. Whatever the level, it expands
/// composite operators and widens half-precision arithmetic, since no kernel takes those.
class Optimizer {
 public:
  struct Settings {
    OptimizationLevel level = OptimizationLevel::kAll;
    /// Names of rewrites that must not be applied.
    std::set<std::string, std::less<>> disabled = {};
    /// Folds only the small values that shapes hang on.
    bool folds_weights = true;
  };

  /// A rewrite whose pattern was found. The reason is empty if it was applied.
  struct Note {
    std::string_view rule;
    std::string node;
    std::string declined_because;
  };

  Optimizer(Settings settings, SymbolTable& symbols, const SourceBytes& source);

  /// The names that `Settings::disabled` may hold.
  static std::vector<std::string> rewrite_names();

  /// Runs every stage of the level, up to `last`.
  void optimize(Graph& graph, Stage last);
  /// Infers and folds what a provider's lowering has added, and applies the rules up to `stage` to it.
  void settle(Graph& graph, Stage stage);
  /// Infers and folds, but leaves every other node as the model has it: for a provider that has its own
  /// kernels for composite operators and for half precision. The graph cannot run until it is optimised.
  void settle_plainly(Graph& graph);

  OptimizationLevel level() const { return settings_.level; }
  bool allows(std::string_view rewrite) const {
    return settings_.level != OptimizationLevel::kNone && !settings_.disabled.contains(rewrite);
  }
  std::vector<Note> notes() const;
  /// The names of the nodes that are constant, but were left to each run because folding had spent its
  /// allowance.
  const std::set<std::string>& left_unfolded() const { return left_unfolded_; }

 private:
  class Sweep;

  const std::vector<const Rule*>& rules_for(const OpDef& op);
  void settle_graph(Graph& graph, bool is_subgraph);

  Settings settings_;
  SymbolTable& symbols_;
  const SourceBytes& source_;
  Stage stage_ = Stage::kSimplify;
  /// Whether the large results of `kInflates` operators are folded, which waits until rules have seen them.
  bool inflates_ = false;
  bool is_plain_ = false;
  /// Set by the first graph that is settled, which is the whole model.
  std::optional<FoldingBudget> folding_budget_;
  std::set<std::string> left_unfolded_;
  std::unordered_map<const OpDef*, std::vector<const Rule*>> rules_by_op_;
  std::vector<Note> applied_;
  std::map<std::string, std::map<std::string_view, std::string>> declined_by_node_;
};

}  // namespace sardonyx
