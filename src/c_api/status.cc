#include "c_api/status.h"

#include <cstdlib>
#include <cstring>

#include "c_api/api.h"

namespace sardonyx::c_api {

OrtStatus* out_of_memory_status() noexcept {
  static constinit OrtStatus status{static_cast<OrtErrorCode>(ErrorCode::kRuntime),
                                    "Failed to allocate memory. Use smaller inputs or free memory."};
  return &status;
}

OrtStatus* make_status(ErrorCode code, const char* message) noexcept {
  if (message == nullptr) message = "";
  const size_t size = std::strlen(message) + 1;
  auto* status = static_cast<OrtStatus*>(std::malloc(sizeof(OrtStatus) + size));
  if (status == nullptr) return out_of_memory_status();
  *status = {static_cast<OrtErrorCode>(code), static_cast<char*>(std::memcpy(status + 1, message, size))};
  return status;
}

void StatusReleaser::operator()(OrtStatus* status) const noexcept {
  if (status != out_of_memory_status()) std::free(status);
}

void throw_if_failed(OrtStatus* status) {
  if (status == nullptr) return;
  const OwnedStatus owned(status);
  if (owned->code != OrtErrorCode{}) throw Error(static_cast<ErrorCode>(owned->code), owned->message);
}

void set_status_slots(Table& table) {
  table.set<slot::CreateStatus>([](OrtErrorCode code, const char* message) {
    return make_status(static_cast<ErrorCode>(code), message);
  });
  table.set<slot::GetErrorCode>(
      [](const OrtStatus* status) { return status != nullptr ? status->code : OrtErrorCode{}; });
  table.set<slot::GetErrorMessage>(
      [](const OrtStatus* status) { return status != nullptr ? status->message : ""; });
  table.set<slot::ReleaseStatus>([](OrtStatus* status) { StatusReleaser()(status); });
}

}  // namespace sardonyx::c_api
