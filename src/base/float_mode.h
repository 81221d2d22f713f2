#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace sardonyx {

/// Sets this thread's floating-point mode for a scope, then restores the mode and flags that it found.
/// Runs always round to nearest with exceptions masked, whatever the host application has chosen.
class FloatModeScope {
 public:
  explicit FloatModeScope(bool flush_denormals) : saved_(read()) {
    write(kStandard | (flush_denormals ? kFlushDenormals : 0));
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() { write(saved_); }

  static bool flushes_denormals() { return (read() & kFlushDenormals) != 0; }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kStandard = 0x1F80;
  static constexpr std::uint64_t kFlushDenormals = 0x8040;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kStandard = 0;
  static constexpr std::uint64_t kFlushDenormals = 1 << 24;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr std::uint64_t kStandard = 0;
  static constexpr std::uint64_t kFlushDenormals = 0;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t) {}
#endif

  std::uint64_t saved_;
};

}  // namespace sardonyx
