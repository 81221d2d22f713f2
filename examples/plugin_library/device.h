// A pretend GPU, and the allocator, data transfer and stream through which a runtime uses it. As on a real
// one, the host faults if it reads through a device's address, and work is not done until somebody waits for
// it.

#pragma once

#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>

#include "chains.h"

namespace example {

inline constexpr uint32_t kVendor = 0x5a5a;

/// Turns a device's address into the host's, and back.
template <class T>
T* flipped(T* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address) ^ uintptr_t{1} << 54);
}

class Queue {
 public:
  /// All streams feed this one.
  static Queue& of_device() {
    static auto* const queue = new Queue;
    return *queue;
  }

  void submit(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    pending_.push_back(std::move(work));
  }

  OrtStatus* finish() noexcept {
    const std::scoped_lock lock(mutex_);
    for (const auto& work : pending_) work();
    pending_.clear();
    return nullptr;
  }

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> pending_;
};

struct Allocator : OrtAllocator {
  explicit Allocator(const OrtMemoryInfo* described) : OrtAllocator{}, memory(described) {
    version = ORT_API_VERSION;
    Alloc = Reserve = [](OrtAllocator*, size_t size) {
      void* bytes = std::malloc(size);
      return bytes != nullptr ? flipped(bytes) : nullptr;
    };
    Free = [](OrtAllocator*, void* address) {
      (void)Queue::of_device().finish();
      if (address != nullptr) std::free(flipped(address));
    };
    Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->memory; };
  }

  const OrtMemoryInfo* memory;
};

inline bool is_ours(const OrtMemoryDevice* memory) {
  return Ort::GetEpApi().MemoryDevice_GetVendorId(memory) == kVendor;
}

/// Queues a copy to, from or within the device. A source on the host is read at once.
inline void copy(const OrtValue* source, OrtValue* target) {
  const OrtEpApi& api = Ort::GetEpApi();
  const size_t size = Ort::ConstValue(source).GetTensorSizeInBytes();
  if (size == 0) return;
  const auto* from = static_cast<const char*>(Ort::ConstValue(source).GetTensorRawData());
  void* to = Ort::UnownedValue(target).GetTensorMutableRawData();
  if (is_ours(api.Value_GetMemoryDevice(target))) to = flipped(to);
  if (is_ours(api.Value_GetMemoryDevice(source))) {
    Queue::of_device().submit([=] { std::memmove(to, flipped(from), size); });
  } else {
    Queue::of_device().submit(
        [to, staged = std::string(from, size)] { std::memcpy(to, staged.data(), staged.size()); });
  }
}

struct Transfer : OrtDataTransferImpl {
  Transfer() : OrtDataTransferImpl{} {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
    CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* from,
                 const OrtMemoryDevice* to) noexcept { return is_ours(from) || is_ours(to); };
    CopyTensors = [](OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets,
                     OrtSyncStream** streams, size_t count) noexcept {
      return guarded([&] {
        for (size_t i = 0; i < count; ++i) {
          copy(sources[i], targets[i]);
          if (streams == nullptr || streams[i] == nullptr) Ort::ThrowOnError(Queue::of_device().finish());
        }
      });
    };
  }
};

struct Notification : OrtSyncNotificationImpl {
  Notification() : OrtSyncNotificationImpl{} {
    using Self = OrtSyncNotificationImpl*;
    ort_version_supported = ORT_API_VERSION;
    Release = [](Self self) noexcept { delete static_cast<Notification*>(self); };
    // The one queue keeps all work in order, so only the host has to wait.
    Activate = [](Self) noexcept -> OrtStatus* { return nullptr; };
    WaitOnDevice = [](Self, OrtSyncStream*) noexcept -> OrtStatus* { return nullptr; };
    WaitOnHost = [](Self) noexcept { return Queue::of_device().finish(); };
  }
};

struct Stream : OrtSyncStreamImpl {
  Stream() : OrtSyncStreamImpl{} {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtSyncStreamImpl* self) noexcept { delete static_cast<Stream*>(self); };
    GetHandle = [](OrtSyncStreamImpl*) noexcept -> void* { return &Queue::of_device(); };
    CreateNotification = [](OrtSyncStreamImpl*, OrtSyncNotificationImpl** notification) noexcept {
      return guarded([&] { *notification = std::make_unique<Notification>().release(); });
    };
    Flush = OnSessionRunEnd = [](OrtSyncStreamImpl*) noexcept { return Queue::of_device().finish(); };
  }
};

inline Queue& queue_of(Ort::KernelContext context) {
  return *static_cast<Queue*>(context.GetGPUComputeStream());
}

/// A tensor of floats on the device, as its work sees it.
struct Operand {
  explicit Operand(Ort::ConstValue tensor)
      : elements(flipped(tensor.GetTensorData<float>())),
        shape(tensor.GetTensorTypeAndShapeInfo().GetShape()),
        count(tensor.GetTensorTypeAndShapeInfo().GetElementCount()) {}

  const float* elements;
  std::vector<int64_t> shape;
  size_t count;
};

template <class T>
T* device_output(Ort::KernelContext context, const std::vector<int64_t>& shape) {
  return flipped(context.GetOutput(0, shape).GetTensorMutableData<T>());
}

}  // namespace example
