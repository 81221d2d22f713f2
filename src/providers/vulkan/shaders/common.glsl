// What every shader starts with. Bindings list the buffers that are read, then those that are written.

#extension GL_EXT_control_flow_attributes : require

#include "codes.glsl"

layout(local_size_x = kGroupSize) in;

#define READS(slot, Element, name) \
  layout(binding = slot, std430) readonly buffer Block_##name { Element name[]; }
#define WRITES(slot, Element, name) \
  layout(binding = slot, std430) writeonly buffer Block_##name { Element name[]; }

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NAN uintBitsToFloat(0x7FC00000u)

// A count beyond the device's limit is folded into two dimensions, so the last groups may have no work.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
uint thread_index() { return group_index() * kGroupSize + gl_LocalInvocationID.x; }

// By the bits, since a driver may assume that no float is NaN or infinite.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool is_finite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) < 0x7F800000u; }
bool is_infinite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) == 0x7F800000u; }
bool has_sign(float x) { return floatBitsToInt(x) < 0; }
float with_sign_of(float x, float magnitude) { return has_sign(x) ? -magnitude : magnitude; }
