#include "tensor/device_queues.h"

#include <algorithm>

#include "base/workspace.h"
#include "tensor/strides.h"
#include "tensor/tensor_access.h"

namespace sardonyx {

void DeviceQueues::add(std::shared_ptr<DeviceMemory> memory, std::unique_ptr<DeviceQueue> queue) {
  if (std::ranges::find(lanes_, memory, &Lane::memory) == lanes_.end())
    lanes_.push_back({std::move(memory), std::move(queue)});
}

DeviceQueues::Lane& DeviceQueues::busy_lane(MemorySpace space) {
  auto lane = std::ranges::find(lanes_, space, [](const Lane& each) { return each.memory->space(); });
  if (lane == lanes_.end()) {
    const std::shared_ptr<DeviceMemory> memory = DeviceMemory::of(space);
    memory->blaming([&] { add(memory, memory->make_queue(caller_)); });
    lane = lanes_.end() - 1;
  }
  lane->is_busy = is_busy_ = true;
  return *lane;
}

DeviceQueue& DeviceQueues::of(MemorySpace space) { return *busy_lane(space).queue; }

void DeviceQueues::copy(const Tensor& from, Tensor& to) {
  if (from.size() == 0) return;
  const bool leaves = is_device(from.space());
  const bool arrives = is_device(to.space());
  if (!leaves && !arrives) return copy_tensor(from, to);
  if (!from.is_dense() || !to.is_dense() || (leaves && arrives && from.space() != to.space())) {
    Tensor between(from.type(), from.shape());
    copy(from, between);
    finish();
    return copy(between, to);
  }
  const Lane& lane = busy_lane(leaves ? from.space() : to.space());
  in_transit_.insert(in_transit_.end(), {TensorAccess::owner(from), TensorAccess::owner(to)});
  lane.memory->blaming([&] { lane.queue->copy(from, to); });
  if (leaves != arrives)
    (arrives ? copied_.to_devices : copied_.to_host) += static_cast<int64_t>(from.byte_size());
}

void DeviceQueues::start_run() {
  for (const Lane& lane : lanes_) lane.memory->blaming([&] { lane.queue->start_run(); });
}

void DeviceQueues::finish_lanes() {
  for (Lane& lane : lanes_) {
    if (lane.is_busy) lane.memory->blaming([&] { lane.queue->finish(); });
    lane.is_busy = false;
  }
  is_busy_ = false;
  in_transit_.clear();
}

CopiedBytes DeviceQueues::end_run() {
  for (const Lane& lane : lanes_) lane.memory->blaming([&] { lane.queue->end_run(); });
  return std::exchange(copied_, {});
}

void copy_and_wait(const Tensor& from, Tensor& to) {
  const Workspace caller;
  DeviceQueues queues(caller);
  queues.copy(from, to);
  queues.finish();
}

}  // namespace sardonyx
