// Sardonyx runs no kernel of a registry. But some plugins that compile all their nodes fill one all the same,
// and refuse to start if they cannot. So a registry can be filled, and keeps nothing.

#include "c_api/memory.h"
#include "c_api/type_info.h"
#include "providers/plugin/abi.h"
#include "providers/plugin/slots.h"

struct OrtDataType {};
struct OrtKernelDef {};
struct OrtKernelDefBuilder {};
struct OrtKernelRegistry {};
struct OrtKernelImpl;
struct OrtKernelInfo;

namespace sardonyx::plugin {
namespace {

using CreateKernel = OrtStatus* (*)(void* state, const OrtKernelInfo* info, OrtKernelImpl** kernel);

template <class... Args>
void ignore(OrtKernelDefBuilder& /*builder*/, Args... /*arguments*/) {}

}  // namespace

void set_kernel_registry_slots(c_api::Table& table) {
  using c_api::release;
  table.set<ep_slot::CreateKernelRegistry>([] { return new OrtKernelRegistry; });
  table.set<ep_slot::ReleaseKernelRegistry, release<OrtKernelRegistry>>();
  table.set<ep_slot::KernelRegistry_AddKernel>(
      [](OrtKernelRegistry&, const OrtKernelDef&, CreateKernel, void*) {});
  table.set<ep_slot::CreateKernelDefBuilder>([] { return new OrtKernelDefBuilder; });
  table.set<ep_slot::ReleaseKernelDefBuilder, release<OrtKernelDefBuilder>>();
  table.set<ep_slot::KernelDefBuilder_SetOperatorType, ignore<const char*>>();
  table.set<ep_slot::KernelDefBuilder_SetDomain, ignore<const char*>>();
  table.set<ep_slot::KernelDefBuilder_SetSinceVersion, ignore<int, int>>();
  table.set<ep_slot::KernelDefBuilder_SetExecutionProvider, ignore<const char*>>();
  table.set<ep_slot::KernelDefBuilder_SetInputMemType, ignore<size_t, OrtMemType>>();
  table.set<ep_slot::KernelDefBuilder_SetOutputMemType, ignore<size_t, OrtMemType>>();
  table.set<ep_slot::KernelDefBuilder_AddTypeConstraint,
            ignore<const char*, const OrtDataType* const*, size_t>>();
  table.set<ep_slot::KernelDefBuilder_AddInputOutputAliases, ignore<const int*, const int*, size_t>>();
  table.set<ep_slot::KernelDefBuilder_AddInputOutputMutableAliases, ignore<const int*, const int*, size_t>>();
  table.set<ep_slot::KernelDefBuilder_Build>([](OrtKernelDefBuilder&) { return new OrtKernelDef; });
  table.set<ep_slot::ReleaseKernelDef, release<OrtKernelDef>>();
  table.set<ep_slot::GetTensorDataType>([](ONNXTensorElementDataType /*element*/) {
    static constexpr OrtDataType kAny;
    return &kAny;
  });
}

}  // namespace sardonyx::plugin
