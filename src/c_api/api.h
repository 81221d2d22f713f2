#pragma once

// ONNX Runtime's `OrtApi`. The types in this folder have ONNX Runtime's names, in the global namespace, so
// that a test can compare each slot's signature with the official header's. This header defines none of them.

#include <cstdint>

#include "c_api/exports.h"
#include "c_api/table.h"

struct OrtApi;

namespace sardonyx::c_api {

/// The newest version that `GetApi` serves: the minor number of the ONNX Runtime release that we stand in
/// for.
inline constexpr std::uint32_t kApiVersion = 32;

namespace slot {
#define SARDONYX_SLOT(index, name, returns) inline constexpr Slot name{index, #name, Returns::returns};
#include "c_api/slots.def"
#undef SARDONYX_SLOT
}  // namespace slot

/// Stands for any that ONNX Runtime has added to a table since.
inline constexpr Slot kNewerSlot{0, "a function of an ONNX Runtime newer than 1.31", Returns::kStatus};

/// These are never destroyed, since programs release their objects after `main` has ended.
const Table& api_table();
const OrtApi* api();

// Each file sets the slots of its group.
void set_adapter_slots(Table& table);
void set_container_slots(Table& table);
void set_custom_operator_slots(Table& table);
void set_device_slots(Table& table);
void set_environment_slots(Table& table);
void set_io_binding_slots(Table& table);
void set_key_value_slots(Table& table);
void set_memory_slots(Table& table);
void set_metadata_slots(Table& table);
void set_placement_slots(Table& table);
void set_provider_choice_slots(Table& table);
void set_plugin_slots(Table& table);
void set_refused_api_slots(Table& table);
void set_run_slots(Table& table);
void set_session_slots(Table& table);
void set_session_options_slots(Table& table);
void set_status_slots(Table& table);
void set_string_tensor_slots(Table& table);
void set_type_info_slots(Table& table);
void set_value_slots(Table& table);

}  // namespace sardonyx::c_api
