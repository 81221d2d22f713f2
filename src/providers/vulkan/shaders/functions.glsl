// Elementary functions. Vulkan lets the built-in ones be coarse (a sine may be off by 2^-11) and leaves them
// undefined outside their domains, so only `exp` and `sqrt` are used.

const float kLn2 = 0.693147181;
const float kHalfPi = 1.57079633;

float root(float x) { return x < 0.0 ? NAN : sqrt(x); }

// log(1 + x) for x from -0.3 to 0.42, as 2 atanh(x / (2 + x)).
float log_near_one(float x) {
  const float s = x / (2.0 + x);
  const float t = s * s;
  return 2.0 * s * (1.0 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t / 9))));
}

// For a positive finite x: returns log(x) - exponent * log(2).
float log_fraction(float x, out int exponent) {
  const bool denormal = floatBitsToUint(x) < 0x800000u;
  const int bits = floatBitsToInt(denormal ? float(floatBitsToUint(x)) : x);
  const int shift = (bits - 0x3F3504F3) >> 23;  // Leaves a number between the roots of 1/2 and 2.
  exponent = shift - (denormal ? 149 : 0);
  return log_near_one(intBitsToFloat(bits - (shift << 23)) - 1.0);
}

float logarithm(float x) {
  if (floatBitsToUint(x) << 1 == 0u) return MINUS_INFINITY;
  if (has_sign(x)) return NAN;
  if (!is_finite(x)) return x;
  int exponent;
  const float fraction = log_fraction(x, exponent);
  return fraction + float(exponent) * kLn2;
}

float log_one_plus(float x) { return abs(x) < 0.29 ? log_near_one(x) : logarithm(1.0 + x); }

float power(float base, float exponent) {
  const bool whole = exponent == floor(exponent);
  if (is_nan(exponent)) return base == 1.0 && !is_nan(base) ? 1.0 : NAN;
  if (whole && abs(exponent) <= 16.0) {
    float result = 1.0;
    float factor = exponent < 0.0 ? 1.0 / base : base;
    [[unroll]] for (int bit = 0; bit < 5; ++bit, factor *= factor) {
      if ((int(abs(exponent)) >> bit & 1) != 0) result *= factor;
    }
    return result;
  }
  if (is_nan(base) || (base < 0.0 && is_finite(base) && !whole)) return NAN;
  // The logarithm of zero is an infinity, which a device need not multiply rightly.
  const float size = rank_of(base) == 0 ? (has_sign(exponent) ? INFINITY : 0.0)
                     : abs(base) == 1.0 ? 1.0
                                        : exponential(exponent * logarithm(abs(base)));
  const bool odd = whole && abs(exponent) < 16777216.0 && (int(exponent) & 1) != 0;
  return odd ? with_sign_of(base, size) : size;
}

// A device may divide through the reciprocal, which would make the floor of 21 / 7 come out as 2.
float quotient(float a, float b) {
  const float near = a / b;
  const float whole = roundEven(near);
  return b == floor(b) && abs(a) < 16777216.0 && whole * b == a ? whole : near;
}

// Splits x >= 0 into quarter turns and the returned angle of at most pi / 4, exactly for any size: the digits of
// x are multiplied by just those 96 bits of 2 / pi that decide the product modulo 4 (Payne and Hanek).
float reduced_angle(float x, out uint quarters) {
  quarters = 0u;
  if (x < 0.785) return x;
  const uint kTwoOverPi[8] = {0u,          0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u,
                              0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu};
  const uint digits = floatBitsToUint(x) & 0x7FFFFFu | 0x800000u;
  const uint first = (floatBitsToUint(x) >> 23) - 120u;
  uint words[3];
  [[unroll]] for (uint i = 0u; i < 3u; ++i) {
    words[i] = shift_left64(uvec2(kTwoOverPi[first / 32u + i + 1u], kTwoOverPi[first / 32u + i]), first % 32u).y;
  }
  const uvec2 turns = add64(multiply64(uvec2(words[1], words[0]), uvec2(digits, 0u)),
                            uvec2(multiply64(uvec2(words[2], 0u), uvec2(digits, 0u)).y, 0u));
  quarters = (turns.y + (1u << 29)) >> 30;
  return ldexp(integer_to_real(kInt64, shift_left64(turns, 2u)), -64) * kHalfPi;
}

