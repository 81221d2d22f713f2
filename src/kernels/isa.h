#pragma once

#include <string_view>
#include <vector>

namespace sardonyx::kernels {

/// The instruction sets that kernels are compiled for. On 64-bit Arm, NEON is the baseline.
enum class Isa { kBaseline, kAvx2, kAvx512 };

std::string_view name_of(Isa isa);

/// What this machine can run, lowest first.
std::vector<Isa> supported_isas();

/// The best supported one, unless `SARDONYX_ISA` names a lower. Throws if it names none that is supported.
Isa choose_isa();

/// Chosen once for the process, since packed weights depend on it.
inline Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

}  // namespace sardonyx::kernels
