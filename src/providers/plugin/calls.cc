#include "providers/plugin/calls.h"

#include <exception>

namespace sardonyx::plugin {

void call_plugin(std::string_view function, FunctionRef<OrtStatus*()> call, bool may_blame_arguments) {
  c_api::OwnedStatus status;
  try {
    status.reset(call());
  } catch (const std::exception& error) {
    fail(ErrorCode::kProviderFailure, "the plugin's {} threw an exception: {}", function, error.what());
  }
  if (!status || status->code == OrtErrorCode{}) return;
  const bool blames =
      may_blame_arguments && static_cast<ErrorCode>(status->code) == ErrorCode::kInvalidArgument;
  fail(blames ? ErrorCode::kInvalidArgument : ErrorCode::kProviderFailure, "the plugin's {} failed: {}",
       function, status->message);
}

}  // namespace sardonyx::plugin
