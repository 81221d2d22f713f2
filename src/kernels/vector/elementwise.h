#pragma once

#include <array>
#include <cstdint>

namespace sardonyx::kernels {

struct Operand {
  const void* data = nullptr;
  /// Whether one element stands for the whole stretch.
  bool is_scalar = false;
};

/// The numeric attributes of a function, such as a slope.
struct Coefficients {
  float alpha = 0;
  float beta = 0;
};

/// The arguments of an elementwise loop: `count` consecutive elements. `out` may be one of the inputs.
struct Stretch {
  std::array<Operand, 3> in = {};
  void* out = nullptr;
  std::int64_t count = 0;
  Coefficients coefficients = {};
};

using ElementLoop = void (*)(const Stretch&);

enum class FloatFunction {
  // Of one operand, which is not a scalar. The activations are those of kernels/vector/activation.h.
  kAbs,
  kAcos,
  kAsin,
  kAtan,
  kCeil,
  kCelu,
  kClip,
  kCos,
  kElu,  ///< `beta * x` above 0, and `beta * alpha * (exp(x) - 1)` below.
  kErf,
  kExp,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSigmoid,
  kHardSwish,
  kLeakyRelu,
  kLog,
  kMish,
  kNeg,
  kReciprocal,
  kRound,
  kSigmoid,
  kSin,
  kSoftplus,
  kSoftsign,
  kSqrt,
  kSwish,
  kTanh,
  // Of two, which may be scalars.
  kAdd,
  kDiv,
  kMax,
  kMin,
  kMul,
  kPow,
  kPRelu,
  kSub,
  // Of three.
  kMulThenAdd,  ///< Rounds twice, as the two operators do.
};

/// A template, so that the linker can drop the loops that a reduced build never names.
template <FloatFunction kFunction>
ElementLoop float_loop();

/// `in[0] ? in[1] : in[2]`, for bools and two operands of any type of 4 bytes. None is a scalar.
void select_words(const Stretch& stretch);

}  // namespace sardonyx::kernels
