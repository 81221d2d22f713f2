#include "c_api/table.h"

#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "c_api/status.h"

namespace sardonyx::c_api {
namespace detail {

void fail_null_argument(const Slot& slot, size_t position) {
  fail("Argument {} of {} must not be null.", position + 1, slot.name);
}

OrtStatus* status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_status(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return out_of_memory_status();
  } catch (const std::length_error&) {
    return out_of_memory_status();
  } catch (const std::exception& error) {
    return make_status(ErrorCode::kRuntime, error.what());
  } catch (...) {
    return make_status(ErrorCode::kFail, "A callback threw an exception of an unknown type.");
  }
}

void log_exception(const Slot& slot) noexcept {
  const OwnedStatus status(status_of_exception());
  try {
    Log().warning("{} failed: {}", slot.name, status->message);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report it.
  }
}

void* answer_not_implemented(const Slot& slot) noexcept {
  // These release objects that cannot have been made.
  if (slot.returns == Returns::kNothing) return nullptr;
  try {
    fail(ErrorCode::kNotImplemented,
         "Sardonyx does not implement {}. docs/users/c-api.md lists what it does.", slot.name);
  } catch (...) {
    if (slot.returns == Returns::kStatus) return status_of_exception();
    log_exception(slot);
    return nullptr;
  }
}

}  // namespace detail

Table::Table(const std::vector<Refusal>& refusals) : signatures_(refusals.size()) {
  functions_.reserve(refusals.size());
  for (const Refusal refusal : refusals) functions_.push_back(reinterpret_cast<Function>(refusal));
}

void Table::set(const Slot& slot, Function function, const std::type_info& signature) {
  functions_.at(slot.index) = function;
  signatures_.at(slot.index) = &signature;
}

}  // namespace sardonyx::c_api
