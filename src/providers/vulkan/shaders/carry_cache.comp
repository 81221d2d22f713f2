#version 450
#extension GL_GOOGLE_include_directive : require
// Starts a present with each sequence's old positions, and zeroes the rest. A thread takes a word.

#include "common.glsl"

layout(push_constant) uniform Parameters {
  uint count;
  uint head_count;
  // In words: a position, and a head of the past and of the present.
  uint position_size;
  uint past_size;
  uint present_size;
};

READS(0, uint, past);
READS(1, uvec2, progress);  // As sequences.comp writes it.
WRITES(2, uint, present);

void main() {
  const uint i = thread_index();
  if (i >= count) return;
  const uint head = i / present_size;
  const uint word = i % present_size;
  present[i] = word < progress[head / head_count].x * position_size ? past[head * past_size + word] : 0u;
}
