// What every shader starts with. Bindings list the buffers that are read, then those that are written.

#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_shuffle : require

#include "codes.glsl"

layout(local_size_x = kGroupSize) in;

#define READS(slot, Element, name) \
  layout(binding = slot, std430) readonly buffer Block_##name { Element name[]; }
#define WRITES(slot, Element, name) \
  layout(binding = slot, std430) writeonly buffer Block_##name { Element name[]; }

// Unless a device offers to keep them, Vulkan promises nothing of infinities and NaN in float operations. So the
// shaders compute with none of their own: they only hand these on as results.
const uint kInfinity = 0x7F800000u;
const uint kMinusInfinity = 0xFF800000u;
const uint kNan = 0x7FC00000u;
#define INFINITY uintBitsToFloat(kInfinity)
#define MINUS_INFINITY uintBitsToFloat(kMinusInfinity)
#define NAN uintBitsToFloat(kNan)

// A count beyond the device's limit is folded into two dimensions, so the last groups may have no work.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
uint thread_index() { return group_index() * kGroupSize + gl_LocalInvocationID.x; }

// By the bits, since a driver may assume that no float is NaN or infinite.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool is_finite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) < 0x7F800000u; }
bool is_infinite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) == 0x7F800000u; }
bool has_sign(float x) { return floatBitsToInt(x) < 0; }
float with_sign_of(float x, float magnitude) {
  return uintBitsToFloat(floatBitsToUint(magnitude) ^ floatBitsToUint(x) & 0x80000000u);
}

// An integer that orders floats as they compare, infinities included, for a float that is not NaN.
const int kInfiniteRank = int(kInfinity);
int rank_of(uint bits) { return int(bits) < 0 ? -int(bits & 0x7FFFFFFFu) : int(bits); }
int rank_of(float x) { return rank_of(floatBitsToUint(x)); }
float ranked(int rank) { return intBitsToFloat(rank < 0 ? -rank | 1 << 31 : rank); }

// exp(x - peak) for a finite peak that x does not exceed. Their difference itself could overflow.
float exp_of_difference(float x, float peak) {
  if (!is_finite(x)) return 0.0;
  precise const float halved = 0.5 * x - 0.5 * peak;
  return halved < -60.0 ? 0.0 : exp(2.0 * halved);
}
