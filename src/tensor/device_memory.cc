#include "tensor/device_memory.h"

#include <algorithm>
#include <map>

#include "base/memory_cap.h"
#include "base/process_wide.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"
#include "tensor/tensor_access.h"

namespace sardonyx {
namespace {

/// Numbers are never used twice, so a tensor that outlives its memory cannot be taken for another's.
struct Numbering {
  int last = 0;
  std::map<int, std::weak_ptr<DeviceMemory>, std::greater<>> memories;
};
using Registry = ProcessWide<Numbering>;

}  // namespace

DeviceMemory::~DeviceMemory() { Registry()->memories.erase(number_); }

std::shared_ptr<DeviceMemory> DeviceMemory::of(MemorySpace space) {
  const Registry registry;
  const auto found = registry->memories.find(space.device);
  std::shared_ptr<DeviceMemory> memory = found != registry->memories.end() ? found->second.lock() : nullptr;
  require(memory != nullptr,
          "no device's memory has the number {}. Take a space from memory_of(), and keep its provider "
          "registered",
          space.device);
  return memory;
}

std::vector<std::shared_ptr<DeviceMemory>> DeviceMemory::living() {
  std::vector<std::shared_ptr<DeviceMemory>> memories;  // Outlives the lock, which their destructors take.
  const Registry registry;
  memories.reserve(registry->memories.size());
  for (const auto& [number, weak] : registry->memories) {
    if (std::shared_ptr<DeviceMemory> memory = weak.lock()) memories.push_back(std::move(memory));
  }
  return memories;
}

MemorySpace DeviceMemory::space() {
  if (number_ != 0) return {number_};
  const Registry registry;
  if (number_ == 0) {
    registry->memories.emplace(++registry->last, weak_from_this());
    number_ = registry->last;
  }
  return {number_};
}

std::shared_ptr<void> DeviceMemory::allocate(size_t bytes) {
  struct Held {
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    Held(std::shared_ptr<DeviceMemory> owner, size_t size) : memory(std::move(owner)), bytes(size) {
      if (cap) cap->take(bytes);
    }
    ~Held() {
      if (address != nullptr) memory->give_back(address);
      if (cap) cap->give_back(bytes);
    }

    std::shared_ptr<DeviceMemory> memory;
    size_t bytes;
    std::shared_ptr<MemoryCap> cap = MemoryCapScope::current();
    void* address = nullptr;
  };
  const auto held = std::make_shared<Held>(shared_from_this(), std::max<size_t>(bytes, 1));
  blaming([&] { held->address = take(held->bytes); });
  return {held, held->address};
}

void DeviceMemory::blaming(FunctionRef<void()> use) const {
  try {
    use();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kProviderFailure) throw;
    throw DeviceFailure(provider_, error.what());
  }
}

Tensor tensor_on_device(ElementType type, const Shape& shape, MemorySpace space) {
  require(type != ElementType::kString, "strings lie only in the host's memory");
  const std::shared_ptr<DeviceMemory> memory = DeviceMemory::of(space);
  Tensor tensor;
  TensorAccess::set_layout(tensor, element_type_from(static_cast<int>(type)), shape, element_count(shape));
  const std::shared_ptr<void> bytes = memory->allocate(memory->bytes_for(tensor));
  TensorAccess::set_data(tensor, bytes.get());
  TensorAccess::set_space(tensor, space);
  TensorAccess::owner(tensor) = bytes;
  return tensor;
}

}  // namespace sardonyx
