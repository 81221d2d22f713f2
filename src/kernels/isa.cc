#include "kernels/isa.h"

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace sardonyx::kernels {

std::string_view name_of(Isa isa) {
#if defined(__aarch64__)
  constexpr std::string_view kBaselineName = "neon";
#else
  constexpr std::string_view kBaselineName = "baseline";
#endif
  return isa == Isa::kAvx512 ? "avx512" : isa == Isa::kAvx2 ? "avx2" : kBaselineName;
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::kBaseline};
#if defined(__x86_64__)
  // These also check that the operating system saves the wider registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return isas;
#ifndef SARDONYX_WITHOUT_AVX2
  isas.push_back(Isa::kAvx2);
#endif
#ifndef SARDONYX_WITHOUT_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512cd")) {
    isas.push_back(Isa::kAvx512);
  }
#endif
#endif
  return isas;
}

Isa choose_isa() {
  const std::vector<Isa> isas = supported_isas();
  const char* variable = std::getenv("SARDONYX_ISA");
  const std::string_view wanted = variable != nullptr ? variable : "";
  if (wanted.empty()) return isas.back();
  if (wanted == "baseline") return Isa::kBaseline;
  std::vector<std::string> names;
  for (const Isa isa : isas) {
    if (wanted == name_of(isa)) return isa;
    names.emplace_back(name_of(isa));
  }
  fail("SARDONYX_ISA is '{}', but this build and machine run {}. Choose one of those, or unset it.", wanted,
       names);
}

}  // namespace sardonyx::kernels
