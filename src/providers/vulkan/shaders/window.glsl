// A window that slides over up to three axes, the innermost as x. The includer declares WINDOW_PARAMETERS among
// its push constants.

uint volume(ivec3 sizes) { return sizes.x * sizes.y * sizes.z; }

ivec3 coordinates(uint i, ivec3 sizes) {
  const uvec3 s = uvec3(sizes);
  return ivec3(i % s.x, i / s.x % s.y, i / (s.x * s.y));
}

bool is_inside(ivec3 at, ivec3 sizes) { return all(lessThan(uvec3(at), uvec3(sizes))); }
uint flattened(ivec3 at, ivec3 sizes) { return (at.z * sizes.y + at.y) * sizes.x + at.x; }

// Each vector takes four words.
#define WINDOW_PARAMETERS \
  ivec3 input_sizes;      \
  ivec3 output_sizes;     \
  ivec3 strides;          \
  ivec3 dilations;        \
  ivec3 pads
