// How the threads of a workgroup, the lanes of one sum or one maximum, hand values to each other: by shuffles
// within a subgroup, and otherwise through shared memory. The results have the same bits either way.
//
// The includer defines SUBGROUPS_CONSTANT as the id of the constant that allows shuffles.

layout(constant_id = SUBGROUPS_CONSTANT) const bool kSubgroups = false;

// Vulkan promises neither that subgroups are full, nor which threads they hold.
bool shuffles() { return kSubgroups && gl_NumSubgroups * gl_SubgroupSize == kGroupSize; }
uint own_thread() {
  return shuffles() ? gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID : gl_LocalInvocationID.x;
}

shared uvec4 handed_over[kGroupSize];

// The value of thread `own_thread() ^ distance`. All threads must call it together, with one distance.
uvec4 from_partner(uvec4 value, uint distance) {
  if (shuffles() && distance < gl_SubgroupSize) return subgroupShuffleXor(value, distance);
  barrier();
  handed_over[own_thread()] = value;
  barrier();
  return handed_over[own_thread() ^ distance];
}

// Over `count` threads that lie `step` apart. Both are powers of two. Each thread gets the result.
vec4 sum_across(vec4 value, uint count, uint step) {
  for (uint distance = step; distance < count * step; distance *= 2) {
    precise const vec4 sum = value + uintBitsToFloat(from_partner(floatBitsToUint(value), distance));
    value = sum;
  }
  return value;
}

ivec4 max_across(ivec4 value, uint count) {
  for (uint distance = 1; distance < count; distance *= 2) {
    value = max(value, ivec4(from_partner(uvec4(value), distance)));
  }
  return value;
}
