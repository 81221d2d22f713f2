#include "providers/vulkan/submissions.h"

#include <algorithm>

namespace sardonyx::vulkan {

Submissions::~Submissions() {
  const auto use = DriverUse::if_possible();
  if (!use) return;
  for (const Fence& fence : fences_) {
    if (fence.is_pending) device_.vk.vkWaitForFences(device_.handle, 1, &fence.handle, VK_TRUE, UINT64_MAX);
    device_.vk.vkDestroyFence(device_.handle, fence.handle, nullptr);
  }
}

void Submissions::add(const std::shared_ptr<KeptCommand>& kept) {
  // The device should start on a long run of small commands while the host still lists the rest.
  constexpr double kMostCommands = 256;
  // Where new and old commands alternate all the time, keeping them apart saves nothing.
  constexpr int kMostBuffers = 256;
  const double work = std::max(kept->command.work, device_.work_per_submission / kMostCommands);
  if (work_ + work > device_.work_per_submission) submit();
  const bool is_new = std::exchange(kept->is_new, false);
  if (is_new != open_is_new_ && buffers_since_finish_ < kMostBuffers) close_buffer();
  open_is_new_ = is_new;
  open_.push_back(kept);
  work_ += work;
}

std::unique_ptr<CommandBuffer> Submissions::spare_buffer() {
  // A command ends only when its owner runs again, so such a buffer is not under way.
  const auto outdated = std::ranges::find_if(recordings_, [](const auto& entry) {
    return std::ranges::any_of(entry.second.commands, &std::weak_ptr<KeptCommand>::expired);
  });
  if (outdated == recordings_.end()) return std::make_unique<CommandBuffer>(device_);
  return std::move(recordings_.extract(outdated).mapped().buffer);
}

void Submissions::close_buffer() {
  if (open_.empty()) return;
  Recording& recording = recordings_[open_.front().get()];
  const auto is_same = [](const auto& a, const auto& b) { return !a.owner_before(b) && !b.owner_before(a); };
  if (!std::ranges::equal(recording.commands, open_, is_same)) {
    recording.commands.clear();
    if (!recording.buffer) recording.buffer = spare_buffer();
    recording.buffer->record(open_);
    recording.commands.assign(open_.begin(), open_.end());
  }
  closed_.push_back(recording.buffer->handle());
  open_.clear();
  ++buffers_since_finish_;
}

void Submissions::submit() {
  close_buffer();
  if (closed_.empty()) return;
  Fence& fence = fences_[next_fence_++ % fences_.size()];
  wait_for(fence);
  if (fence.handle == VK_NULL_HANDLE) {
    fence.handle =
        device_.make(device_.vk.vkCreateFence, blank<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO),
                     "create a fence");
  }
  device_.check(device_.vk.vkResetFences(device_.handle, 1, &fence.handle), "reset a fence");
  device_.submit(closed_, fence.handle);
  fence.is_pending = true;
  closed_.clear();
  work_ = 0;
}

void Submissions::wait_for(Fence& fence) {
  constexpr uint64_t kNanosecondsBetweenChecks = 20'000'000;
  while (fence.is_pending) {
    caller_.check_stop();
    const VkResult result =
        device_.vk.vkWaitForFences(device_.handle, 1, &fence.handle, VK_TRUE, kNanosecondsBetweenChecks);
    fence.is_pending = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
    device_.check(result, "finish its work");
  }
}

void Submissions::finish() {
  submit();
  for (size_t i = 0; i < fences_.size(); ++i) wait_for(fences_[(next_fence_ + i) % fences_.size()]);
  buffers_since_finish_ = 0;
}

}  // namespace sardonyx::vulkan
