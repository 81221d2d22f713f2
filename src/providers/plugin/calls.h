#pragma once

#include <exception>
#include <string_view>

#include "base/error.h"
#include "c_api/status.h"

namespace sardonyx::plugin {

/// Calls the plugin's function of this name. Its failure, or an exception that it lets slip, becomes a
/// provider's failure, unless the plugin blames its arguments and `may_blame_arguments`.
template <class Call>
void call_plugin(std::string_view function, const Call& call, bool may_blame_arguments = false) {
  c_api::OwnedStatus status;
  try {
    status.reset(call());
  } catch (const std::exception& error) {
    fail(ErrorCode::kProviderFailure, "the plugin's {} threw an exception: {}", function, error.what());
  }
  if (!status) return;
  const bool blames =
      may_blame_arguments && static_cast<ErrorCode>(status->code) == ErrorCode::kInvalidArgument;
  fail(blames ? ErrorCode::kInvalidArgument : ErrorCode::kProviderFailure, "the plugin's {} failed: {}",
       function, status->message);
}

}  // namespace sardonyx::plugin
