#pragma once

// The provider factories of this process.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "providers/devices/factory.h"

namespace sardonyx {

using SharedFactory = std::shared_ptr<const ProviderFactory>;

/// The CPU's, the other built-in ones, and then those added, in order.
std::vector<SharedFactory> provider_factories();
/// Null if there is none of this name.
SharedFactory find_provider_factory(std::string_view name);

/// Throws if the name is taken.
void add_provider_factory(SharedFactory factory);
/// Sessions that use the factory keep it alive, until after their providers and kernels are gone.
void remove_provider_factory(const ProviderFactory& factory);

/// The factory's offer for this machine, completed. An error becomes its `unavailable_because`.
Offer offer_of(const ProviderFactory& factory);

/// The names of the providers that have a device, the CPU first. This loads their drivers.
std::vector<std::string> provider_names();

}  // namespace sardonyx
