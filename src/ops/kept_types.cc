#include "ops/kept_types.h"

namespace sardonyx {

void fail_dropped_type(ElementType type) {
  fail(ErrorCode::kNotImplemented,
       "this reduced build leaves out its kernel for {0}. Add {0}{1} to the type lists in the build's config",
       type, is_integer(type) ? "_t" : "");
}

}  // namespace sardonyx
