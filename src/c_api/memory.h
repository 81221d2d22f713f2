#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

enum class OrtAllocatorType : int { kInvalid = -1, kDevice, kArena, kReadOnly };
enum class OrtMemType : int { kCpuInput = -2, kCpuOutput, kDefault };
enum class OrtDeviceMemoryType : int { kDefault = 0, kHostAccessible = 5 };
enum class OrtMemoryInfoDeviceType : int { kCpu, kGpu, kFpga, kNpu };

struct OrtKeyValuePairs;
struct OrtStatus;
struct OrtSyncStream;

/// Says where memory lies.
struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtAllocatorType::kDevice;
  OrtMemType memory_type = OrtMemType::kDefault;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType::kCpu;
  OrtDeviceMemoryType device_memory_type = OrtDeviceMemoryType::kDefault;
  std::uint32_t vendor_id = 0;
  int device_id = 0;

  bool operator==(const OrtMemoryInfo&) const = default;
};

/// Programs define these too, so the layout is fixed. A member exists only from the version beside it on.
struct OrtAllocator {
  std::uint32_t version;
  void* (*allocate)(OrtAllocator* self, size_t size);
  void (*free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*info)(const OrtAllocator* self);
  void* (*reserve)(OrtAllocator* self, size_t size);                                    // 18
  OrtStatus* (*statistics)(const OrtAllocator* self, OrtKeyValuePairs** out);           // 23
  void* (*allocate_on_stream)(OrtAllocator* self, size_t size, OrtSyncStream* stream);  // 23
  OrtStatus* (*shrink)(OrtAllocator* self);                                             // 25
};

/// There is no arena, so only its limit has a meaning. 0 is none.
struct OrtArenaCfg {
  size_t limit = 0;
};

namespace sardonyx::c_api {

const OrtMemoryInfo& cpu_memory();
/// Whether the CPU can reach it.
bool is_host_memory(const OrtMemoryInfo& info);
/// Throws for a device's memory.
void require_host_memory(const OrtMemoryInfo& info);
/// The allocator's own account of its memory.
const OrtMemoryInfo& info_of(const OrtAllocator& allocator);

OrtAllocator& default_allocator();

struct Deallocator {
  OrtAllocator* allocator;
  /// An allocator that only ever hands out one string of its own may lack the function.
  void operator()(void* memory) const {
    if (allocator->free != nullptr) allocator->free(allocator, memory);
  }
};
template <class T>
using Allocated = std::unique_ptr<T[], Deallocator>;

/// Null for no bytes; throws if the allocator fails.
void* allocate_bytes(OrtAllocator& allocator, size_t size);

template <class T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): `T` may be a pointer.
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), Deallocator{&allocator}};
}

/// A C string for the caller to free with `allocator`.
char* allocated_copy(std::string_view text, OrtAllocator& allocator);
/// An array of such strings, to be freed likewise. Null if it is empty.
char** allocated_copies(std::span<const std::string> texts, OrtAllocator& allocator);

}  // namespace sardonyx::c_api
