#pragma once

#include "bindings.h"
#include "session/session_access.h"

namespace sardonyx::python {

/// Devices and registrations, and the fields of `Options` that choose providers.
void bind_providers(nb::module_& module, nb::class_<Options>& options);

nb::list describe(const std::vector<NodePlacement>& nodes);
/// Each is None for the host's memory, or else the fields of its `MemoryKind`.
nb::object describe(MemorySpace space);
nb::list describe(const std::vector<MemorySpace>& spaces);
nb::dict describe(const Explanation& explanation);

}  // namespace sardonyx::python
