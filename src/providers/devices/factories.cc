#include "providers/devices/factories.h"

#include <algorithm>

#include "base/process_wide.h"
#include "providers/cpu/cpu_provider.h"
#include "providers/devices/hardware.h"
#include "providers/vulkan/vulkan_provider.h"

namespace sardonyx {
namespace {

using AddedFactories = ProcessWide<std::vector<SharedFactory>>;

const std::vector<SharedFactory>& built_in_factories() {
  static const auto* const factories = new std::vector<SharedFactory>{
      make_cpu_factory(),
#ifdef SARDONYX_VULKAN
      make_vulkan_factory(),
#endif
  };
  return *factories;
}

SharedFactory find_among(const std::vector<SharedFactory>& factories, std::string_view name) {
  const auto found = std::ranges::find(factories, name, &ProviderFactory::name);
  return found != factories.end() ? *found : nullptr;
}

}  // namespace

std::vector<SharedFactory> provider_factories() {
  std::vector<SharedFactory> factories = built_in_factories();
  std::ranges::copy(*AddedFactories(), std::back_inserter(factories));
  return factories;
}

SharedFactory find_provider_factory(std::string_view name) { return find_among(provider_factories(), name); }

void add_provider_factory(SharedFactory factory) {
  const bool is_built_in = find_among(built_in_factories(), factory->name()) != nullptr;
  const AddedFactories added;
  require(!is_built_in && !find_among(*added, factory->name()),
          "There is a provider named '{}' already. Register this one under another name.", factory->name());
  added->push_back(std::move(factory));
}

void remove_provider_factory(const ProviderFactory& factory) {
  const std::vector<SharedFactory> kept = provider_factories();  // So that it ends outside the lock.
  std::erase_if(*AddedFactories(), [&](const SharedFactory& each) { return each.get() == &factory; });
}

Offer offer_of(const ProviderFactory& factory) {
  Offer offer;
  try {
    offer = factory.offer(machine_hardware());
  } catch (const Error& error) {
    offer.unavailable_because = error.what();
  }
  for (size_t i = 0; i < offer.devices.size(); ++i) {
    offer.devices[i].provider = factory.name();
    offer.devices[i].index = i;
  }
  if (offer.devices.empty() && offer.unavailable_because.empty()) {
    offer.unavailable_because = offer.refused.empty()
                                    ? "it finds no device that it serves"
                                    : format("{}: {}", offer.refused[0].hardware, offer.refused[0].reason);
  }
  return offer;
}

std::vector<std::string> provider_names() {
  std::vector<std::string> names;
  for (const SharedFactory& factory : provider_factories()) {
    if (!offer_of(*factory).devices.empty()) names.emplace_back(factory->name());
  }
  return names;
}

}  // namespace sardonyx
