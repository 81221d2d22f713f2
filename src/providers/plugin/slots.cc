#include "providers/plugin/slots.h"

struct OrtCompileApi;
struct OrtEpApi;
struct OrtModelEditorApi;

namespace sardonyx {
namespace {

using c_api::not_implemented;
using c_api::Table;

// Room for the slots that releases have added since ep_slots.def was written.
constexpr size_t kNewerSlots = 32;

const Table* make_ep_api_table() {
  std::vector<Table::Refusal> refusals{
#define SARDONYX_SLOT(index, name, returns) not_implemented<plugin::ep_slot::name>,
#include "providers/plugin/ep_slots.def"
#undef SARDONYX_SLOT
  };
  refusals.insert(refusals.end(), kNewerSlots, not_implemented<c_api::kNewerSlot>);
  auto* table = new Table(refusals);
  plugin::set_claim_slots(*table);
  plugin::set_compute_context_slots(*table);
  plugin::set_device_slots(*table);
  plugin::set_kernel_registry_slots(*table);
  plugin::set_memory_slots(*table);
  return table;
}

}  // namespace

const Table& plugin::ep_api_table() {
  static const Table* const table = make_ep_api_table();
  return *table;
}

void c_api::set_plugin_slots(Table& table) {
  plugin::set_graph_slots(table);
  plugin::set_library_slots(table);
  plugin::set_compatibility_slots(table);
  plugin::set_stream_slots(table);
  table.set<slot::GetCompileApi>(
      [] { return reinterpret_cast<const OrtCompileApi*>(plugin::compile_api_table().functions()); });
  table.set<slot::GetModelEditorApi>(
      [] { return reinterpret_cast<const OrtModelEditorApi*>(plugin::model_editor_table().functions()); });
  table.set<slot::GetEpApi>(
      [] { return reinterpret_cast<const OrtEpApi*>(plugin::ep_api_table().functions()); });
}

}  // namespace sardonyx
