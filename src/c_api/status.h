#pragma once

#include <memory>

#include "sardonyx/error.h"

/// 0 for success, or else an `ErrorCode`.
enum class OrtErrorCode : int {};

struct OrtStatus {
  OrtErrorCode code;
  /// Lies in the same allocation.
  const char* message;
};

namespace sardonyx::c_api {

/// Never null, which would mean success.
OrtStatus* make_status(ErrorCode code, const char* message) noexcept;
OrtStatus* out_of_memory_status() noexcept;

struct StatusReleaser {
  void operator()(OrtStatus* status) const noexcept;
};
using OwnedStatus = std::unique_ptr<OrtStatus, StatusReleaser>;

/// Takes over the status that a callback returned, and throws it as an `Error` unless it is null.
void throw_if_failed(OrtStatus* status);

}  // namespace sardonyx::c_api
