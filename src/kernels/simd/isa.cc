#include "kernels/simd/isa.h"

#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__wasm_relaxed_simd__)
#include <wasm_simd128.h>

#include "kernels/simd/wasm_features.h"
#endif

#include "base/error.h"
#include "base/os/hardware.h"
#include "base/os/process.h"

namespace sardonyx::kernels {
namespace {

struct Isa {
  std::string_view name;
  CpuFeatures features;

  bool runs_with(CpuFeatures present) const { return (present & features) == features; }
};

/// Lowest first.
constexpr Isa kIsas[] = {
#if defined(__x86_64__)
    {"baseline", 0},
    {"avx2", kAvx2},
    {"avx2_vnni", kAvx2 | kAvxVnni},
    {"avx512", kAvx512},
    {"avx512_vnni", kAvx512 | kAvx512Vnni},
#elif defined(__aarch64__)
    {"neon", 0},
    {"neon_dot", kNeonDot},
    {"neon_i8mm", kNeonDot | kNeonI8mm},
#elif defined(__wasm_relaxed_simd__)
    {"relaxed_simd", 0},
#elif defined(__wasm__)
    {"simd128", 0},
#else
    {"baseline", 0},
#endif
};

std::vector<std::string_view> isas_with(CpuFeatures features) {
  std::vector<std::string_view> names;
  for (const Isa& isa : kIsas) {
    if (isa.runs_with(features)) names.push_back(isa.name);
  }
  return names;
}

#if defined(__x86_64__)

// `__builtin_cpu_supports` would need a part of the compiler's runtime that not every toolchain has.

struct Leaf {
  /// All zeros if the processor lacks it.
  explicit Leaf(unsigned number, unsigned part = 0) {
    __get_cpuid_count(number, part, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

bool has_all(unsigned word, unsigned bits) { return (word & bits) == bits; }

CpuFeatures processor_features() {
  // The registers that the operating system saves, as bits of XCR0.
  constexpr unsigned kAvxState = 0x06;
  [[maybe_unused]] constexpr unsigned kAvx512State = 0xE0;
  const Leaf basic(1);
  const Leaf extended(7);
  if (!has_all(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
      !has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2))
    return 0;
  unsigned saved = 0;
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  if (!has_all(saved, kAvxState)) return 0;

  CpuFeatures features = 0;
#ifndef SARDONYX_WITHOUT_AVX2
  features |= kAvx2;
  if (extended.eax >= 1 && has_all(Leaf(7, 1).eax, bit_AVXVNNI)) features |= kAvxVnni;
#endif
#ifndef SARDONYX_WITHOUT_AVX512
  if (has_all(saved, kAvx512State) &&
      has_all(extended.ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ | bit_AVX512CD))
    features |= has_all(extended.ecx, bit_AVX512VNNI) ? kAvx512 | kAvx512Vnni : kAvx512;
#endif
  // VAES came with Zen 3.
  if (Leaf(0).ebx == signature_AMD_ebx && has_all(extended.ecx, bit_VAES)) features |= kSpareAdders;
  return features;
}

#elif defined(__aarch64__)

CpuFeatures processor_features() {
  const os::ArmFeatures arm = os::arm_features();
  return (arm.dot_product ? kNeonDot : 0) | (arm.i8mm ? kNeonI8mm : 0);
}

#elif defined(__wasm_relaxed_simd__)

/// Read from memory, so that no compiler works out the products by rules of its own.
v128_t every_byte(std::uint8_t value) {
  const volatile std::uint8_t byte = value;
  return wasm_u8x16_splat(byte);
}

CpuFeatures processor_features() {
  const auto dot = [](std::uint8_t first) {
    return wasm_i32x4_extract_lane(
        wasm_i32x4_relaxed_dot_i8x16_i7x16_add(every_byte(first), every_byte(255), every_byte(0)), 0);
  };
  const v128_t pairs = wasm_i16x8_relaxed_dot_i8x16_i7x16(every_byte(64), every_byte(255));
  CpuFeatures features = wasm_i16x8_extract_lane(pairs, 0) == 2 * 64 * 255 ? kWasmUnsignedPairs : 0;
  if (dot(64) == 4 * 64 * -1) features |= kWasmSignedDot | kWasmQuickDot;
  if (dot(64) == 4 * 64 * 255) features |= kWasmUnsignedDot;
  // Without VNNI, this saturates.
  if (dot(127) == 4 * 127 * 255) features |= kWasmQuickDot;
  return features;
}

#else

CpuFeatures processor_features() { return 0; }

#endif

}  // namespace

CpuFeatures machine_features() {
  static const CpuFeatures features = processor_features();  // A virtual machine takes long to answer.
  return features;
}

CpuFeatures allowed_features() {
  const std::string variable = os::environment("SARDONYX_ISA");
  std::string_view wanted = variable;
  const CpuFeatures features = machine_features();
  if (wanted.empty()) return features;
  if (wanted == "baseline") wanted = kIsas[0].name;
  for (const Isa& isa : kIsas) {
    if (isa.name != wanted || !isa.runs_with(features)) continue;
    // With AVX-512, plain loops still take AVX2.
    return features & (isa.features | kSpareAdders | ((isa.features & kAvx512) != 0 ? kAvx2 : 0));
  }
  const std::vector<std::string_view> names = supported_isas();
  fail("SARDONYX_ISA is '{}', but this build and machine run {}. Choose one of those, or unset it.", wanted,
       std::vector<std::string>(names.begin(), names.end()));
}

std::vector<std::string_view> supported_isas() { return isas_with(machine_features()); }

std::string_view active_isa() { return isas_with(active_features()).back(); }

}  // namespace sardonyx::kernels
