#include "base/error.h"

namespace sardonyx {

void throw_error(ErrorCode code, const std::string& message) { throw Error(code, message); }

}  // namespace sardonyx
