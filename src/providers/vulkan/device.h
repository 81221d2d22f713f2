#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "providers/vulkan/instance.h"
#include "providers/vulkan/memory.h"
#include "providers/vulkan/shaders.h"
#include "providers/vulkan/tensor_memory.h"
#include "providers/vulkan/timing.h"

namespace sardonyx::vulkan {

/// The least that Vulkan lets a device offer.
inline constexpr uint32_t kMostPushBytes = 128;

/// An opened adapter, shared by all sessions and threads. It lasts as long as the process, with its compiled
/// pipelines; its memory goes back to the driver with the sessions and tensors that took it.
class Device {
 public:
  /// By position among the usable adapters. One that was lost is opened anew.
  static Device& open(size_t index);

  Device(const Instance& instance, Adapter described, size_t index);

  const VkPhysicalDeviceLimits& limits() const { return adapter.properties.limits; }
  /// The size of the largest tensor. Shaders index with 32 bits, signed.
  int64_t largest_binding() const;

  /// As `vulkan::check`, and also notes a lost device and throws the validation layer's messages.
  void check(VkResult result, std::string_view doing);

  /// Calls one of the functions that create an object.
  template <class Info, class Handle>
  Handle make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              const Info& info, std::string_view doing) {
    Handle made = VK_NULL_HANDLE;
    check(create(handle, &info, nullptr, &made), doing);
    return made;
  }

  /// The shader with these specialisation constants, compiled on first use.
  VkPipeline pipeline(Shader shader, const std::vector<uint32_t>& constants);
  /// In the driver's own format, which spares a later process the compiling.
  std::string compiled_pipelines();
  void add_compiled_pipelines(std::string_view data);
  void submit(std::span<const VkCommandBuffer> commands, VkFence fence);

  Adapter adapter;
  VkPhysicalDeviceMemoryProperties memory_properties = {};
  VkDevice handle = VK_NULL_HANDLE;
  DeviceFunctions vk;
  /// All shaders share one layout: `kMostBindings` storage buffers, and `kMostPushBytes`.
  VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;
  VkPipelineLayout pipeline_layout = VK_NULL_HANDLE;

  MemoryPool compute_memory{*this, MemoryPool::Purpose::kCompute};
  MemoryPool upload_memory{*this, MemoryPool::Purpose::kUpload};
  MemoryPool download_memory{*this, MemoryPool::Purpose::kDownload};
  std::atomic<uint32_t> allocation_count = 0;
  std::atomic<size_t> pipeline_count = 0;
  std::shared_ptr<TensorMemory> tensors;
  /// In the units of `Dispatch::work`.
  double work_per_submission;
  Timings timings{*this};

 private:
  void create_layouts();
  VkPipelineCache make_pipeline_cache(std::string_view data);

  std::atomic<bool> lost_ = false;
  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex pipelines_mutex_;
  VkPipelineCache pipeline_cache_ = VK_NULL_HANDLE;
  std::map<const uint8_t*, VkShaderModule> modules_;
  std::map<std::pair<const uint8_t*, std::vector<uint32_t>>, VkPipeline> pipelines_;
};

}  // namespace sardonyx::vulkan
