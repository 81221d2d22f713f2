#pragma once

#include <span>
#include <vector>

#include "providers/vulkan/command.h"
#include "providers/vulkan/device.h"

namespace sardonyx::vulkan {

/// Commands that are recorded once and run many times. It puts a barrier before a command only if that
/// touches memory in conflict with one since the last barrier, so independent work overlaps.
class CommandBuffer {
 public:
  explicit CommandBuffer(Device& device) : device_(device) {}
  CommandBuffer(const CommandBuffer&) = delete;
  CommandBuffer& operator=(const CommandBuffer&) = delete;
  ~CommandBuffer();

  /// Replaces what was recorded, which must not be under way. What the commands write will be visible to the
  /// host and to later work.
  void record(std::span<const std::shared_ptr<KeptCommand>> commands);
  VkCommandBuffer handle() const { return handle_; }

 private:
  struct Access {
    Span span;
    bool writes;
  };

  void create();
  void begin(size_t dispatches);
  void copy(const Span& from, const Span& to);
  void dispatch(const Command& command);
  void order(std::span<const Span> spans, size_t read_count);
  void barrier(VkPipelineStageFlags more_stages, VkAccessFlags more_access);

  Device& device_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
  VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
  size_t descriptor_capacity_ = 0;
  std::vector<Access> since_barrier_;
};

}  // namespace sardonyx::vulkan
