#pragma once

// A rewrite: a pattern, its conditions and its replacement. See docs/contributors/adding-a-rule.md.

#include <array>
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

/// The reader and the builder's helpers add these to any graph, so no rule need declare them.
inline constexpr std::string_view kInEveryBuild =
    "Cast|CastLike|Identity|Reshape|Squeeze|Transpose|Unsqueeze|sardonyx.AlignAxes";

/// What a reduced build must know of a rule before it compiles anything. Operators go by short names joined
/// by '|', in a literal or in a constant that is one.
struct RuleDeclaration {
  std::string_view name;
  Rule (*make)();
  /// The rule applies only where one operator of each of these has occurred.
  std::array<std::string_view, 3> needs = {};
  /// The operators that it adds, apart from those that must have occurred for it to do so.
  std::string_view emits = {};
  /// If set, the rule is worth its size only to models with one of these.
  std::string_view kept_with = {};
};

/// Every rule in this build, in the order of their files' names. The build generates this from
/// `SARDONYX_RULE`.
std::span<const RuleDeclaration* const> all_rule_declarations();

}  // namespace sardonyx

/// Defines a function that returns a `Rule`; the rest initialises its `RuleDeclaration`. It stands in
/// namespace `sardonyx`, at the start of a line.
#define SARDONYX_RULE(rule, ...)                                                                 \
  static Rule rule_##rule();                                                                     \
  extern const RuleDeclaration kRule_##rule;                                                     \
  constinit const RuleDeclaration kRule_##rule{.name = #rule, .make = rule_##rule, __VA_ARGS__}; \
  static Rule rule_##rule()
