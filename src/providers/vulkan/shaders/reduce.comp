#version 450
#extension GL_GOOGLE_include_directive : require
// Reduces each slice, or each of its `parts` pieces, to one element.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"
#include "activations.glsl"
#include "functions.glsl"

layout(push_constant) uniform Parameters {
  uint slices;  // Counts each piece.
  uint extent;
  uint inner;
  uint lanes;
  uint parts;
  int term;       // For kAdd: kIdentity, kAbs or kSquare.
  float divisor;  // For kAdd of floats.
  bool takes_last;
};

#define SUBGROUPS_CONSTANT 0
#include "slices.glsl"

layout(constant_id = 1) const int kFold = kAdd;
layout(constant_id = 2) const int kType = kFloat;

READS(0, uint, source);
WRITES(1, uint, result);

uint start;
uint begin;
uint end;

uvec2 element_at(uint i) { return LOAD(source, kType, start + i * inner); }

uvec2 folded(int fold, int function) {
  uvec2 total = neutral(fold, kType);
  for (uint i = begin + lane; i < end; i += lanes) {
    uvec2 x = element_at(i);
    if (function == kAbs) x = is_real(kType) ? element(abs(real(x))) : magnitude(kType, x);
    if (function == kSquare) x = join(kMul, kType, x, x);
    total = join(fold, kType, total, x);
  }
  return across_lanes(fold, kType, total);
}

uvec2 position_of(uvec2 extreme) {
  uint best = ~0u;
  for (uint i = begin + lane; i < end; i += lanes) {
    const uvec2 x = element_at(i);
    if (is_equal(kType, x, extreme) || is_unordered(kType, x)) best = min(best, takes_last ? ~i - 1u : i);
  }
  best = across_lanes(kMin, kUint32, uvec2(best, 0u)).x;
  return uvec2(takes_last ? ~best - 1u : best, 0u);
}

// Measuring the terms against the largest keeps them from overflowing and from vanishing.
float norm_or_log_sum_exp() {
  const float largest = real(folded(kMax, kFold == kNorm ? kAbs : kIdentity));
  const int exponent = clamp(int(bitfieldExtract(floatBitsToUint(largest), 23, 8)) - 127, -126, 126);
  float sum = 0.0;
  for (uint i = begin + lane; i < end; i += lanes) {
    const float x = real(element_at(i));
    const float scaled = ldexp(x, -exponent);
    sum += kFold == kNorm ? scaled * scaled : exp_of_difference(x, is_finite(largest) ? largest : x);
  }
  sum = sum_of_lanes(sum);
  if (kFold == kNorm) return begin >= end ? 0.0 : is_finite(largest) ? ldexp(sqrt(sum), exponent) : largest;
  return is_finite(largest) ? largest + logarithm(sum) : largest;
}

// A mean can be finite where the sum is not, so that is then formed again from smaller terms.
float divided(float sum) {
  if (divisor == 1.0) return sum;
  const float kScale = 4294967296.0;
  precise float smaller = 0.0;
  for (uint i = begin + lane; !is_finite(sum) && i < end; i += lanes) smaller += real(element_at(i)) / kScale;
  smaller = sum_of_lanes(smaller) / divisor * kScale;
  return is_finite(sum) ? quotient(sum, divisor) : smaller;
}

void main() {
  find_slice();
  const uint piece = (extent + parts - 1) / parts;
  start = slice / inner / parts * extent * inner + slice % inner;
  begin = slice / inner % parts * piece;
  end = min(begin + piece, slice_length());

  uvec2 value;
  const bool finds = kFold == kArgMax || kFold == kArgMin;
  if (finds) {
    value = position_of(folded(kFold == kArgMax ? kMax : kMin, kIdentity));
  } else if (kFold == kNorm || kFold == kLogSumExp) {
    value = element(norm_or_log_sum_exp());
  } else {
    value = folded(kFold, kFold == kAdd ? term : kIdentity);
    if (kFold == kAdd && is_real(kType)) value = element(divided(real(value)));
  }
  if (lane != 0 || slice >= slices) return;
  const int result_type = finds ? kInt64 : kType;
  STORE(result, result_type, slice, value)
}
