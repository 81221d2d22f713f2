#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "base/source_bytes.h"
#include "optimize/constant_folding.h"
#include "optimize/equal_constants.h"
#include "optimize/rule.h"
#include "sardonyx/levels.h"

namespace sardonyx {

/// The CPU's changes of layout, for floats and for bytes, go by the names of ONNX Runtime's counterparts.
inline constexpr std::string_view kChannelsLastRewrite = "NchwcTransformer";
inline constexpr std::string_view kByteChannelsLastRewrite = "NhwcTransformer";

/// Taking a size that the model computes for a Reshape as that size, though 0 would mean another.
inline constexpr std::string_view kAssumingRewrite = "NonzeroSizeAssumption";

/// The CPU's reading of an embedding from the matrix that the output head has packed.
inline constexpr std::string_view kTiedEmbeddingsRewrite = "TiedEmbeddingSharing";

/// The CPU's holding of float weights in 16 bits, where that changes no value.
inline constexpr std::string_view kNarrowingRewrite = "ExactWeightNarrowing";

/// The CPU's products with fewer multiplications: see kernels/gemm/paired_gemm.h.
inline constexpr std::string_view kPairingRewrite = "WinogradInnerProduct";

/// The CPU's computing of only the rows that the requested outputs need.
inline constexpr std::string_view kRowSkippingRewrite = "UnusedRowSkipping";

/// The part of that which makes zeros of the padding in hidden states that are outputs.
inline constexpr std::string_view kPaddingRewrite = "PaddingSkipping";

/// Infers types, and rewrites a graph and its subgraphs until nothing changes. Whatever the level, it expands
/// composite operators, since no kernel takes those.
class Optimizer {
 public:
  struct Settings {
    OptimizationLevel level = OptimizationLevel::kAll;
    /// Names of rewrites that must not be applied.
    std::set<std::string, std::less<>> disabled = {};
    /// Folds only the small values that shapes hang on.
    bool folds_weights = true;
    /// Whether the caller lets `kPaddingRewrite` change the results.
    bool skips_padding = false;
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
  /// Returns what replaces the outputs of a node of this graph, or nothing if the node stays.
  using Lowering = FunctionRef<std::vector<Edge*>(Graph&, Node&)>;
  /// Offers each node, in subgraphs too, to a provider's own rewrite, and infers what that adds. No rule is
  /// applied and nothing is folded. Says whether any node was replaced.
  bool lower(Graph& graph, Lowering lowering);
  /// Infers and folds, but leaves every other node as the model has it: for a provider that has its own
  /// kernels for composite operators. The graph cannot run until it is optimised.
  void settle_plainly(Graph& graph);

  const SourceBytes& source() const { return source_; }
  SymbolTable& symbols() const { return symbols_; }
  bool skips_padding() const { return settings_.skips_padding; }
  OptimizationLevel level() const { return settings_.level; }
  bool allows(std::string_view rewrite) const {
    return settings_.level != OptimizationLevel::kNone && !settings_.disabled.contains(rewrite);
  }
  /// For a rewrite that is no rule.
  void add_note(Note note) { applied_.push_back(std::move(note)); }
  std::vector<Note> notes() const;
  /// The names of the nodes that are constant, but were left to each run because folding had spent its
  /// allowance.
  const std::set<std::string>& left_unfolded() const { return left_unfolded_; }

 private:
  class Sweep;
  struct DeclaredRule;

  static const std::vector<DeclaredRule>& all_rules();
  const std::vector<const DeclaredRule*>& rules_for(const Node& node);
  void settle_graph(Graph& graph, bool is_subgraph);

  Settings settings_;
  SymbolTable& symbols_;
  const SourceBytes& source_;
  Stage stage_ = Stage::kSimplify;
  /// Whether the large results of `kInflates` operators are folded, which waits until rules have seen them.
  bool inflates_ = false;
  bool is_plain_ = false;
  const Lowering* lowering_ = nullptr;
  EqualConstants equal_constants_{source_};
  /// Set by the first graph that is settled, which is the whole model.
  std::optional<FoldingBudget> folding_budget_;
  std::set<std::string> left_unfolded_;
  /// Has every operator that rules have been looked up for.
  std::unordered_map<const OpDef*, std::vector<const DeclaredRule*>> rules_by_op_;
  std::vector<Note> applied_;
  std::map<std::string, std::map<std::string_view, std::string>> declined_by_node_;
};

}  // namespace sardonyx
