#pragma once

// What a provider with memory of its own brings: an allocator, and a queue that copies.

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/function_ref.h"
#include "sardonyx/devices.h"
#include "sardonyx/value.h"

namespace sardonyx {

class Workspace;

/// False in a build with neither Vulkan nor plugins, which then links none of the code for devices.
#ifdef SARDONYX_HOST_ONLY
inline constexpr bool kHasDevices = false;
#else
inline constexpr bool kHasDevices = true;
#endif

inline bool is_device(MemorySpace space) { return kHasDevices && !space.is_host(); }
inline bool is_on_device(const Value& value) {
  return kHasDevices && value.kind() == Value::Kind::kTensor && !value.tensor().space().is_host();
}

/// One caller's work for a device, which does it in order. One thread uses it at a time. The core frees no
/// memory between giving work to a queue and finishing it.
class DeviceQueue {
 public:
  /// Waits for the work that has started, and may drop the rest. That is how a failed run ends.
  virtual ~DeviceQueue() = default;

  /// Around each run of a session. The second is called once the work has finished, if the run succeeds.
  virtual void start_run() {}
  virtual void end_run() {}

  /// The tensors are dense, not empty, and of one type and size. One or both lie on this device, and any
  /// other on the host, at any alignment. A source on the host must have been read when this returns; a
  /// target there need not be written until `finish`.
  virtual void copy(const Tensor& from, Tensor& to) = 0;

  /// Returns once all that it was given is done, and throws what went wrong in that.
  virtual void finish() = 0;
};

/// A device's memory, shared by all sessions and threads, so that their tensors pass from one to another.
/// Make it with `std::make_shared`. Each tensor that it has allocated keeps it alive.
///
/// The core never reads through an address of a device, nor computes one from another.
class DeviceMemory : public std::enable_shared_from_this<DeviceMemory> {
 public:
  /// With `has_handles`, its addresses are mere names of buffers, so tensors overlap only if those are equal.
  DeviceMemory(std::string provider, MemoryKind kind, bool has_handles)
      : provider_(std::move(provider)), kind_(std::move(kind)), has_handles_(has_handles) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory();

  /// Throws if there is no such memory, or none any more.
  static std::shared_ptr<DeviceMemory> of(MemorySpace space);
  /// Those whose `space` has been asked for, the newest first.
  static std::vector<std::shared_ptr<DeviceMemory>> living();

  MemorySpace space();
  /// Whose failure it is if the memory or a queue throws `kProviderFailure`.
  const std::string& provider() const { return provider_; }
  const MemoryKind& kind() const { return kind_; }
  bool has_handles() const { return has_handles_; }

  /// What the elements of such a tensor take here. Throws if the device cannot hold it.
  virtual size_t bytes_for(const Tensor& layout) const { return layout.byte_size(); }
  /// The pointer is the address. It counts against the cap of the calling thread: see base/memory_cap.h.
  std::shared_ptr<void> allocate(size_t bytes);

  /// The queue should call `caller.check_stop` while it waits. The workspace and this memory outlive it.
  virtual std::unique_ptr<DeviceQueue> make_queue(const Workspace& caller) = 0;

  /// Runs `use`, and turns an error of `kProviderFailure` into this device's `DeviceFailure`.
  void blaming(FunctionRef<void()> use) const;

 private:
  /// At least one byte. Throws if it fails.
  virtual void* take(size_t bytes) = 0;
  virtual void give_back(void* address) noexcept = 0;

  std::string provider_;
  MemoryKind kind_;
  bool has_handles_;
  std::atomic<int> number_ = 0;
};

/// A device has failed outside any kernel: while allocating, copying or finishing.
class DeviceFailure : public Error {
 public:
  DeviceFailure(std::string name, const std::string& message)
      : Error(ErrorCode::kProviderFailure, message), provider(std::move(name)) {}

  std::string provider;
};

/// Uninitialised. Strings lie only on the host.
Tensor tensor_on_device(ElementType type, const Shape& shape, MemorySpace space);

}  // namespace sardonyx
