#include "providers/vulkan/command_buffer.h"

#include <algorithm>
#include <array>

namespace sardonyx::vulkan {
namespace {

bool overlap(const Span& a, const Span& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

}  // namespace

CommandBuffer::~CommandBuffer() {
  const auto use = DriverUse::if_possible();
  if (!use) return;
  const DeviceFunctions& vk = device_.vk;
  vk.vkDestroyCommandPool(device_.handle, pool_, nullptr);
  vk.vkDestroyDescriptorPool(device_.handle, descriptors_, nullptr);
}

void CommandBuffer::create() {
  const DeviceFunctions& vk = device_.vk;
  auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = device_.adapter.queue_family;
  if (pool_ == VK_NULL_HANDLE) pool_ = device_.make(vk.vkCreateCommandPool, pool, "create a command pool");
  auto info = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  info.commandPool = pool_;
  info.commandBufferCount = 1;
  device_.check(vk.vkAllocateCommandBuffers(device_.handle, &info, &handle_), "create a command buffer");
}

void CommandBuffer::begin(size_t dispatches) {
  const DeviceFunctions& vk = device_.vk;
  if (handle_ == VK_NULL_HANDLE) create();
  device_.check(vk.vkResetCommandPool(device_.handle, pool_, 0), "reset a command buffer");
  if (dispatches > descriptor_capacity_) {
    descriptor_capacity_ = 0;
    vk.vkDestroyDescriptorPool(device_.handle, std::exchange(descriptors_, VK_NULL_HANDLE), nullptr);
    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                    static_cast<uint32_t>(dispatches * kMostBindings)};
    auto info = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
    info.maxSets = static_cast<uint32_t>(dispatches);
    info.poolSizeCount = 1;
    info.pPoolSizes = &size;
    descriptors_ = device_.make(vk.vkCreateDescriptorPool, info, "create a descriptor pool");
    descriptor_capacity_ = dispatches;
  } else if (descriptors_ != VK_NULL_HANDLE) {
    vk.vkResetDescriptorPool(device_.handle, descriptors_, 0);
  }
  since_barrier_.clear();
  const auto info = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  device_.check(vk.vkBeginCommandBuffer(handle_, &info), "record commands");
}

void CommandBuffer::barrier(VkPipelineStageFlags more_stages, VkAccessFlags more_access) {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  auto memory = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  memory.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  memory.dstAccessMask =
      memory.srcAccessMask | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | more_access;
  device_.vk.vkCmdPipelineBarrier(handle_, kStages, kStages | more_stages, 0, 1, &memory, 0, nullptr, 0,
                                  nullptr);
  since_barrier_.clear();
}

void CommandBuffer::order(std::span<const Span> spans, size_t read_count) {
  // Keeps the search short where thousands of commands are independent.
  constexpr size_t kMostAccesses = 1024;
  bool conflicts = since_barrier_.size() > kMostAccesses;
  for (size_t i = 0; i < spans.size() && !conflicts; ++i) {
    conflicts = std::ranges::any_of(since_barrier_, [&](const Access& earlier) {
      return (earlier.writes || i >= read_count) && overlap(earlier.span, spans[i]);
    });
  }
  if (conflicts) barrier(0, 0);
  for (size_t i = 0; i < spans.size(); ++i) since_barrier_.push_back({spans[i], i >= read_count});
}

void CommandBuffer::copy(const Span& from, const Span& to) {
  const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                            static_cast<VkDeviceSize>(from.bytes)};
  device_.vk.vkCmdCopyBuffer(handle_, from.buffer, to.buffer, 1, &region);
}

void CommandBuffer::dispatch(const Command& command) {
  const DeviceFunctions& vk = device_.vk;
  const std::vector<Span>& spans = command.spans;
  auto request = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  request.descriptorPool = descriptors_;
  request.descriptorSetCount = 1;
  request.pSetLayouts = &device_.set_layout;
  VkDescriptorSet set = VK_NULL_HANDLE;
  device_.check(vk.vkAllocateDescriptorSets(device_.handle, &request, &set), "allocate descriptors");
  std::array<VkDescriptorBufferInfo, kMostBindings> buffers;
  std::array<VkWriteDescriptorSet, kMostBindings> writes;
  for (uint32_t i = 0; i < spans.size(); ++i) {
    // An empty tensor has memory all the same, since no binding may be empty. Shaders take whole words.
    buffers[i] = {spans[i].buffer, static_cast<VkDeviceSize>(spans[i].offset),
                  static_cast<VkDeviceSize>(round_up(std::max<int64_t>(spans[i].bytes, 1), 4))};
    writes[i] = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
    writes[i].dstSet = set;
    writes[i].dstBinding = i;
    writes[i].descriptorCount = 1;
    writes[i].descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    writes[i].pBufferInfo = &buffers[i];
  }
  vk.vkUpdateDescriptorSets(device_.handle, static_cast<uint32_t>(spans.size()), writes.data(), 0, nullptr);

  std::array<uint32_t, kMostPushBytes / 4> pushed = {};
  std::ranges::copy(command.parameters, pushed.begin());
  vk.vkCmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, command.pipeline);
  vk.vkCmdBindDescriptorSets(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, device_.pipeline_layout, 0, 1, &set, 0,
                             nullptr);
  vk.vkCmdPushConstants(handle_, device_.pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostPushBytes,
                        pushed.data());
  const auto [x, y, width, height] = command.groups;
  // Older validation layers check the synchronisation of this form only.
  if (x == 0 && y == 0) return vk.vkCmdDispatch(handle_, width, height, 1);
  vk.vkCmdDispatchBase(handle_, x, y, 0, width, height, 1);
}

void CommandBuffer::record(std::span<const std::shared_ptr<KeptCommand>> commands) {
  begin(commands.size());
  for (const std::shared_ptr<KeptCommand>& kept : commands) {
    const Command& command = kept->command;
    order(command.spans, command.read_count);
    if (command.pipeline != VK_NULL_HANDLE) {
      dispatch(command);
    } else {
      copy(command.spans[0], command.spans[1]);
    }
  }
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  device_.check(device_.vk.vkEndCommandBuffer(handle_), "record commands");
}

}  // namespace sardonyx::vulkan
