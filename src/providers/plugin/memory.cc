#include "providers/plugin/memory.h"

#include "c_api/device_memory.h"
#include "c_api/hosting/kernel_host.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/slots.h"
#include "providers/plugin/stream.h"
#include "tensor/bit_packing.h"
#include "tensor/element_types.h"
#include "tensor/strides.h"
#include "tensor/values.h"

namespace sardonyx::plugin {
namespace {

class PluginMemory final : public DeviceMemory {
 public:
  PluginMemory(std::string provider, const OrtMemoryInfo& info, std::shared_ptr<OrtAllocator> allocator,
               std::shared_ptr<OrtDataTransferImpl> transfer, std::shared_ptr<std::recursive_mutex> calls)
      // The ABI cannot say that addresses are handles, so ONNX Runtime too goes by this name.
      : DeviceMemory(std::move(provider), c_api::kind_named_by(info), info.name.starts_with("WebGPU")),
        allocator_(std::move(allocator)),
        transfer_(std::move(transfer)),
        calls_(std::move(calls)) {}

  ~PluginMemory() override {
    const std::scoped_lock lock(*calls_);
    free_returned();
  }

  /// Elements narrower than a byte are packed, as everywhere in C.
  size_t bytes_for(const Tensor& layout) const override {
    return static_cast<size_t>(stored_size(layout.type(), layout.size()));
  }

  std::unique_ptr<DeviceQueue> make_queue(const Workspace& /*caller*/) override {
    return std::make_unique<Copier>(*this);
  }

 private:
  /// For copies outside the plugin's sessions.
  struct Copier final : DeviceQueue {
    explicit Copier(const PluginMemory& owner) : memory(owner) {}

    void copy(const Tensor& from, Tensor& to) override {
      const std::scoped_lock lock(*memory.calls_);
      copy_through(*memory.transfer_, from, to, nullptr);
    }
    void finish() override {}

    const PluginMemory& memory;
  };

  void* take(size_t bytes) override {
    const std::scoped_lock lock(*calls_);
    free_returned();
    void* address = nullptr;
    call_plugin("Alloc", [&]() -> OrtStatus* {
      address = allocator_->allocate(allocator_.get(), bytes);
      return nullptr;
    });
    if (address == nullptr)
      fail(ErrorCode::kProviderFailure, "the plugin could not allocate {} bytes of '{}'", bytes, kind().name);
    return address;
  }

  /// It never waits for a call under way, whose logging may need a lock that this caller holds.
  void give_back(void* address) noexcept override {
    {
      const std::scoped_lock lock(returned_mutex_);
      returned_.push_back(address);
    }
    if (const std::unique_lock lock(*calls_, std::try_to_lock); lock) free_returned();
  }

  void free_returned() {
    std::vector<void*> addresses;
    {
      const std::scoped_lock lock(returned_mutex_);
      addresses.swap(returned_);
    }
    for (void* address : addresses) allocator_->free(allocator_.get(), address);
  }

