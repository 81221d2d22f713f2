// Stands in for the hosts of provider plugins and custom operators when SARDONYX_PLUGINS is off.

#include "base/error.h"
#include "c_api/api.h"
#include "sardonyx/plugins.h"
#include "session/load/context_model.h"

namespace sardonyx {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::kNotImplemented,
       "This build of Sardonyx hosts no plugin libraries or custom operators. Build it with "
       "-DSARDONYX_PLUGINS=ON.");
}

}  // namespace

void register_execution_provider_library(const std::string& /*name*/, const std::filesystem::path& /*path*/) {
  refuse();
}

void unregister_execution_provider_library(const std::string& /*name*/) { refuse(); }

void register_custom_ops_library(Options& /*options*/, const std::filesystem::path& /*path*/) { refuse(); }

std::unique_ptr<ContextWriter> context_writer_for(const ParsedModel& /*source*/, const Options& /*options*/) {
  return nullptr;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one changes its copy.
void compile_model(const ModelSource& /*source*/, Options /*options*/, const CompileSettings& /*settings*/) {
  refuse();
}

// As any refusal, these ignore their arguments.
void c_api::set_plugin_slots(Table& table) {
  table.set<slot::RegisterExecutionProviderLibrary, refuse>();
  table.set<slot::UnregisterExecutionProviderLibrary, refuse>();
}

void c_api::set_custom_operator_slots(Table& table) {
  table.set<slot::CreateCustomOpDomain, refuse>();
  table.set<slot::RegisterCustomOpsLibrary, refuse>();
  table.set<slot::RegisterCustomOpsLibrary_V2, refuse>();
  table.set<slot::RegisterCustomOpsUsingFunction, refuse>();
}

}  // namespace sardonyx
