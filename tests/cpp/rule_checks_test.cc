#include "optimize/rule_checks.h"

#include <gtest/gtest.h>

namespace sardonyx {
namespace {

/// The check's complaint about a rule that makes `Neg(Reshape(Abs(x)))` of the `Exp(y)` in a model.
std::string complaint_about(const RuleDeclaration& declared, std::string_view occurred = "Exp") {
  Graph graph;
  Builder builder(graph, "", nullptr);
  Edge* x = builder.emit("Exp", {graph.add_input("y", Type::tensor(ElementType::kFloat))});
  const int first_new_id = graph.edge_count();
  Edge* result = builder.emit("Neg", {builder.reshape(builder.emit("Abs", {x}), {-1})});
  try {
    check_declaration(declared, result, first_new_id,
                      [&](const OpDef* op) { return op == find_op(occurred); });
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(RuleChecks, WhatIsDeclaredPasses) {
  EXPECT_EQ(complaint_about({.name = "r", .make = nullptr, .needs = {"Log|Exp"}, .emits = "Abs|Neg"}), "");
}

TEST(RuleChecks, AnOperatorThatHasOccurredMayBeRepeated) {
  EXPECT_EQ(complaint_about({.name = "r", .make = nullptr, .emits = "Neg"}, "Abs"), "");
}

TEST(RuleChecks, AnUndeclaredOperatorIsNamed) {
  EXPECT_EQ(complaint_about({.name = "r", .make = nullptr, .emits = "Neg"}),
            "the rule r emits Abs. Add that to the `.emits` of its SARDONYX_RULE");
}

TEST(RuleChecks, ANeedThatIsNoneIsNamed) {
  EXPECT_EQ(complaint_about({.name = "r", .make = nullptr, .needs = {"Exp", "Log|Sin"}, .emits = "Abs|Neg"}),
            "the rule r applies without Log|Sin. Correct the `.needs` of its SARDONYX_RULE");
}

}  // namespace
}  // namespace sardonyx
