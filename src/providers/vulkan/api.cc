#include "providers/vulkan/api.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/os/library.h"
#include "base/os/process.h"
#include "base/os/text.h"

namespace sardonyx::vulkan {
namespace {

std::atomic<int> active_uses = 0;
std::atomic<bool> has_lasting_state = false;
std::atomic<bool> forked = false;
std::atomic<bool> exiting = false;

// Registered as the library loads, so that no fork can come between the first use and the handler.
[[maybe_unused]] const bool watches_forks = [] {
  os::on_fork(nullptr, nullptr, [] {
    if (active_uses > 0 || has_lasting_state) forked = true;
  });
  return true;
}();

/// Lets other threads' calls end before the driver's own exit handlers run.
void leave_driver() {
  exiting = true;
  constexpr int kMostMilliseconds = 10000;
  for (int waited = 0; !forked && active_uses > 0 && waited < kMostMilliseconds; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::string cause_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "the device is out of memory; use smaller inputs, or close other sessions on it";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, as it is when its driver resets it; a new session opens it again";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver for Vulkan 1.1 is installed (on Debian: mesa-vulkan-drivers, or the vendor's)";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver could not start";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "the validation layer is not installed (on Debian: vulkan-validationlayers)";
    case VK_ERROR_TOO_MANY_OBJECTS:
      return "the device allows no more allocations; close other sessions on it";
    default:
      return format("VkResult {}", static_cast<int>(result));
  }
}

}  // namespace

PFN_vkGetInstanceProcAddr loader() {
  static const auto entry = []() -> PFN_vkGetInstanceProcAddr {
    try {
      return os::Library::find(to_path(os::Library::kVulkanLoader))
          .function<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
    } catch (const Error&) {
      return nullptr;
    }
  }();
  if (entry == nullptr) {
    fail(ErrorCode::kProviderFailure, "{} is not installed (on Debian: libvulkan1)",
         os::Library::kVulkanLoader);
  }
  return entry;
}

InstanceFunctions functions_of(VkInstance instance) {
  InstanceFunctions functions;
#define SARDONYX_FETCH(name) functions.name = reinterpret_cast<PFN_##name>(loader()(instance, #name));
  SARDONYX_VULKAN_INSTANCE_FUNCTIONS(SARDONYX_FETCH)
#undef SARDONYX_FETCH
  return functions;
}

DeviceFunctions functions_of(const InstanceFunctions& instance, VkDevice device) {
  DeviceFunctions functions;
#define SARDONYX_FETCH(name) \
  functions.name = reinterpret_cast<PFN_##name>(instance.vkGetDeviceProcAddr(device, #name));
  SARDONYX_VULKAN_DEVICE_FUNCTIONS(SARDONYX_FETCH)
#undef SARDONYX_FETCH
  return functions;
}

void check(VkResult result, std::string_view doing) {
  if (result < 0) fail(ErrorCode::kProviderFailure, "Vulkan failed to {}: {}", doing, cause_of(result));
}

DriverUse::DriverUse(int) {
  ++active_uses;
  entered_ = !forked && !exiting;
}

DriverUse::DriverUse() : DriverUse(0) {
  if (entered_) return;
  fail(ErrorCode::kProviderFailure, "Vulkan cannot be used {}",
       forked
           ? "in a process that was forked after its parent had used it; start workers with 'spawn', or fork "
             "before the first Vulkan session"
           : "while the process exits");
}

DriverUse::~DriverUse() { --active_uses; }

void DriverUse::note_lasting_state() {
  has_lasting_state = true;
  // Exit handlers run in reverse, so this one comes before all that the driver has registered so far.
  std::atexit(leave_driver);
}

}  // namespace sardonyx::vulkan
