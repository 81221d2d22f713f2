#pragma once

// The functions that plugins call: those of `OrtApi` that only they use, and `OrtEpApi`.

#include "c_api/api.h"

namespace sardonyx::plugin {

namespace ep_slot {
#define SARDONYX_SLOT(index, name, returns) \
  inline constexpr c_api::Slot name{index, #name, c_api::Returns::returns};
#include "providers/plugin/ep_slots.def"
#undef SARDONYX_SLOT
}  // namespace ep_slot

/// Never destroyed.
const c_api::Table& ep_api_table();

// Each file sets the slots of its group.
void set_graph_slots(c_api::Table& api);
void set_library_slots(c_api::Table& api);
void set_claim_slots(c_api::Table& ep_api);
void set_device_slots(c_api::Table& ep_api);
void set_kernel_registry_slots(c_api::Table& ep_api);
void set_compute_context_slots(c_api::Table& ep_api);

}  // namespace sardonyx::plugin
