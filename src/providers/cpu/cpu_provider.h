#pragma once

#include "providers/devices/factory.h"

namespace sardonyx {

inline constexpr std::string_view kCpuProviderName = "CPUExecutionProvider";

std::shared_ptr<const ProviderFactory> make_cpu_factory();

}  // namespace sardonyx
