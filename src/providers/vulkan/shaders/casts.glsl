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

// Not packHalf2x16, which may round either way and flush small numbers.
uint half_bits(int type, float x) {
  const uint bits = floatBitsToUint(rounded_to(type, x));
  if (type == kBfloat16) return bits >> 16 | (is_nan(x) && (bits & 0x7F0000u) == 0u ? 0x40u : 0u);
  const uint size = bits & 0x7FFFFFFFu;
  const uint digits = size >= 0x7F800000u  ? size - 0x70000000u >> 13 | (is_nan(x) && size < 0x7F802000u ? 0x200u : 0u)
                      : size < 0x38800000u ? uint(ldexp(uintBitsToFloat(size), 24))
                                           : size - 0x38000000u >> 13;
  return bits >> 16 & 0x8000u | digits;
}

uint packed_per_word(int type) { return is_real(type) ? 2 : 4; }

// Element `i` of packed halves or bytes, from the word that holds it, as a word of its own.
uint unpacked(int type, uint word, uint i) {
  if (!is_real(type)) return word >> i % 4 * 8 & 0xFFu;
  const uint bits = word >> i % 2 * 16 & 0xFFFFu;
  if (type == kBfloat16) return bits << 16;
  const uint size = bits & 0x7FFFu;
  const uint digits = size < 0x400u ? floatBitsToUint(ldexp(float(size), -24))
                                    : (size << 13) + (size >= 0x7C00u ? 0x70000000u : 0x38000000u);
  return bits >> 15 << 31 | digits;
}

uvec2 converted(int from, int to, uvec2 a) {
  if (to == kBool) return element(is_real(from) ? a.x << 1 != 0u : a != uvec2(0u));
  if (is_real(to)) return element(rounded_to(to, is_real(from) ? real(a) : integer_to_real(from, a)));
  return is_real(from) ? real_to_integer(to, real(a)) : a;
}
