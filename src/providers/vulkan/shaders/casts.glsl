// Conversions between element types, rounded and saturated as on the CPU.

float integer_to_real(int type, uvec2 a) {
  const uvec2 size = magnitude(type, a);
  float value = float(size.x);
  if (size.y != 0u) {
    // The bits that are shifted out leave a trace in the last one, so that the number is rounded only once.
    const int shift = findMSB(size.y) + 1;
    const uint trace = shift_left64(size, 64 - shift) != uvec2(0u) ? 1u : 0u;
    value = ldexp(float(shift_right64(size, shift).x | trace), shift);
  }
  return is_negative(type, a) ? -value : value;
}

uvec2 real_to_integer(int type, float x) {
  const uint bits = floatBitsToUint(x);
  const int exponent = int(bitfieldExtract(bits, 23, 8)) - 127;
  if (is_nan(x) || exponent < 0) return uvec2(0u);
  const int through = is_wide(type) ? type : type == kUint32 ? kInt64 : kInt32;
  const int room = bits_of(through) - (is_signed(through) || has_sign(x) ? 1 : 0);
  const bool is_lowest = has_sign(x) && exponent == room && (bits & 0x7FFFFFu) == 0u;
  if (exponent >= room && !is_lowest) return neutral(has_sign(x) ? kMax : kMin, through);
  const uvec2 digits = uvec2(bits & 0x7FFFFFu | 0x800000u, 0u);
  const uvec2 size = exponent >= 23 ? shift_left64(digits, exponent - 23) : shift_right64(digits, 23 - exponent);
  return has_sign(x) ? negate64(size) : size;
}

// To nearest, ties to even.
float without_last_bits(float x, int count) {
  const uint bits = floatBitsToUint(x);
  return uintBitsToFloat((bits + (1u << (count - 1)) - 1u + (bits >> count & 1u)) >> count << count);
}

float rounded_to(int type, float x) {
  if (type == kFloat || !is_finite(x)) return x;
  if (type == kBfloat16) return without_last_bits(x, 16);
  if (abs(x) >= 65520.0) return with_sign_of(x, INFINITY);
  return abs(x) < exp2(-14.0) ? ldexp(roundEven(ldexp(x, 24)), -24) : without_last_bits(x, 13);
}

uvec2 converted(int from, int to, uvec2 a) {
  if (to == kBool) return element(is_real(from) ? a.x << 1 != 0u : a != uvec2(0u));
  if (is_real(to)) return element(rounded_to(to, is_real(from) ? real(a) : integer_to_real(from, a)));
  return is_real(from) ? real_to_integer(to, real(a)) : a;
}
