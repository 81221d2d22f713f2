#pragma once

#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"
#include "c_api/status.h"

namespace sardonyx::plugin {

/// Calls the plugin's function of this name. Its failure, or an exception that it lets slip, becomes a
/// provider's failure, unless the plugin blames its arguments and `may_blame_arguments`.
void call_plugin(std::string_view function, FunctionRef<OrtStatus*()> call, bool may_blame_arguments = false);

}  // namespace sardonyx::plugin
