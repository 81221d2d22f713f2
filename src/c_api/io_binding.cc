#include <optional>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/device_memory.h"
#include "c_api/session.h"
#include "c_api/value.h"

/// Bound values share their memory with the caller's, so a run sees what was written after binding.
struct OrtIoBinding {
  struct Bound {
    std::string name;
    /// For an output that each run allocates anew it holds nothing, and names the memory.
    OrtValue given;
    /// Of an output's last run.
    std::optional<OrtValue> result = {};
  };

  std::vector<Bound> inputs;
  /// C passes the binding of a run as a constant.
  mutable std::vector<Bound> outputs;
};

namespace sardonyx::c_api {
namespace {

using Bound = OrtIoBinding::Bound;

void bind_to(std::vector<Bound>& list, std::string_view name, OrtValue value) {
  const auto found = std::ranges::find(list, name, &Bound::name);
  (found != list.end() ? *found : list.emplace_back(Bound{{}, OrtValue()})) = {std::string(name),
                                                                               std::move(value)};
}

void run_with_binding(OrtSession& model, const OrtRunOptions* options, const OrtIoBinding& binding) {
  std::vector<NamedValue> inputs;
  inputs.reserve(binding.inputs.size());
  for (const Bound& input : binding.inputs) inputs.push_back({input.name, input.given.unpacked()});
  std::vector<std::string> names;
  std::vector<OrtValue*> outputs;
  for (Bound& output : binding.outputs) {
    names.push_back(output.name);
    // A value that holds nothing takes the result whole; the last one's memory is free for this run.
    outputs.push_back(&output.result.emplace(output.given));
  }
  try {
    run(model.session, options, inputs, names, outputs.data());
  } catch (...) {
    for (Bound& output : binding.outputs) output.result.reset();
    throw;
  }
}

/// The names lie end to end, without terminators.
void list_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths,
                size_t& count) {
  std::string joined;
  Allocated<size_t> sizes = allocate<size_t>(allocator, binding.outputs.size());
  for (size_t i = 0; i < binding.outputs.size(); ++i) {
    joined += binding.outputs[i].name;
    sizes[i] = binding.outputs[i].name.size();
  }
  text = binding.outputs.empty() ? nullptr : allocated_copy(joined, allocator);
  lengths = sizes.release();
  count = binding.outputs.size();
}

void list_values(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  copies.reserve(binding.outputs.size());
  for (const Bound& output : binding.outputs) {
    copies.push_back(std::make_unique<OrtValue>(output.result.value_or(output.given)));
  }
  values = allocate<OrtValue*>(allocator, copies.size()).release();
  count = copies.size();
  for (size_t i = 0; i < count; ++i) values[i] = copies[i].release();
}

}  // namespace

void set_io_binding_slots(Table& table) {
  table.set<slot::CreateIoBinding>([](OrtSession& /*session*/) { return new OrtIoBinding; });
  table.set<slot::ReleaseIoBinding, release<OrtIoBinding>>();
  table.set<slot::BindInput>([](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    bind_to(binding.inputs, name, value);
  });
  table.set<slot::BindOutput>([](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    bind_to(binding.outputs, name, value);
  });
  table.set<slot::BindOutputToDevice>(
      [](OrtIoBinding& binding, std::string_view name, const OrtMemoryInfo& memory) {
        space_of(memory);  // Refuses one that no provider has.
        bind_to(binding.outputs, name, OrtValue::from_packed({}, memory));
      });
  table.set<slot::ClearBoundInputs>([](OrtIoBinding& binding) { binding.inputs.clear(); });
  table.set<slot::ClearBoundOutputs>([](OrtIoBinding& binding) { binding.outputs.clear(); });
  table.set<slot::RunWithBinding, run_with_binding>();
  table.set<slot::GetBoundOutputNames, list_names>();
  table.set<slot::GetBoundOutputValues, list_values>();
  // A run has finished with its values when it returns.
  table.set<slot::SynchronizeBoundInputs>([](OrtIoBinding& /*binding*/) {});
  table.set<slot::SynchronizeBoundOutputs>([](OrtIoBinding& /*binding*/) {});
}

}  // namespace sardonyx::c_api
