#version 450
#extension GL_GOOGLE_include_directive : require
// One pass of a stable merge sort of the slices along the middle axis of `outer x extent x inner`. A run is a list
// of positions in its slice, cut to the best `most`. Each entry finds its own place by a search of the other run.

#include "common.glsl"
#include "elements.glsl"

layout(constant_id = 0) const int kType = kFloat;
layout(constant_id = 1) const bool kLargestFirst = true;

layout(push_constant) uniform Parameters {
  uint count;
  uint extent;
  uint inner;
  uint span;  // How many elements each run that is read stands for.
  uint most;
};

READS(0, uint, keys);
READS(1, uint, runs);  // Not read while `span` is 1.
WRITES(2, uint, merged);

// Unsigned numbers that grow along the result. NaN is above all numbers, and the two zeros are equal.
uvec2 rank_of(uint start, uint position) {
  uvec2 rank = LOAD(keys, kType, start + position * inner);
  if (is_real(kType)) {
    const uint bits = rank.x << 1 == 0u ? 0u : rank.x;
    rank.x = is_nan(real(rank)) ? ~0u : int(bits) < 0 ? ~bits : bits | 0x80000000u;
  } else if (is_signed(kType)) {
    rank.y ^= 0x80000000u;
  }
  return kLargestFirst ? ~rank : rank;
}

uint length_of(uint run) { return run * span < extent ? min(min(span, most), extent - run * span) : 0u; }

void main() {
  if (thread_index() >= count) return;
  const uint pitch = min(span, most);
  const uint run_count = (extent - 1) / span + 1;
  const uint entry = thread_index() % pitch;
  const uint run = thread_index() / pitch % run_count;
  const uint slice = thread_index() / pitch / run_count;
  if (entry >= length_of(run)) return;

  const uint start = slice / inner * extent * inner + slice % inner;
  const uint position = span == 1 ? run : runs[thread_index()];
  const uvec2 rank = rank_of(start, position);
  const uint other = run ^ 1u;
  uint ahead = 0;
  for (uint end = length_of(other); ahead < end;) {
    const uint middle = (ahead + end) / 2;
    const uvec2 theirs = rank_of(start, span == 1 ? other : runs[(slice * run_count + other) * pitch + middle]);
    if (below64(theirs, rank) || (theirs == rank && other < run)) {
      ahead = middle + 1;
    } else {
      end = middle;
    }
  }
  const uint merged_pitch = min(2 * span, most);
  if (entry + ahead >= merged_pitch) return;
  merged[(slice * ((run_count + 1) / 2) + run / 2) * merged_pitch + entry + ahead] = position;
}
