#include "providers/vulkan/work.h"

#include <algorithm>

#include "base/error.h"
#include "providers/vulkan/device.h"

namespace sardonyx::vulkan {
namespace {

/// A round may wait half a microsecond for memory, however fast the card and however few the threads.
constexpr int64_t kRoundsPerSubmission = 2'000'000;

}  // namespace

int64_t most_loop_rounds(const Device& device) {
  // Mesa's software driver breaks off a thread's loops after 65535 rounds in all, and reports nothing.
  return device.adapter.is_lavapipe() ? 60'000 : kRoundsPerSubmission;
}

double work_of(const Dispatch& dispatch, const Device& device) {
  constexpr double kWorkPerRound = 32;
  if (dispatch.loop_rounds > most_loop_rounds(device)) {
    fail(ErrorCode::kProviderFailure, "one of its threads would loop {} times, and '{}' is given {} at most",
         dispatch.loop_rounds, device.adapter.properties.deviceName, most_loop_rounds(device));
  }
  const auto rounds = static_cast<double>(dispatch.loop_rounds);
  const double threads = static_cast<double>(dispatch.groups) * code::kGroupSize;
  return std::max(dispatch.work != 0 ? dispatch.work : threads * kWorkPerRound * (rounds + 1),
                  device.work_per_submission * rounds / kRoundsPerSubmission);
}

}  // namespace sardonyx::vulkan
