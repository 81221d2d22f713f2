#pragma once

// The functions that plugins call: those of `OrtApi` that only they use, `OrtEpApi`, and what is
// implemented of `OrtModelEditorApi` and `OrtCompileApi`.

#include "c_api/api.h"

namespace sardonyx::plugin {

namespace ep_slot {
#define SARDONYX_SLOT(index, name, returns) \
  inline constexpr c_api::Slot name{index, #name, c_api::Returns::returns};
#include "providers/plugin/ep_slots.def"
#undef SARDONYX_SLOT
}  // namespace ep_slot

namespace compile_slot {
#define SARDONYX_SLOT(index, name, returns) \
  inline constexpr c_api::Slot name{index, #name, c_api::Returns::returns};
#include "providers/plugin/compile_slots.def"
#undef SARDONYX_SLOT
}  // namespace compile_slot

/// All that plugins need of the model editor.
inline constexpr c_api::Slot kCreateNodeSlot{6, "CreateNode", c_api::Returns::kStatus};

/// These are never destroyed.
const c_api::Table& ep_api_table();
const c_api::Table& compile_api_table();
const c_api::Table& model_editor_table();

// Each file sets the slots of its group.
void set_graph_slots(c_api::Table& api);
void set_library_slots(c_api::Table& api);
void set_compatibility_slots(c_api::Table& api);
void set_stream_slots(c_api::Table& api);
void set_claim_slots(c_api::Table& ep_api);
void set_device_slots(c_api::Table& ep_api);
void set_memory_slots(c_api::Table& ep_api);
void set_kernel_registry_slots(c_api::Table& ep_api);
void set_compute_context_slots(c_api::Table& ep_api);

}  // namespace sardonyx::plugin
