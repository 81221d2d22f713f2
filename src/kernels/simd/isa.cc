#include "kernels/simd/isa.h"

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/os/hardware.h"

namespace sardonyx::kernels {
namespace {

struct Isa {
  std::string_view name;
  CpuFeatures feature;
};

/// Lowest first.
constexpr Isa kIsas[] = {
#if defined(__aarch64__)
    {"neon", 0},
#else
    {"baseline", 0},
    {"avx2", kAvx2},
    {"avx512", kAvx512},
#endif
};

std::vector<std::string_view> isas_with(CpuFeatures features) {
  std::vector<std::string_view> names;
  for (const Isa& isa : kIsas) {
    if ((features & isa.feature) == isa.feature) names.push_back(isa.name);
  }
  return names;
}

}  // namespace

CpuFeatures machine_features() {
  CpuFeatures features = 0;
#if defined(__x86_64__)
  // These also check that the operating system saves the wider registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return features;
#ifndef SARDONYX_WITHOUT_AVX2
  features |= kAvx2;
#endif
#ifndef SARDONYX_WITHOUT_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512cd")) {
    features |= kAvx512;
  }
#endif
  if (__builtin_cpu_supports("avx512vnni")) features |= kAvx512Vnni;
  if (__builtin_cpu_supports("avxvnni")) features |= kAvxVnni;
  // VAES came with Zen 3, and unlike the later families' names, older compilers know it.
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("vaes")) features |= kSpareAdders;
#elif defined(__aarch64__)
  if (os::has_arm_dot_product()) features |= kNeonDot;
#endif
  return features;
}

CpuFeatures allowed_features() {
  const char* variable = std::getenv("SARDONYX_ISA");
  std::string_view wanted = variable != nullptr ? variable : "";
  CpuFeatures features = machine_features();
  if (wanted.empty()) return features;
  if (wanted == "baseline") wanted = kIsas[0].name;
  bool is_found = false;
  for (const Isa& isa : kIsas) {
    if (is_found) features &= ~isa.feature;
    is_found = is_found || (isa.name == wanted && (features & isa.feature) == isa.feature);
  }
  if (is_found) return features;
  const std::vector<std::string_view> names = supported_isas();
  fail("SARDONYX_ISA is '{}', but this build and machine run {}. Choose one of those, or unset it.", wanted,
       std::vector<std::string>(names.begin(), names.end()));
}

std::vector<std::string_view> supported_isas() { return isas_with(machine_features()); }

std::string_view active_isa() { return isas_with(active_features()).back(); }

}  // namespace sardonyx::kernels
