#include "c_api/session.h"

#include <chrono>

#include "base/os/text.h"
#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/device_memory.h"
#include "c_api/metadata.h"
#include "c_api/session_options.h"
#include "c_api/type_info.h"

/// Sessions of one model share their packed weights unasked, so this holds nothing.
struct OrtPrepackedWeightsContainer {};

namespace sardonyx::c_api {
namespace {

using Container = OrtPrepackedWeightsContainer;

uint64_t nanoseconds_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

OrtSession* from_file(const OrtEnv& environment, const std::filesystem::path& path,
                      const OrtSessionOptions* options) {
  return new OrtSession{nanoseconds_now(), Session(path, options_for(environment, options))};
}

OrtSession* from_bytes(const OrtEnv& environment, const void* model, size_t size,
                       const OrtSessionOptions* options) {
  const std::span bytes = array_of(static_cast<const std::byte*>(model), size, "bytes of the model");
  return new OrtSession{nanoseconds_now(), Session::from_bytes(bytes, options_for(environment, options))};
}

void release_session(OrtSession* model) {
  const std::unique_ptr<OrtSession> owned(model);
  // Programs count on the profile being written now, if they have not asked for it.
  if (owned) owned->session.end_profiling();
}

/// The functions for one of a session's lists: its inputs, outputs or overridable initializers.
template <const std::vector<ValueInfo>& (Session::*kList)() const>
struct Listed {
  static size_t count(const OrtSession& model) { return (model.session.*kList)().size(); }

  static const ValueInfo& at(const OrtSession& model, size_t index) {
    require(index < count(model), "The index {} is out of range: there are {}.", index, count(model));
    return (model.session.*kList)()[index];
  }
  static char* name(const OrtSession& model, size_t index, OrtAllocator& allocator) {
    return allocated_copy(at(model, index).name, allocator);
  }
  static OrtTypeInfo* type(const OrtSession& model, size_t index) {
    return new OrtTypeInfo(type_info_of(at(model, index)));
  }
  template <std::vector<MemorySpace> (Session::*kSpaces)() const>
  static void memories(const OrtSession& model, const OrtMemoryInfo** infos, size_t room) {
    with_room_for(count(model), infos, room, "memory infos");
    const std::vector<MemorySpace> spaces = (model.session.*kSpaces)();
    for (size_t i = 0; i < count(model); ++i) infos[i] = &memory_info_of(spaces[i]);
  }
};
using Inputs = Listed<&Session::inputs>;
using Outputs = Listed<&Session::outputs>;
using Initializers = Listed<&Session::overridable_initializers>;

}  // namespace

void set_session_slots(Table& table) {
  table.set<slot::CreateSession, from_file>();
  table.set<slot::CreateSessionFromArray, from_bytes>();
  table.set<slot::ReleaseSession, release_session>();

  table.set<slot::CreatePrepackedWeightsContainer>([] { return new Container; });
  table.set<slot::ReleasePrepackedWeightsContainer, release<Container>>();
  table.set<slot::CreateSessionWithPrepackedWeightsContainer>(
      [](const OrtEnv& environment, const std::filesystem::path& path, const OrtSessionOptions* options,
         Container* /*container*/) { return from_file(environment, path, options); });
  table.set<slot::CreateSessionFromArrayWithPrepackedWeightsContainer>(
      [](const OrtEnv& environment, const void* model, size_t size, const OrtSessionOptions* options,
         Container* /*container*/) { return from_bytes(environment, model, size, options); });

  table.set<slot::SessionGetInputCount, Inputs::count>();
  table.set<slot::SessionGetInputName, Inputs::name>();
  table.set<slot::SessionGetInputTypeInfo, Inputs::type>();
  table.set<slot::SessionGetMemoryInfoForInputs, Inputs::memories<&Session::input_spaces>>();
  table.set<slot::SessionGetOutputCount, Outputs::count>();
  table.set<slot::SessionGetOutputName, Outputs::name>();
  table.set<slot::SessionGetOutputTypeInfo, Outputs::type>();
  table.set<slot::SessionGetMemoryInfoForOutputs, Outputs::memories<&Session::output_spaces>>();
  table.set<slot::SessionGetOverridableInitializerCount, Initializers::count>();
  table.set<slot::SessionGetOverridableInitializerName, Initializers::name>();
  table.set<slot::SessionGetOverridableInitializerTypeInfo, Initializers::type>();

  // These are hints to providers, and none of ours takes one.
  table.set<slot::SetEpDynamicOptions>([](OrtSession& /*model*/, const char* const* /*keys*/,
                                          const char* const* /*values*/, size_t /*count*/) {});
  table.set<slot::SessionGetModelMetadata>(
      [](const OrtSession& model) { return new OrtModelMetadata{model.session.metadata()}; });
  table.set<slot::SessionGetProfilingStartTimeNs>(
      [](const OrtSession& model) { return model.start_nanoseconds; });
  table.set<slot::SessionEndProfiling>([](OrtSession& model, OrtAllocator& allocator) {
    return allocated_copy(to_utf8(model.session.end_profiling()), allocator);
  });
}

}  // namespace sardonyx::c_api
