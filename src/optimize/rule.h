#pragma once

// A rewrite: a pattern, its conditions and its replacement. See docs/contributors/adding-a-rule.md.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "optimize/pattern.h"

namespace sardonyx {

// The float convolutions, without and with the transposed ones.
inline constexpr std::string_view kConvs = "Conv|microsoft.FusedConv|sardonyx.FusedConv";
inline constexpr std::string_view kAllConvs =
    "Conv|microsoft.FusedConv|sardonyx.FusedConv|ConvTranspose|sardonyx.FusedConvTranspose";

/// What replaces the outputs of the pattern's root, in order; nothing if the rule does not apply.
struct Replacement {
  Replacement() = default;
  Replacement(Edge* edge) : edges{edge} {}
  Replacement(std::vector<Edge*> outputs) : edges(std::move(outputs)) {}

  std::vector<Edge*> edges;
  std::string declined_because;
};

/// One place where a pattern was found. As a `Builder` it adds nodes before the root; their types are
/// inferred after the rule returns, and those that end up unused are dropped.
class Match : public Builder {
 public:
  using Bindings = std::vector<std::pair<const Term::Data*, Edge*>>;

  Match(Graph& graph, Node& root, const Bindings& bindings)
      : Builder(graph, root), root_(&root), bindings_(&bindings) {}

  /// Null for a term in an alternative that was not taken.
  Edge* operator[](const Term& term) const;
  /// The node that an operator term matched.
  Node& node(const Term& term) const { return *(*this)[term]->producer; }
  Node& root() const { return *root_; }

  /// Gives up with a reason that `sardonyx profile` shows. Where a match is merely not of interest, return
  /// `{}`.
  static Replacement decline(std::string reason);

 private:
  Node* root_;
  const Bindings* bindings_;
};

/// Each stage runs, together with the earlier ones, until the graph stops changing.
enum class Stage {
  kSimplify,     ///< Removes work and brings the graph to one canonical form, in standard operators.
  kRecognize,    ///< Finds activations and normalisations that were spelled out.
  kRestructure,  ///< Finds larger blocks, such as attention.
  kFuse,         ///< Moves operators into the kernel before them.
  kGather,       ///< Joins what is left, such as chains of elementwise operators.
};

struct Rule {
  /// What `optimization.disable_specified_optimizers` takes: ONNX Runtime's name, where it has the rewrite.
  /// Several rules may share one.
  std::string_view name;
  Stage stage;
  /// Its root is an operator, or `either` of some.
  Term pattern;
  /// Called for each way in which the pattern matches, until one call gives a replacement.
  std::function<Replacement(Match&)> rewrite;
};

/// Every rule in this build, in the order of their files' names. The build generates this from
/// `SARDONYX_RULE`.
std::span<Rule (*const)()> all_rule_makers();

}  // namespace sardonyx

/// Defines a function that returns a `Rule`. It stands in namespace `sardonyx`, at the start of a line.
#define SARDONYX_RULE(name) \
  Rule rule_##name();       \
  Rule rule_##name()
