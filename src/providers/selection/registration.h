#pragma once

#include <string>
#include <vector>

#include "sardonyx/registration.h"

namespace sardonyx {

/// The registrations in force for a model of this label, oldest first.
std::vector<ScopedProvider> registrations_for(const std::string& label);

}  // namespace sardonyx
