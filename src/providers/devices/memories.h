#pragma once

// Finding a device's memory by the names that ONNX Runtime's APIs use.

#include <optional>

#include "base/export.h"
#include "sardonyx/devices.h"

namespace sardonyx {

/// The memory with that type, vendor and number, which this opens. If `wanted` has no name, its vendor may
/// also be the hardware's, or 0 for any.
std::optional<MemorySpace> find_memory(const MemoryKind& wanted);
/// The same, or an error that lists the memories that there are.
SARDONYX_INTERNAL_API MemorySpace require_memory(const MemoryKind& wanted);

SARDONYX_INTERNAL_API MemoryKind kind_of_memory(MemorySpace space);

}  // namespace sardonyx