vec2 sine_and_cosine(float x) {
  if (!is_finite(x)) return vec2(NAN);
  uint quarters;
  const float r = reduced_angle(abs(x), quarters);
  const float t = r * r;
  vec2 both = vec2(r + r * t * (-1.0 / 6 + t * (1.0 / 120 + t * (-1.0 / 5040 + t / 362880))),
                   1.0 + t * (-0.5 + t * (1.0 / 24 + t * (-1.0 / 720 + t * (1.0 / 40320 - t / 3628800)))));
  if ((quarters & 1u) != 0u) both = vec2(both.y, -both.x);
  if ((quarters & 2u) != 0u) both = -both;
  return vec2(with_sign_of(x, both.x), both.y);
}

// The angle of the point (run, rise), where neither is negative.
float angle(float rise, float run) {
  if (is_nan(rise) || is_nan(run)) return NAN;
  const float slope = min(rise, run) / max(rise, run);
  const bool turned = slope > 0.414213562;
  const float s = turned ? (slope - 1.0) / (slope + 1.0) : slope;
  float series = 0.0;
  [[unroll]] for (int n = 17; n >= 1; n -= 2) series = 1.0 / n - s * s * series;
  const float small = s * series + (turned ? kHalfPi / 2 : 0.0);
  return rise > run ? kHalfPi - small : small;
}

// The formula and coefficients of kernels/simd/math-inl.h.
float error_function(float x) {
  x = clamped(x, -5.0, 5.0);
  const float t = x * x;
  const float p = 1.12837917 + t * (0.19293505 + t * (0.0530194454 + t * (0.00385640608 +
                  t * (0.00028382396 + t * 1.98988278e-06))));
  const float q = 1.0 + t * (0.504317045 + t * (0.115096144 + t * (0.015153911 +
                  t * (0.00117875671 + t * 3.74130723e-05))));
  return clamped(x * p / q, -1.0, 1.0);
}

// e^x / 2, which is finite a little further than e^x.
float half_exp(float x) { return abs(x) > 88.0 ? exponential(x - kLn2) : 0.5 * exponential(x); }

float real_function(int function, float x, float alpha, float beta) {
  const float m = abs(x);
  switch (function) {
    case kAbs: return m;
    case kNeg: return -x;
    case kSign: return is_nan(x) ? x : sign(x);
    case kRelu: return at_least(x, 0.0);
    case kCeil: return ceil(x);
    case kFloor: return floor(x);
    case kRound: return roundEven(x);
    case kReciprocal: return 1.0 / x;
    case kSqrt: return root(x);
    case kExp: return exponential(x);
    case kExpm1: return exp_minus_one(x);
    case kLog: return logarithm(x);
    case kLog1p: return log_one_plus(x);
    case kErf: return error_function(x);
    case kSin: return sine_and_cosine(x).x;
    case kCos: return sine_and_cosine(x).y;
    case kTan: {
      const vec2 both = sine_and_cosine(x);
      return both.x / both.y;
    }
    case kAsin: return with_sign_of(x, angle(m, root((1.0 - m) * (1.0 + m))));
    case kAcos: return 2.0 * angle(root(1.0 - x), root(1.0 + x));
    case kAtan: return with_sign_of(x, angle(m, 1.0));
    case kSinh: {
      const float e = exp_minus_one(m);
      return is_nan(x) ? x : with_sign_of(x, m > 20.0 ? half_exp(m) : 0.5 * (e + e / (e + 1.0)));
    }
    case kCosh: return half_exp(m) + half_exp(-m);
    case kAsinh:
      return with_sign_of(x, m > 1e9 ? logarithm(m) + kLn2 : log_one_plus(m + m * m / (1.0 + sqrt(1.0 + m * m))));
    case kAcosh: {
      precise const float above = x - 1.0;
      return x < 1.0 ? NAN : x > 1e9 ? logarithm(x) + kLn2 : log_one_plus(above + sqrt(above * (x + 1.0)));
    }
    case kAtanh:
      return m > 1.0 ? NAN : with_sign_of(x, m == 1.0 ? INFINITY : 0.5 * log_one_plus(2.0 * m / (1.0 - m)));
    case kThresholdedRelu: return x > alpha && !is_nan(x) ? x : 0.0;
    case kShrink: return is_nan(x) ? 0.0 : x < -alpha ? x + beta : x > alpha ? x - beta : 0.0;
    case kElu: return beta * (x < 0.0 ? alpha * exp_minus_one(x) : x);
    case kCelu: return x < 0.0 ? alpha * exp_minus_one(x / alpha) : x;
    case kSoftplus: return at_least(x, 0.0) + log_one_plus(exponential(-m));
    case kSoftsign: return m > 1e9 && is_finite(x) ? sign(x) : x / (1.0 + m);
  }
  return activated(function, x, alpha, beta);
}
