// Reading floats or packed halves four at a time. Fetching is apart from decoding, so that a thread can do other
// work while a load is under way.

// Declares a buffer, and `fetch_NAME` for the four elements that lie `stride` apart from `first` on. Those from
// `count` on are zeros. With `aligned`, the four are one vector, which is wholly there or wholly absent.
#define READS_QUADS(slot, name, encoding, aligned)                                                   \
  READS(slot, uint, name##_words);                                                                   \
  READS(slot, uvec2, name##_pairs);                                                                  \
  READS(slot, uvec4, name##_quads);                                                                  \
  uvec4 fetch_##name(uint first, uint stride, int count) {                                           \
    uvec4 raw = uvec4(0u);                                                                           \
    if (aligned) {                                                                                   \
      if (count <= 0) return raw;                                                                    \
      return encoding == kFloats ? name##_quads[first / 4] : uvec4(name##_pairs[first / 4], 0u, 0u); \
    }                                                                                                \
    [[unroll]] for (int i = 0; i < 4; ++i, first += stride) {                                        \
      if (i >= count) continue;                                                                      \
      raw[i] = encoding == kFloats ? name##_words[first]                                             \
                                   : name##_words[first / 2] >> first % 2 * 16 & 0xFFFFu;            \
    }                                                                                                \
    return encoding == kFloats ? raw : uvec4(raw.xz | raw.yw << 16, 0u, 0u);                         \
  }

vec4 decoded(int encoding, uvec4 raw) {
  if (encoding == kFloat16s) return vec4(unpackHalf2x16(raw.x), unpackHalf2x16(raw.y));
  if (encoding == kBfloat16s) raw = raw.xxyy << uvec4(16, 0, 16, 0) & 0xFFFF0000u;
  return uintBitsToFloat(raw);
}

// `sum + block * x`, a term at a time.
vec4 plus_product(vec4 sum, mat4 block, vec4 x) {
  return fma(block[3], x.wwww, fma(block[2], x.zzzz, fma(block[1], x.yyyy, fma(block[0], x.xxxx, sum))));
}
