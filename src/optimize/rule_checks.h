#pragma once

#include "base/function_ref.h"
#include "optimize/rule.h"

namespace sardonyx {

/// Throws if a reduced build that goes by the rule's declaration could not have made this replacement. Edges
/// from `first_new_id` on are the rule's, and `has_occurred` says if the model has had an operator before.
void check_declaration(const RuleDeclaration& declared, const Replacement& replacement, int first_new_id,
                       FunctionRef<bool(const OpDef*)> has_occurred);

}  // namespace sardonyx
