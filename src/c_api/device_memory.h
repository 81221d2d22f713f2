#pragma once

// The memories of devices, as C names and allocates them.

#include "c_api/memory.h"
#include "sardonyx/devices.h"

namespace sardonyx::c_api {

MemoryKind kind_named_by(const OrtMemoryInfo& info);

/// Opens the device. Throws if no provider has such a memory.
MemorySpace space_of(const OrtMemoryInfo& info);

/// These last as long as the process, since C has no way to release them.
const OrtMemoryInfo& memory_info_of(const MemoryKind& kind);
const OrtMemoryInfo& memory_info_of(MemorySpace space);
OrtAllocator& allocator_of(MemorySpace space);

/// Null if no provider has such a memory.
OrtAllocator* find_device_allocator(const OrtMemoryInfo& info);

}  // namespace sardonyx::c_api
