#pragma once

// Vulkan's functions, fetched at run time so that the library loads on a machine without them.

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstring>
#include <string_view>

namespace sardonyx::vulkan {

#define SARDONYX_VULKAN_INSTANCE_FUNCTIONS(F) \
  F(vkCreateDevice)                           \
  F(vkDestroyInstance)                        \
  F(vkEnumerateDeviceExtensionProperties)     \
  F(vkEnumeratePhysicalDevices)               \
  F(vkGetDeviceProcAddr)                      \
  F(vkGetPhysicalDeviceMemoryProperties)      \
  F(vkGetPhysicalDeviceProperties)            \
  F(vkGetPhysicalDeviceProperties2)           \
  F(vkGetPhysicalDeviceQueueFamilyProperties)

#define SARDONYX_VULKAN_DEVICE_FUNCTIONS(F) \
  F(vkAllocateCommandBuffers)               \
  F(vkAllocateDescriptorSets)               \
  F(vkAllocateMemory)                       \
  F(vkBeginCommandBuffer)                   \
  F(vkBindBufferMemory)                     \
  F(vkCmdBindDescriptorSets)                \
  F(vkCmdBindPipeline)                      \
  F(vkCmdCopyBuffer)                        \
  F(vkCmdDispatch)                          \
  F(vkCmdDispatchBase)                      \
  F(vkCmdPipelineBarrier)                   \
  F(vkCmdPushConstants)                     \
  F(vkCreateBuffer)                         \
  F(vkCreateCommandPool)                    \
  F(vkCreateComputePipelines)               \
  F(vkCreateDescriptorPool)                 \
  F(vkCreateDescriptorSetLayout)            \
  F(vkCreateFence)                          \
  F(vkCreatePipelineCache)                  \
  F(vkCreatePipelineLayout)                 \
  F(vkCreateShaderModule)                   \
  F(vkDestroyBuffer)                        \
  F(vkDestroyCommandPool)                   \
  F(vkDestroyDescriptorPool)                \
  F(vkDestroyFence)                         \
  F(vkDestroyPipelineCache)                 \
  F(vkEndCommandBuffer)                     \
  F(vkFreeMemory)                           \
  F(vkGetBufferMemoryRequirements)          \
  F(vkGetDeviceQueue)                       \
  F(vkGetPipelineCacheData)                 \
  F(vkMapMemory)                            \
  F(vkMergePipelineCaches)                  \
  F(vkQueueSubmit)                          \
  F(vkResetCommandPool)                     \
  F(vkResetDescriptorPool)                  \
  F(vkResetFences)                          \
  F(vkUpdateDescriptorSets)                 \
  F(vkWaitForFences)

#define SARDONYX_VULKAN_MEMBER(name) PFN_##name name = nullptr;
struct InstanceFunctions {
  SARDONYX_VULKAN_INSTANCE_FUNCTIONS(SARDONYX_VULKAN_MEMBER)
};
struct DeviceFunctions {
  SARDONYX_VULKAN_DEVICE_FUNCTIONS(SARDONYX_VULKAN_MEMBER)
};
#undef SARDONYX_VULKAN_MEMBER

/// The loader's entry point. The first call opens the loader; any call throws if it cannot be opened.
PFN_vkGetInstanceProcAddr loader();
InstanceFunctions functions_of(VkInstance instance);
DeviceFunctions functions_of(const InstanceFunctions& instance, VkDevice device);

/// Throws a provider failure unless `result` is a success. `doing` completes "Vulkan failed to ...".
void check(VkResult result, std::string_view doing);

/// A structure with its `sType` set and all else zero.
template <class Info>
Info blank(VkStructureType type) {
  Info info;
  std::memset(&info, 0, sizeof(info));
  info.sType = type;
  return info;
}

/// Every call into a driver happens while one of these lives. A driver does not survive `fork`, and tears
/// itself down at exit: entering it then would hang or crash.
class DriverUse {
 public:
  /// Throws a provider failure if the driver is out of reach.
  DriverUse();
  /// For destructors, which must test the result and leave their objects alone if it is false.
  static DriverUse if_possible() { return DriverUse(0); }
  DriverUse(const DriverUse&) = delete;
  DriverUse& operator=(const DriverUse&) = delete;
  ~DriverUse();

  explicit operator bool() const { return entered_; }

  /// Says that a driver has just set up state that lasts as long as the process.
  static void note_lasting_state();

 private:
  explicit DriverUse(int);

  bool entered_;
};

}  // namespace sardonyx::vulkan
