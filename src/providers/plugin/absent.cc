// Stands in for the rest of this folder when SARDONYX_PLUGINS is off.

#include "base/error.h"
#include "c_api/api.h"
#include "sardonyx/plugins.h"

struct OrtEnv;

namespace sardonyx {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::kNotImplemented,
       "This build of Sardonyx hosts no plugin libraries. Build it with -DSARDONYX_PLUGINS=ON.");
}

}  // namespace

void register_execution_provider_library(const std::string& /*name*/, const std::filesystem::path& /*path*/) {
  refuse();
}

void unregister_execution_provider_library(const std::string& /*name*/) { refuse(); }

void c_api::set_plugin_slots(Table& table) {
  table.set<slot::RegisterExecutionProviderLibrary>([](OrtEnv*, const char*, const char*) { refuse(); });
  table.set<slot::UnregisterExecutionProviderLibrary>([](OrtEnv*, const char*) { refuse(); });
}

}  // namespace sardonyx
