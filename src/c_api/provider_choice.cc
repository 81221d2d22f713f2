// How a program says where a session runs.

#include <array>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/devices.h"
#include "c_api/session_options.h"
#include "c_api/status.h"
#include "providers/devices/factories.h"

enum class OrtExecutionProviderDevicePolicy : int {};

namespace sardonyx::c_api {
namespace {

constexpr Slot kAppendCpu{0, "OrtSessionOptionsAppendExecutionProvider_CPU", Returns::kStatus};
constexpr Slot kAppendCuda{0, "OrtSessionOptionsAppendExecutionProvider_CUDA", Returns::kStatus};
constexpr Slot kAppendDirectml{0, "OrtSessionOptionsAppendExecutionProvider_DML", Returns::kStatus};

using Delegate = OrtStatus* (*)(const OrtEpDevice** devices, size_t count,
                                const OrtKeyValuePairs* model_metadata,
                                const OrtKeyValuePairs* runtime_metadata, const OrtEpDevice** selected,
                                size_t room, size_t* selected_count, void* state);

/// C programs never list the CPU, which ONNX Runtime always puts last. What falls back to it is logged.
void append(OrtSessionOptions& settings, ProviderChoice choice) {
  settings.options.providers.push_back(std::move(choice));
  settings.options.fallback = true;
}

/// Programs learn from this call's failure that a provider is missing, and go on without it.
void append_by_name(OrtSessionOptions& settings, std::string_view name, const char* const* keys,
                    const char* const* values, size_t count) {
  SharedFactory factory = find_provider_factory(name);
  if (!factory) factory = find_provider_factory(format("{}ExecutionProvider", name));
  if (!factory) fail("Sardonyx has no provider '{}'. Those available are: {}.", name, provider_names());
  const Offer offer = offer_of(*factory);
  require(!offer.devices.empty(), "{} is not available: {}.", factory->name(), offer.unavailable_because);
  append(settings, {std::string(factory->name()), entries_of(keys, values, count)});
}

void append_cpu_to(OrtSessionOptions& settings) { append_by_name(settings, "CPU", nullptr, nullptr, 0); }

void append_for_devices(OrtSessionOptions& settings, OrtEnv& /*environment*/,
                        const OrtEpDevice* const* devices, size_t device_count, const char* const* keys,
                        const char* const* values, size_t count) {
  array_without_nulls(devices, device_count, "devices");
  require(device_count > 0, "No device is given. Take one from GetEpDevices.");
  ProviderChoice choice{devices[0]->device.provider, entries_of(keys, values, count)};
  for (const OrtEpDevice* served : std::span(devices, device_count)) {
    require(served->device.provider == choice.name, "The devices must have one provider, but have {} and {}.",
            choice.name, served->device.provider);
    choice.devices.push_back(served->device);
  }
  append(settings, std::move(choice));
}

void set_policy(OrtSessionOptions& settings, OrtExecutionProviderDevicePolicy policy) {
  const int number = static_cast<int>(policy);
  require(number >= 0 && number <= static_cast<int>(DevicePolicy::kMinOverallPower),
          "A device policy is a number from 0 to 6, not {}.", number);
  settings.options.device_policy = static_cast<DevicePolicy>(number);
  settings.options.device_selector = {};
}

std::vector<size_t> ask(Delegate delegate, void* state, std::span<const ProviderDevice> devices,
                        const OrtKeyValuePairs& model_metadata) {
  std::vector<const OrtEpDevice*> offered;
  for (const ProviderDevice& device : devices) offered.push_back(interned(device));
  std::vector<const OrtEpDevice*> scratch = offered;  // The delegate may sort it.
  const OrtKeyValuePairs runtime_metadata;
  std::array<const OrtEpDevice*, kMostSelectedDevices> selected{};
  size_t count = 0;
  throw_if_failed(delegate(scratch.data(), scratch.size(), &model_metadata, &runtime_metadata,
                           selected.data(), selected.size(), &count, state));
  require(count <= selected.size(), "The delegate selected {} devices, but may select {}.", count,
          selected.size());
  std::vector<size_t> positions;
  for (const OrtEpDevice* device : std::span(selected).first(count)) {
    const auto found = std::ranges::find(offered, device);
    require(found != offered.end(), "The delegate selected a device that it was not offered.");
    positions.push_back(found - offered.begin());
  }
  return positions;
}

void set_delegate(OrtSessionOptions& settings, Delegate delegate, void* state) {
  require(delegate != nullptr, "The delegate must not be null.");
  settings.options.device_selector = [=](std::span<const ProviderDevice> devices,
                                         const OrtKeyValuePairs::Entries& metadata) {
    return ask(delegate, state, devices, OrtKeyValuePairs(metadata));
  };
}

}  // namespace

OrtStatus* append_cpu(OrtSessionOptions* options) { return c_function<kAppendCpu, append_cpu_to>()(options); }

OrtStatus* refuse_cuda() { return static_cast<OrtStatus*>(not_implemented<kAppendCuda>()); }
OrtStatus* refuse_directml() { return static_cast<OrtStatus*>(not_implemented<kAppendDirectml>()); }

void set_provider_choice_slots(Table& table) {
  table.set<slot::SessionOptionsAppendExecutionProvider, append_by_name>();
  table.set<slot::SessionOptionsAppendExecutionProvider_V2, append_for_devices>();
  table.set<slot::SessionOptionsSetEpSelectionPolicy, set_policy>();
  table.set<slot::SessionOptionsSetEpSelectionPolicyDelegate, set_delegate>();
}

}  // namespace sardonyx::c_api
