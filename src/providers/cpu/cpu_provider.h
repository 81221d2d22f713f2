#pragma once

#include "providers/provider.h"
#include "sardonyx/options.h"

namespace sardonyx {

inline constexpr std::string_view kCpuProviderName = "CPUExecutionProvider";

/// ONNX Runtime's options for it tune an arena that Sardonyx does not have, so they are accepted and ignored.
std::unique_ptr<Provider> make_cpu_provider(const ProviderChoice& choice);

}  // namespace sardonyx
