#version 450
#extension GL_GOOGLE_include_directive : require
// A function of up to three broadcast operands of any types. With kCopy, any strided copy.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"
#include "activations.glsl"
#include "functions.glsl"
#include "box.glsl"

layout(constant_id = 0) const int kFunction = kCopy;
layout(constant_id = 1) const int kType = kFloat;       // Of the operands, apart from kWhere's condition.
layout(constant_id = 2) const int kResultType = kFloat;

READS(0, uint, first);
READS(1, uint, second);
READS(2, uint, third);
WRITES(3, uint, result);
#define FAULT_BINDING 4
#include "fault.glsl"

float of_reals(float a, float b, float c) {
  switch (kFunction) {
    case kSub: return a - b;
    case kDiv: return quotient(a, b);
    case kPow: return power(a, b);
    case kPRelu: return a > 0.0 ? a : a * b;
    case kDivideByRoot: return a / root(b + alpha);
    case kMulAdd: return a * b + c;
  }
  return real_function(kFunction, a, alpha, beta);
}

uvec2 divided(uvec2 a, uvec2 b) {
  if (b == uvec2(0u)) {
    raise_fault(a, 0u);
    return b;
  }
  const bool signs_differ = is_negative(kType, a) != is_negative(kType, b);
  const uvec2 size = divide64(magnitude(kType, a), magnitude(kType, b));
  const uvec2 whole = signs_differ ? negate64(size) : size;
  if (kFunction == kDiv) return whole;
  const uvec2 rest = add64(a, negate64(multiply64(whole, b)));
  return kFunction == kModulo && signs_differ && rest != uvec2(0u) ? add64(rest, b) : rest;
}

uvec2 of_integers(uvec2 a, uvec2 b) {
  const bool negative = is_negative(kType, a);
  const bool shifts_all_out = !below64(b, uvec2(bits_of(kType), 0u));
  const uvec2 sign_bits = uvec2(negative ? ~0u : 0u);
  switch (kFunction) {
    case kAbs: return magnitude(kType, a);
    case kNeg: return negate64(a);
    case kSign: return negative ? sign_bits : element(a != uvec2(0u));
    case kRelu: return negative ? uvec2(0u) : a;
    case kNot: return element(a == uvec2(0u));
    case kBitwiseNot: return ~a;
    case kSub: return add64(a, negate64(b));
    case kPRelu: return negative ? multiply64(a, b) : a;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return shifts_all_out ? uvec2(0u) : shift_left64(a, b.x);
    case kShiftRight: return shifts_all_out ? sign_bits : shift_right64(a ^ sign_bits, b.x) ^ sign_bits;
  }
  return divided(a, b);
}

uvec2 computed(uvec2 a, uvec2 b, uvec2 c) {
  switch (kFunction) {
    case kCopy: return a;
    case kCast: return converted(kType, kResultType, a);
    case kWhere: return a.x != 0u ? b : c;
    case kAdd:
    case kMul:
    case kMax:
    case kMin: return join(kFunction, kType, a, b);
    case kClipBelow: return is_less(kType, a, b) ? b : a;
    case kClip: {
      const uvec2 raised = is_less(kType, a, b) ? b : a;
      return is_less(kType, c, raised) ? c : raised;
    }
    case kEqual: return element(is_equal(kType, a, b));
    case kLess: return element(is_less(kType, a, b));
    case kGreater: return element(is_less(kType, b, a));
    case kLessOrEqual: return element(is_less(kType, a, b) || is_equal(kType, a, b));
    case kGreaterOrEqual: return element(is_less(kType, b, a) || is_equal(kType, a, b));
    case kIsNan: return element(is_nan(real(a)));
    case kIsInf: return element(is_infinite(real(a)) && (has_sign(real(a)) ? beta : alpha) != 0.0);
  }
  return is_real(kType) ? element(of_reals(real(a), real(b), real(c))) : of_integers(a, b);
}

void main() {
  if (thread_index() >= count) return;
  const ivec4 at = positions_of(thread_index());
  const int first_type = kFunction == kWhere ? kBool : kType;
  const uvec2 a = LOAD(first, first_type, at.x);
  uvec2 b = uvec2(0u);
  uvec2 c = uvec2(0u);
  if (kFunction >= kAdd) b = LOAD(second, kType, at.y);
  if (kFunction >= kWhere) c = LOAD(third, kType, at.z);
  const uvec2 value = computed(a, b, c);
  STORE(result, kResultType, at.w, value)
}