  std::shared_ptr<OrtAllocator> allocator_;
  std::shared_ptr<OrtDataTransferImpl> transfer_;
  std::shared_ptr<std::recursive_mutex> calls_;
  std::mutex returned_mutex_;
  std::vector<void*> returned_;
};

}  // namespace

const OrtMemoryDevice* as_device(const OrtMemoryInfo& info) {
  return reinterpret_cast<const OrtMemoryDevice*>(&info);
}

const OrtMemoryInfo& as_info(const OrtMemoryDevice* device) {
  require(device != nullptr, "The memory device is null.");
  return *reinterpret_cast<const OrtMemoryInfo*>(device);
}

std::shared_ptr<OrtAllocator> create_allocator(const std::shared_ptr<OrtEpFactory>& factory,
                                               const std::shared_ptr<OrtEp>& provider,
                                               const OrtMemoryInfo& memory) {
  // An allocator may keep the pointer.
  const auto info = std::make_shared<OrtMemoryInfo>(memory);
  OrtAllocator* made = nullptr;
  call_plugin("CreateAllocator", [&] {
    if (provider && provider->create_allocator != nullptr)
      return provider->create_allocator(provider.get(), info.get(), &made);
    const auto create = since(23, *factory, &OrtEpFactory::create_allocator);
    return create != nullptr ? create(factory.get(), info.get(), nullptr, &made) : nullptr;
  });
  if (made == nullptr) return nullptr;
  std::shared_ptr<OrtAllocator> allocator(made, [factory, provider, info](OrtAllocator* last) {
    if (const auto release = since(23, *factory, &OrtEpFactory::release_allocator))
      release(factory.get(), last);
  });
  if (made->allocate == nullptr || made->free == nullptr)
    fail(ErrorCode::kProviderFailure, "the plugin's allocator for '{}' lacks Alloc or Free", memory.name);
  return allocator;
}

std::shared_ptr<OrtDataTransferImpl> create_transfer(const std::shared_ptr<OrtEpFactory>& factory,
                                                     const std::shared_ptr<OrtEp>& provider) {
  OrtDataTransferImpl* made = nullptr;
  if (const auto create = since(23, *factory, &OrtEpFactory::create_transfer))
    call_plugin("CreateDataTransfer", [&] { return create(factory.get(), &made); });
  if (made == nullptr || made->copy == nullptr)
    fail(ErrorCode::kProviderFailure, "the plugin has device memory, but no data transfer to reach it");
  return {made, [factory, provider](OrtDataTransferImpl* last) {
            if (last->release != nullptr) last->release(last);
          }};
}

void copy_through(OrtDataTransferImpl& transfer, const Tensor& from, Tensor& to, OrtSyncStream* stream) {
  const OrtValue source(from.space().is_host() ? aligned(from) : from);
  const bool is_direct = !to.space().is_host() || (bits_of(to.type()) >= 8 && is_aligned(to));
  OrtValue target =
      is_direct ? OrtValue(to) : c_api::create_tensor(c_api::default_allocator(), to.type(), to.shape());
  if (transfer.can_copy != nullptr &&
      !transfer.can_copy(&transfer, as_device(source.memory()), as_device(target.memory()))) {
    fail(ErrorCode::kProviderFailure, "the plugin cannot copy from '{}' to '{}'", source.memory().name,
         target.memory().name);
  }
  const OrtValue* sources[] = {&source};
  OrtValue* targets[] = {&target};
  // Some plugins copy beside the stream and not on it, as TensorRT's does.
  if (stream != nullptr) stream->wait();
  call_plugin("CopyTensors", [&] { return transfer.copy(&transfer, sources, targets, &stream, 1); });
  if (stream != nullptr) stream->wait();
  if (!is_direct) copy_tensor(target.unpacked().tensor(), to);
}

std::shared_ptr<DeviceMemory> make_memory(std::string provider, const OrtMemoryInfo& info,
                                          std::shared_ptr<OrtAllocator> allocator,
                                          std::shared_ptr<OrtDataTransferImpl> transfer,
                                          std::shared_ptr<std::recursive_mutex> calls) {
  return std::make_shared<PluginMemory>(std::move(provider), info, std::move(allocator), std::move(transfer),
                                        std::move(calls));
}

void set_memory_slots(c_api::Table& ep_api) {
  using Memory = const OrtMemoryDevice*;
  ep_api.set<ep_slot::MemoryInfo_GetMemoryDevice, as_device>();
  ep_api.set<ep_slot::Value_GetMemoryDevice>([](const OrtValue& value) { return as_device(value.memory()); });
  ep_api.set<ep_slot::MemoryDevice_GetDeviceType>([](Memory memory) { return as_info(memory).device_type; });
  ep_api.set<ep_slot::MemoryDevice_GetMemoryType>(
      [](Memory memory) { return as_info(memory).device_memory_type; });
  ep_api.set<ep_slot::MemoryDevice_GetVendorId>([](Memory memory) { return as_info(memory).vendor_id; });
  ep_api.set<ep_slot::MemoryDevice_GetDeviceId>(
      [](Memory memory) { return static_cast<uint32_t>(as_info(memory).device_id); });
  ep_api.set<ep_slot::MemoryDevice_AreEqual>(
      [](Memory a, Memory b) { return c_api::is_same_place(as_info(a), as_info(b)); });

  using AnyStream = const OrtSyncStream&;
  ep_api.set<ep_slot::SyncStream_GetImpl>(
      [](AnyStream stream) -> const OrtSyncStreamImpl* { return &static_cast<const Stream&>(stream).abi(); });
  // No stream waits for another, so an arena may pass memory between them only after a run's end.
  ep_api.set<ep_slot::SyncStream_GetSyncId>([](AnyStream) { return uint64_t{0}; });
  ep_api.set<ep_slot::GetSyncIdForLastWaitOnSyncStream>([](AnyStream, AnyStream) { return uint64_t{0}; });
}

}  // namespace sardonyx::plugin
