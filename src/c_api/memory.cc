#include "c_api/memory.h"

#include <new>

#include "base/memory.h"
#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/device_memory.h"
#include "c_api/key_values.h"
#include "c_api/status.h"

struct OrtSession;

namespace sardonyx::c_api {
namespace {

using DeviceType = OrtMemoryInfoDeviceType;

/// What ONNX Runtime takes each name of an allocator to mean.
struct NamedMemory {
  std::string_view name;
  DeviceType device;
  uint32_t vendor;
  OrtDeviceMemoryType type = OrtDeviceMemoryType::kDefault;
};
constexpr auto kPinned = OrtDeviceMemoryType::kHostAccessible;
constexpr NamedMemory kNamedMemories[] = {
    {"Cpu", DeviceType::kCpu, 0},
    {"CpuAligned4K", DeviceType::kCpu, 0},
    {"Cuda", DeviceType::kGpu, 0x10de},
    {"CudaPinned", DeviceType::kGpu, 0x10de, kPinned},
    {"Hip", DeviceType::kGpu, 0x1002},
    {"HipPinned", DeviceType::kGpu, 0x1002, kPinned},
    {"OpenVINO_GPU", DeviceType::kGpu, 0x8086},
    {"OpenVINO_RT_NPU", DeviceType::kNpu, 0x8086},
    {"DML", DeviceType::kGpu, 0x1414},
    {"QnnHtpShared", DeviceType::kCpu, 0x5143, kPinned},
    {"Vulkan", DeviceType::kGpu, 0x10000},
    {"WebGPU_Buf", DeviceType::kGpu, 0},
    {"WebGPU_Buffer", DeviceType::kGpu, 0},
    {"WebNN_Tensor", DeviceType::kGpu, 0},
};

OrtMemoryInfo* create_memory_info(std::string_view name, OrtAllocatorType allocator, int id,
                                  OrtMemType type) {
  for (const NamedMemory& known : kNamedMemories) {
    if (known.name != name) continue;
    return new OrtMemoryInfo{std::string(name),
                             allocator,
                             type,
                             known.device,
                             known.type,
                             known.vendor,
                             known.device == DeviceType::kCpu ? 0 : id};
  }
  fail("No kind of memory is named '{}'. Use 'Cpu', or describe it with CreateMemoryInfo_V2.", name);
}

void set_memory_info_slots(Table& table) {
  table.set<slot::CreateMemoryInfo, create_memory_info>();
  table.set<slot::CreateCpuMemoryInfo>([](OrtAllocatorType allocator, OrtMemType type) {
    return create_memory_info("Cpu", allocator, 0, type);
  });
  table.set<slot::CreateMemoryInfo_V2>([](std::string_view name, DeviceType device, uint32_t vendor,
                                          int32_t id, OrtDeviceMemoryType type, size_t /*alignment*/,
                                          OrtAllocatorType allocator) {
    return new OrtMemoryInfo{std::string(name), allocator, OrtMemType::kDefault, device, type, vendor, id};
  });
  table.set<slot::ReleaseMemoryInfo, release<OrtMemoryInfo>>();
  table.set<slot::CompareMemoryInfo>(
      [](const OrtMemoryInfo& a, const OrtMemoryInfo& b) { return a == b ? 0 : -1; });
  table.set<slot::MemoryInfoGetName>([](const OrtMemoryInfo& info) { return info.name.c_str(); });
  table.set<slot::MemoryInfoGetId>([](const OrtMemoryInfo& info) { return info.device_id; });
  table.set<slot::MemoryInfoGetMemType>([](const OrtMemoryInfo& info) { return info.memory_type; });
  table.set<slot::MemoryInfoGetType>([](const OrtMemoryInfo& info) { return info.allocator_type; });
  table.set<slot::MemoryInfoGetDeviceType>(
      [](const OrtMemoryInfo& info, DeviceType& out) { out = info.device_type; });
  table.set<slot::MemoryInfoGetDeviceMemType>(
      [](const OrtMemoryInfo& info) { return info.device_memory_type; });
  table.set<slot::MemoryInfoGetVendorId>([](const OrtMemoryInfo& info) { return info.vendor_id; });
}

OrtKeyValuePairs* statistics_of(const OrtAllocator& allocator) {
  if (allocator.version < 23 || allocator.statistics == nullptr) return new OrtKeyValuePairs;
  OrtKeyValuePairs* statistics = nullptr;
  throw_if_failed(allocator.statistics(&allocator, &statistics));
  return statistics;
}

OrtArenaCfg* create_arena_config(const char* const* keys, const size_t* values, size_t count) {
  array_without_nulls(keys, count, "keys");
  array_of(values, count, "values");
  OrtArenaCfg config;
  for (size_t i = 0; i < count; ++i) {
    if (keys[i] == std::string_view("max_mem")) config.limit = values[i];
  }
  return new OrtArenaCfg(config);
}

void* allocate_aligned(OrtAllocator* /*self*/, size_t size) {
  const bool is_possible = size > 0 && size <= PTRDIFF_MAX;
  return is_possible ? ::operator new(size, std::align_val_t{kCacheLine}, std::nothrow) : nullptr;
}

}  // namespace

const OrtMemoryInfo& cpu_memory() {
  static const auto* const info = new OrtMemoryInfo;
  return *info;
}

bool is_host_memory(const OrtMemoryInfo& info) {
  return info.device_type == DeviceType::kCpu || info.device_memory_type == kPinned ||
         info.memory_type != OrtMemType::kDefault;
}

void require_host_memory(const OrtMemoryInfo& info) {
  require(is_host_memory(info),
          "'{}' is a device's memory, but this takes only the CPU's. Use CreateCpuMemoryInfo.", info.name);
}

const OrtMemoryInfo& info_of(const OrtAllocator& allocator) {
  const OrtMemoryInfo* info = allocator.info != nullptr ? allocator.info(&allocator) : nullptr;
  require(info != nullptr, "The allocator's Info function is null, or returned null.");
  return *info;
}

OrtAllocator& default_allocator() {
  static constinit OrtAllocator allocator{
      .version = kApiVersion,
      .allocate = allocate_aligned,
      .free = [](OrtAllocator* /*self*/,
                 void* memory) { ::operator delete(memory, std::align_val_t{kCacheLine}); },
      .info = [](const OrtAllocator* /*self*/) { return &cpu_memory(); },
      .reserve = allocate_aligned,
      .statistics = [](const OrtAllocator* /*self*/, OrtKeyValuePairs** out) -> OrtStatus* {
        *out = new (std::nothrow) OrtKeyValuePairs;
        return *out != nullptr ? nullptr : out_of_memory_status();
      },
      .allocate_on_stream = nullptr,
      .shrink = [](OrtAllocator* /*self*/) -> OrtStatus* { return nullptr; }};
  return allocator;
}

void* allocate_bytes(OrtAllocator& allocator, size_t size) {
  if (size == 0) return nullptr;
  require(allocator.allocate != nullptr, "The allocator's Alloc function is null.");
  void* memory = allocator.allocate(&allocator, size);
  if (memory == nullptr)
    fail(ErrorCode::kRuntime, "Failed to allocate memory: {} bytes were asked for.", size);
  return memory;
}

char* allocated_copy(std::string_view text, OrtAllocator& allocator) {
  char* copy = allocate<char>(allocator, text.size() + 1).release();
  copy[text.copy(copy, text.size())] = '\0';
  return copy;
}

char** allocated_copies(std::span<const std::string> texts, OrtAllocator& allocator) {
  std::vector<Allocated<char>> copies;
  copies.reserve(texts.size());
  for (const std::string& text : texts)
    copies.emplace_back(allocated_copy(text, allocator), Deallocator{&allocator});
  char** array = allocate<char*>(allocator, copies.size()).release();
  for (size_t i = 0; i < copies.size(); ++i) array[i] = copies[i].release();
  return array;
}

void set_memory_slots(Table& table) {
  set_memory_info_slots(table);

  table.set<slot::GetAllocatorWithDefaultOptions>([] { return &default_allocator(); });
  table.set<slot::CreateAllocator>(
      [](const OrtSession& /*session*/, const OrtMemoryInfo& info) { return &allocator_of(space_of(info)); });
  table.set<slot::ReleaseAllocator>([](OrtAllocator* /*one_that_lasts*/) {});
  table.set<slot::AllocatorAlloc, allocate_bytes>();
  table.set<slot::AllocatorFree>([](OrtAllocator& allocator, void* memory) {
    require(allocator.free != nullptr, "The allocator's Free function is null.");
    allocator.free(&allocator, memory);
  });
  table.set<slot::AllocatorGetInfo>([](const OrtAllocator& allocator) { return &info_of(allocator); });
  table.set<slot::AllocatorGetStats, statistics_of>();

  table.set<slot::CreateArenaCfg>([](size_t limit, int /*strategy*/, int /*first_chunk*/,
                                     int /*dead_bytes*/) { return new OrtArenaCfg{limit}; });
  table.set<slot::CreateArenaCfgV2, create_arena_config>();
  table.set<slot::ReleaseArenaCfg, release<OrtArenaCfg>>();
}

}  // namespace sardonyx::c_api
