// The functions that products apply to their results, and what those are built from.

// These keep NaN and take infinities, which `min`, `max` and `clamp` need not.
float at_least(float x, float low) { return rank_of(x) < rank_of(low) && !is_nan(x) ? low : x; }
float clamped(float x, float low, float high) {
  const float raised = at_least(x, low);
  return rank_of(raised) > rank_of(high) && !is_nan(x) ? high : raised;
}

// The error of the built-in function grows with its argument, so whole powers of two are taken out first.
float exponential(float x) {
  const float near = clamped(x, -104.0, 89.0);
  const float n = roundEven(near * 1.44269504);
  precise const float rest = (near - n * 0.693359375) + n * 2.12194440e-4;
  const int low = int(n) >> 1;
  precise const float scaled = ldexp(exp(rest), low) * ldexp(1.0, int(n) - low);
  return is_nan(x) ? x : near > 88.722835 ? INFINITY : scaled;
}

float exp_minus_one(float x) {
  if (!is_finite(x) || abs(x) >= 0.35) return exponential(x) - 1.0;
  return x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040)))));
}

float times_sigmoid(float factor, float x) {
  const float e = exponential(ranked(-abs(rank_of(x))));
  return factor * (has_sign(x) ? e : 1.0) / (1.0 + e);
}

float hyperbolic_tangent(float x) {
  if (is_nan(x)) return x;
  const float size = abs(clamped(x, -10.0, 10.0));
  const float e = exp_minus_one(2.0 * size);
  return with_sign_of(x, size > 9.5 ? 1.0 : e / (e + 2.0));
}

// The formula and coefficients of kernels/simd/math-inl.h.
float gelu(float x) {
  const float m = abs(clamped(x, -8.0, 8.0));
  float power = 1.0 + m * (0.0498682745 + m * (0.0211322121 + m * (0.00330405752 + m * (3.17712784e-06 +
                      m * (7.1063434e-05 + m * (-1.27517342e-06 + m * 7.51915422e-07))))));
  [[unroll]] for (int i = 0; i < 4; ++i) power *= power;
  return at_least(x, 0.0) - (m < 8.0 ? 0.5 * m / power : 0.0);
}

float mish(float x) {
  // tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2).
  const float e = exponential(min(x, 20.0));
  const float n = e * (e + 2.0);
  return x * (n / (n + 2.0));
}

float activated(int function, float x, float alpha, float beta) {
  switch (function) {
    case kClamp: return clamped(x, alpha, beta);
    case kLeakyRelu: return x < 0.0 ? alpha * x : x;
    case kHardSigmoid: return clamped(alpha * x + beta, 0.0, 1.0);
    case kHardSwish: return x * clamped(alpha * x + beta, 0.0, 1.0);
    case kSigmoid: return times_sigmoid(1.0, x);
    case kTanh: return hyperbolic_tangent(x);
    case kSwish: return times_sigmoid(x, alpha * x);
    case kGelu: return gelu(x);
    case kGeluTanh: return times_sigmoid(x, 2 * 0.797884561 * x * (1.0 + 0.044715 * x * x));
    case kMish: return mish(x);
  }
  return x;
}

// The first push constants of a shader that includes epilogue.glsl.
#define EPILOGUE_PARAMETERS \
  bool has_bias;            \
  bool has_residual;        \
  float alpha;              \
  float beta

// The sizes of a batch of products. Each takes its depth in `parts` of `part_depth`, with a result for each.
#define PRODUCT_PARAMETERS \
  uint matrices;           \
  uint rows;               \
  uint columns;            \
  uint depth;              \
  uint parts;              \
  uint part_depth
