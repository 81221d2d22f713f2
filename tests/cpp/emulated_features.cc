#include "emulated_features.h"

#if defined(__linux__) && defined(__x86_64__)

#include <ucontext.h>

#include <array>
#include <bit>
#include <csignal>
#include <cstring>

namespace sardonyx::kernels {
namespace {

using Register = std::array<uint8_t, 32>;

/// The vector registers of an interrupted thread, in the format of XSAVE.
class SavedRegisters {
 public:
  explicit SavedRegisters(void* area) : area_(static_cast<uint8_t*>(area)) {
    // Halves that are all zeros may be marked as absent, and not written.
    for (const Half& half : kHalves) {
      if ((area_[kPresent] & half.bit) == 0) std::memset(area_ + half.offset, 0, kCount * kHalfBytes);
      area_[kPresent] |= half.bit;
    }
  }

  Register read(size_t number) const {
    Register value{};
    for (size_t i = 0; i < 2; ++i) std::memcpy(&value[i * kHalfBytes], place(number, i), kHalfBytes);
    return value;
  }

  void write(size_t number, const Register& value) const {
    for (size_t i = 0; i < 2; ++i) std::memcpy(place(number, i), &value[i * kHalfBytes], kHalfBytes);
  }

 private:
  struct Half {
    size_t offset;
    uint8_t bit;
  };
  static constexpr Half kHalves[] = {{160, 2}, {576, 4}};
  static constexpr size_t kPresent = 512;
  static constexpr size_t kCount = 16;
  static constexpr size_t kHalfBytes = 16;

  uint8_t* place(size_t number, size_t half) const {
    return area_ + kHalves[half].offset + number * kHalfBytes;
  }

  uint8_t* area_;
};

/// Carries out `vpdpbusd` on three registers of 256 bits. Any other illegal instruction ends the process.
void carry_out(int /*signal*/, siginfo_t* info, void* context) {
  constexpr int kLength = 5;
  const auto* code = static_cast<const uint8_t*>(info->si_addr);
  // VEX.256.66.0F38.W0 50 /r
  if (code[0] != 0xC4 || (code[1] & 0x1F) != 2 || (code[2] & 0x87) != 5 || code[3] != 0x50 ||
      code[4] >> 6 != 3) {
    static_cast<void>(std::signal(SIGILL, SIG_DFL));
    return;
  }
  mcontext_t& state = static_cast<ucontext_t*>(context)->uc_mcontext;
  const SavedRegisters registers(state.fpregs);
  // The prefix holds its bits of the registers' numbers inverted.
  const size_t target = (~code[1] >> 4 & 8) | (code[4] >> 3 & 7);
  const Register unsigned_bytes = registers.read(~code[2] >> 3 & 15);
  const Register signed_bytes = registers.read((~code[1] >> 2 & 8) | (code[4] & 7));
  auto sums = std::bit_cast<std::array<uint32_t, 8>>(registers.read(target));
  for (size_t i = 0; i < unsigned_bytes.size(); ++i)
    sums[i / 4] += unsigned_bytes[i] * static_cast<int8_t>(signed_bytes[i]);
  registers.write(target, std::bit_cast<Register>(sums));
  state.gregs[REG_RIP] += kLength;
}

}  // namespace

CpuFeatures emulate_missing_features() {
  if ((machine_features() & (kAvx2 | kAvxVnni)) != kAvx2) return 0;
  struct sigaction action = {};
  action.sa_sigaction = carry_out;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGILL, &action, nullptr) == 0 ? kAvxVnni : 0;
}

}  // namespace sardonyx::kernels

#elif defined(__wasm_relaxed_simd__)

#include "kernels/simd/wasm_features.h"

sardonyx::kernels::CpuFeatures sardonyx::kernels::emulate_missing_features() {
  return kWasmQuickDot & ~machine_features();
}

#else

sardonyx::kernels::CpuFeatures sardonyx::kernels::emulate_missing_features() { return 0; }

#endif
