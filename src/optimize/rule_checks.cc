#include "optimize/rule_checks.h"

#include <unordered_set>

namespace sardonyx {
namespace {

bool any_among(std::string_view names, FunctionRef<bool(const OpDef*)> test) {
  const size_t bar = names.find('|');
  return test(find_op(names.substr(0, bar))) ||
         (bar != std::string_view::npos && any_among(names.substr(bar + 1), test));
}

}  // namespace

void check_declaration(const RuleDeclaration& declared, const Replacement& replacement, int first_new_id,
                       FunctionRef<bool(const OpDef*)> has_occurred) {
  for (const std::string_view group : declared.needs) {
    if (group.empty() || any_among(group, has_occurred)) continue;
    fail(ErrorCode::kFail, "the rule {} applies without {}. Correct the `.needs` of its SARDONYX_RULE",
         declared.name, group);
  }
  std::unordered_set<const Node*> seen;
  for (std::vector<Edge*> pending = replacement.edges; !pending.empty();) {
    const Edge* edge = pending.back();
    pending.pop_back();
    const Node* node = edge != nullptr && edge->id >= first_new_id ? edge->producer : nullptr;
    if (node == nullptr || !seen.insert(node).second) continue;
    if (!node->is_any(declared.emits) && !node->is_any(kInEveryBuild) && !has_occurred(node->op)) {
      fail(ErrorCode::kFail, "the rule {} emits {}. Add that to the `.emits` of its SARDONYX_RULE",
           declared.name, short_name(*node->op));
    }
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
}

}  // namespace sardonyx
