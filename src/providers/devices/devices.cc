#include "providers/devices/devices.h"

#include <algorithm>
#include <array>

#include "providers/cpu/cpu_provider.h"
#include "providers/devices/hardware.h"

namespace sardonyx {
namespace {

struct PolicyFacts {
  std::string_view name;
  DeviceType wanted;
  /// It asks for that type of device, and not for a quality that the CPU may have best.
  bool names_a_type;
};

constexpr std::array<PolicyFacts, 7> kPolicies{{{"DEFAULT", DeviceType::kCpu, false},
                                                {"PREFER_CPU", DeviceType::kCpu, true},
                                                {"PREFER_NPU", DeviceType::kNpu, true},
                                                {"PREFER_GPU", DeviceType::kGpu, true},
                                                {"MAX_PERFORMANCE", DeviceType::kGpu, false},
                                                {"MAX_EFFICIENCY", DeviceType::kNpu, false},
                                                {"MIN_OVERALL_POWER", DeviceType::kNpu, false}}};

int rank_of(const ProviderDevice& device) {
  if (device.provider == kCpuProviderName) return 5;
  if (device.is_software) return 4;
  if (device.hardware.type == DeviceType::kGpu) return is_discrete(device.hardware) ? 1 : 2;
  return device.hardware.type == DeviceType::kNpu ? 0 : 3;
}

std::vector<ProviderDevice> devices_of(std::span<const SharedFactory> factories) {
  std::vector<ProviderDevice> devices;
  for (const SharedFactory& factory : factories)
    std::ranges::move(offer_of(*factory).devices, std::back_inserter(devices));
  return devices;
}

std::vector<SharedFactory> factories_for(DeviceType type) {
  std::vector<SharedFactory> factories = provider_factories();
  std::erase_if(factories, [&](const SharedFactory& factory) { return !factory->may_serve(type); });
  return factories;
}

std::string refusal_in(const Offer& offer, const HardwareDevice& hardware) {
  for (const UnservedDevice& refused : offer.refused) {
    if (is_same_hardware(refused.hardware, hardware)) return refused.reason;
  }
  return offer.devices.empty() ? offer.unavailable_because : "it does not list this device";
}

}  // namespace

std::vector<ProviderDevice> provider_devices() { return devices_of(provider_factories()); }

MemorySpace memory_of(const ProviderDevice& device) {
  if (!kHasDevices || !device.memory) return {};
  const SharedFactory factory = find_provider_factory(device.provider);
  const std::shared_ptr<DeviceMemory> memory = factory ? factory->memory(device) : nullptr;
  require(memory != nullptr, "{} is not registered, or allocates only within a session.", device.provider);
  return memory->space();
}

std::vector<UnservedDevice> unserved_devices() {
  return unserved_among(machine_hardware(), provider_factories());
}

std::vector<UnservedDevice> unserved_among(std::span<const HardwareDevice> hardware,
                                           std::span<const SharedFactory> factories) {
  std::vector<Offer> offers;
  std::vector<HardwareDevice> known(hardware.begin(), hardware.end());
  for (const SharedFactory& factory : factories) {
    for (const UnservedDevice& refused : offers.emplace_back(offer_of(*factory)).refused) {
      const auto is_it = [&](const HardwareDevice& each) { return is_same_hardware(each, refused.hardware); };
      if (std::ranges::none_of(known, is_it)) known.push_back(refused.hardware);
    }
  }
  std::vector<UnservedDevice> unserved;
  for (const HardwareDevice& device : known) {
    const auto is_it = [&](const ProviderDevice& each) { return is_same_hardware(each.hardware, device); };
    const auto serves_it = [&](const Offer& offer) { return std::ranges::any_of(offer.devices, is_it); };
    if (std::ranges::any_of(offers, serves_it)) continue;
    std::string reason;
    for (size_t i = 0; i < offers.size(); ++i) {
      if (!factories[i]->may_serve(device.type) || factories[i]->name() == kCpuProviderName) continue;
      reason +=
          format("{}{}: {}", reason.empty() ? "" : "; ", factories[i]->name(), refusal_in(offers[i], device));
    }
    if (reason.empty())
      reason = format("no provider here serves {}s; register its maker's plugin library", device.type);
    unserved.push_back({device, std::move(reason)});
  }
  return unserved;
}

std::vector<ProviderDevice> in_order_of_preference(std::vector<ProviderDevice> devices) {
  std::multimap<int, ProviderDevice> ranked;  // Equals keep their order.
  for (const ProviderDevice& device : devices) ranked.emplace(rank_of(device), device);
  devices.clear();
  for (auto& [rank, device] : ranked) devices.push_back(std::move(device));
  return devices;
}

PolicyChoice choose_by_policy(DevicePolicy policy) {
  require(static_cast<size_t>(policy) < kPolicies.size(), "There is no device policy numbered {}.",
          static_cast<int>(policy));
  const auto [name, wanted, names_a_type] = kPolicies[static_cast<size_t>(policy)];
  if (policy == DevicePolicy::kDefault) return {{}, "it is the default"};
  if (wanted == DeviceType::kCpu) return {{}, format("the policy {} takes the CPU", name)};

  const std::vector<SharedFactory> factories = factories_for(wanted);
  std::string passed_over;
  for (const ProviderDevice& device : in_order_of_preference(devices_of(factories))) {
    if (device.is_software) {
      passed_over += format("; {} is software", device);
    } else if (device.hardware.type == wanted) {
      return {device, format("the policy {} takes the first {}", name, device.hardware)};
    }
  }
  for (const auto& [hardware, reason] : unserved_among(machine_hardware(), factories)) {
    if (hardware.type == wanted) passed_over += format("; {} is not served ({})", hardware, reason);
  }
  return {{}, format("the policy {} finds no {} to use{}", name, wanted, passed_over), names_a_type};
}

std::string to_text(const ProviderDevice& device) {
  return format("{} on {}", device.provider, device.hardware);
}

}  // namespace sardonyx
