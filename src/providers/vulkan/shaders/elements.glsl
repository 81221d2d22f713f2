// Elements of any type, as two words, the low one first. In a buffer that is not packed, the types of 64 bits take
// two words and all others one: narrow integers are widened, and halves are held as floats.

// ONNX's numbers.
const int kFloat = 1, kUint8 = 2, kInt8 = 3, kUint16 = 4, kInt16 = 5, kInt32 = 6, kInt64 = 7, kBool = 9;
const int kFloat16 = 10, kDouble = 11, kUint32 = 12, kUint64 = 13, kBfloat16 = 16;

bool is_wide(int type) { return type == kInt64 || type == kUint64 || type == kDouble; }
bool is_real(int type) { return type == kFloat || type == kFloat16 || type == kBfloat16; }
bool is_signed(int type) { return type == kInt8 || type == kInt16 || type == kInt32 || type == kInt64; }
int bits_of(int type) {
  return is_wide(type) ? 64 : type == kInt8 || type == kUint8 ? 8 : type == kInt16 || type == kUint16 ? 16 : 32;
}

uvec2 widened(int type, uint word) { return uvec2(word, is_signed(type) ? uint(int(word) >> 31) : 0u); }

// The low word, wrapped into the range of a narrow integer.
uint narrowed(int type, uint word) {
  if (bits_of(type) >= 32) return word;
  return is_signed(type) ? uint(bitfieldExtract(int(word), 0, bits_of(type)))
                         : bitfieldExtract(word, 0, bits_of(type));
}

#define LOAD(words, type, i) \
  (is_wide(type) ? uvec2(words[2 * (i)], words[2 * (i) + 1]) : widened(type, words[i]))
#define STORE(words, type, i, value)    \
  if (is_wide(type)) {                  \
    words[2 * (i)] = value.x;           \
    words[2 * (i) + 1] = value.y;       \
  } else {                              \
    words[i] = narrowed(type, value.x); \
  }

float real(uvec2 a) { return uintBitsToFloat(a.x); }
uvec2 element(float x) { return uvec2(floatBitsToUint(x), 0u); }
uvec2 element(bool x) { return uvec2(x ? 1u : 0u, 0u); }

// Integer arithmetic in 64 bits, which Vulkan 1.1 does not promise.

uvec2 add64(uvec2 a, uvec2 b) {
  const uint low = a.x + b.x;
  return uvec2(low, a.y + b.y + (low < a.x ? 1u : 0u));
}
uvec2 negate64(uvec2 a) { return add64(~a, uvec2(1u, 0u)); }
uvec2 multiply64(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}
bool below64(uvec2 a, uvec2 b) { return a.y != b.y ? a.y < b.y : a.x < b.x; }

// For counts below 64.
uvec2 shift_left64(uvec2 a, uint count) {
  if (count == 0u) return a;
  return count >= 32u ? uvec2(0u, a.x << (count - 32u)) : uvec2(a.x << count, a.y << count | a.x >> (32u - count));
}
uvec2 shift_right64(uvec2 a, uint count) {
  if (count == 0u) return a;
  return count >= 32u ? uvec2(a.y >> (count - 32u), 0u) : uvec2(a.x >> count | a.y << (32u - count), a.y >> count);
}

// Of unsigned numbers, where `b` is not 0.
uvec2 divide64(uvec2 a, uvec2 b) {
  if (a.y == 0u && b.y == 0u) return uvec2(a.x / b.x, 0u);
  uvec2 quotient = uvec2(0u);
  [[dont_unroll]] for (int bit = 63; bit >= 0; --bit) {
    quotient = shift_left64(quotient, 1u);
    if (!below64(shift_right64(a, bit), b)) {
      a = add64(a, negate64(shift_left64(b, bit)));
      quotient.x |= 1u;
    }
  }
  return quotient;
}

bool is_negative(int type, uvec2 a) { return is_signed(type) && int(a.y) < 0; }
uvec2 magnitude(int type, uvec2 a) { return is_negative(type, a) ? negate64(a) : a; }

bool is_unordered(int type, uvec2 a) { return is_real(type) && is_nan(real(a)); }
bool is_equal(int type, uvec2 a, uvec2 b) {
  return is_real(type) ? rank_of(a.x) == rank_of(b.x) && !is_nan(real(a)) : a == b;
}
bool is_less(int type, uvec2 a, uvec2 b) {
  if (is_real(type)) return rank_of(a.x) < rank_of(b.x) && !is_nan(real(a)) && !is_nan(real(b));
  const uvec2 flip = uvec2(0u, is_signed(type) ? 0x80000000u : 0u);
  return below64(a ^ flip, b ^ flip);
}

// kAdd, kMul, kMax or kMin. The last two keep NaN.
uvec2 join(int fold, int type, uvec2 a, uvec2 b) {
  if (fold == kAdd) return is_real(type) ? element(real(a) + real(b)) : add64(a, b);
  if (fold == kMul) return is_real(type) ? element(real(a) * real(b)) : multiply64(a, b);
  return (fold == kMax ? is_less(type, a, b) : is_less(type, b, a)) || is_unordered(type, b) ? b : a;
}

// What `join` makes of no elements.
uvec2 neutral(int fold, int type) {
  if (fold == kAdd) return uvec2(0u);
  if (fold == kMul) return is_real(type) ? element(1.0) : uvec2(1u, 0u);
  if (is_real(type)) return uvec2(fold == kMax ? kMinusInfinity : kInfinity, 0u);
  if (type == kBool) return element(fold == kMin);
  const uvec2 largest = shift_right64(uvec2(~0u), 64 - bits_of(type) + (is_signed(type) ? 1 : 0));
  return fold == kMin ? largest : is_signed(type) ? ~largest : uvec2(0u);
}
