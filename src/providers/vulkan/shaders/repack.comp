#version 450
#extension GL_GOOGLE_include_directive : require
// Gives each of a tensor's halves or bytes a word of its own, or packs them again. A thread writes one word.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"

layout(push_constant) uniform Parameters { uint count; };

layout(constant_id = 0) const int kType = kFloat16;
layout(constant_id = 1) const bool kPacks = false;

READS(0, uint, source);
WRITES(1, uint, result);

void main() {
  const uint i = thread_index();
  const uint per_word = packed_per_word(kType);
  if ((kPacks ? i * per_word : i) >= count) return;
  if (!kPacks) {
    result[i] = unpacked(kType, source[i / per_word], i);
    return;
  }
  uint word = 0u;
  for (uint j = 0; j < per_word && i * per_word + j < count; ++j) {
    const uint element = source[i * per_word + j];
    word |= (is_real(kType) ? half_bits(kType, uintBitsToFloat(element)) : element & 0xFFu) << 32 / per_word * j;
  }
  result[i] = word;
}
