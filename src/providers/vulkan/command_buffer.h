#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "providers/vulkan/device.h"

namespace sardonyx::vulkan {

/// Commands that are recorded once and run many times, by one thread at a time. It puts a barrier before a
/// command only if that touches memory in conflict with one since the last barrier, so independent work
/// overlaps.
///
/// Its destructor waits for the device, so declare it after the memory that its commands use.
class CommandBuffer {
 public:
  explicit CommandBuffer(Device& device) : device_(device) {}
  CommandBuffer(const CommandBuffer&) = delete;
  CommandBuffer& operator=(const CommandBuffer&) = delete;
  ~CommandBuffer();

  /// Drops what was recorded, and makes room for this many dispatches.
  void begin(size_t dispatches);
  void copy(const Span& from, const Span& to);
  /// `spans` are the shader's bindings, of which it reads the first `read_count` and writes the others.
  void dispatch(VkPipeline pipeline, std::span<const Span> spans, size_t read_count,
                std::span<const uint32_t> parameters, int64_t groups);
  /// What the commands write is then visible to the host and to later work.
  void end();

  void submit();
  /// Returns once nothing is under way. `check_stop` is called now and then, and may throw.
  void wait(FunctionRef<void()> check_stop);
  void wait() {
    wait([] {});
  }

 private:
  struct Access {
    Span span;
    bool writes;
  };

  void create();
  void order(std::span<const Span> spans, size_t read_count);
  void barrier(VkPipelineStageFlags more_stages, VkAccessFlags more_access);

  Device& device_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
  size_t descriptor_capacity_ = 0;
  std::vector<Access> since_barrier_;
  bool under_way_ = false;
};

}  // namespace sardonyx::vulkan
