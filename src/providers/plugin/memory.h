#pragma once

// A plugin's allocators and data transfers, as the core's device memory.

#include <memory>
#include <mutex>
#include <string>

#include "c_api/memory.h"
#include "providers/plugin/abi.h"
#include "tensor/device_memory.h"

namespace sardonyx::plugin {

/// A memory device is the part of a memory's description that says where it lies.
const OrtMemoryDevice* as_device(const OrtMemoryInfo& info);
const OrtMemoryInfo& as_info(const OrtMemoryDevice* device);

// Each keeps the factory alive, and the provider if that is not null.
/// From the provider if it makes allocators, else from the factory. Null if neither has one.
std::shared_ptr<OrtAllocator> create_allocator(const std::shared_ptr<OrtEpFactory>& factory,
                                               const std::shared_ptr<OrtEp>& provider,
                                               const OrtMemoryInfo& memory);
/// Throws if the plugin has none.
std::shared_ptr<OrtDataTransferImpl> create_transfer(const std::shared_ptr<OrtEpFactory>& factory,
                                                     const std::shared_ptr<OrtEp>& provider = nullptr);

/// As `DeviceQueue::copy`, but complete on return. `stream` may be null.
void copy_through(OrtDataTransferImpl& transfer, const Tensor& from, Tensor& to, OrtSyncStream* stream);

/// It holds `calls` whenever it calls the plugin.
std::shared_ptr<DeviceMemory> make_memory(std::string provider, const OrtMemoryInfo& info,
                                          std::shared_ptr<OrtAllocator> allocator,
                                          std::shared_ptr<OrtDataTransferImpl> transfer,
                                          std::shared_ptr<std::recursive_mutex> calls);

}  // namespace sardonyx::plugin
