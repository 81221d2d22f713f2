#include "c_api/api.h"

#include <string>

#include "base/format.h"
#include "base/log.h"
#include "sardonyx/session.h"

struct OrtApiBase {
  const OrtApi* (*get_api)(uint32_t version);
  const char* (*get_version_string)();
};

namespace sardonyx::c_api {
namespace {

// Room for the slots that releases have added since slots.def was written.
constexpr size_t kNewerSlots = 64;

constexpr const char* kVersionString = "1.32.0";
static_assert(kApiVersion == 32, "kVersionString states the version too");

const Table* make_table() {
  std::vector<Table::Refusal> refusals{
#define SARDONYX_SLOT(index, name, returns) not_implemented<slot::name>,
#include "c_api/slots.def"
#undef SARDONYX_SLOT
  };
  refusals.insert(refusals.end(), kNewerSlots, not_implemented<kNewerSlot>);
  auto* table = new Table(refusals);
  for (const auto set_slots : {
           set_adapter_slots,         set_container_slots,
           set_custom_operator_slots, set_device_slots,
           set_environment_slots,     set_io_binding_slots,
           set_key_value_slots,       set_memory_slots,
           set_metadata_slots,        set_placement_slots,
           set_provider_choice_slots, set_refused_api_slots,
           set_plugin_slots,          set_run_slots,
           set_session_slots,         set_session_options_slots,
           set_status_slots,          set_string_tensor_slots,
           set_type_info_slots,       set_value_slots,
       }) {
    set_slots(*table);
  }
  table->set<slot::GetBuildInfoString>([] {
    static const auto* const text =
        new std::string(format("Sardonyx {}, standing in for ONNX Runtime {}", version(), kVersionString));
    return text->c_str();
  });
  // Null is the answer for a name that is not known, and none is.
  table->set<slot::GetExperimentalFunction>([](const char* /*name*/) -> void (*)() { return nullptr; });
  return table;
}

const OrtApi* get_api(uint32_t wanted) {
  try {
    if (wanted >= 1 && wanted <= kApiVersion) return api();
    Log().warning("The program asks for version {} of ONNX Runtime's API, but Sardonyx {} has 1 to {}.",
                  wanted, version(), kApiVersion);
  } catch (...) {
    detail::log_exception({0, "GetApi", Returns::kValue});
  }
  return nullptr;
}

}  // namespace

const Table& api_table() {
  static const Table* const table = make_table();
  return *table;
}

const OrtApi* api() { return reinterpret_cast<const OrtApi*>(api_table().functions()); }

const OrtApiBase* api_base() {
  static constexpr OrtApiBase kBase{get_api, [] { return kVersionString; }};
  return &kBase;
}

}  // namespace sardonyx::c_api
