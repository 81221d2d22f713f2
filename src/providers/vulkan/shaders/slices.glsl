// Shares the slices along the middle axis of `outer x length x inner` among a workgroup, `lanes` threads to each.
// Neighbouring threads follow the memory: along a row, or across columns. The includer's push constants start
// with `slices`, `extent` (the length), `inner` and `lanes`.

#include "lanes.glsl"

uint slice;
uint lane;
uint lane_step;  // Between the threads of one slice.

void find_slice() {
  const uint thread = own_thread();
  const uint per_group = kGroupSize / lanes;
  lane = inner == 1 ? thread % lanes : thread / per_group;
  lane_step = inner == 1 ? 1 : per_group;
  slice = group_index() * per_group + (inner == 1 ? thread / lanes : thread % per_group);
}

uint slice_start() { return slice / inner * extent * inner + slice % inner; }

// Threads without a slice get nothing to do, but must still reach the barriers.
uint slice_length() { return slice < slices ? extent : 0; }

// Joins the values of all lanes, and gives each the result.
uvec2 across_lanes(int fold, int type, uvec2 value) {
  for (uint distance = lanes / 2; distance > 0; distance /= 2) {
    const uvec2 other = from_partner(uvec4(value, 0u, 0u), distance * lane_step).xy;
    const bool is_second = (lane & distance) != 0;
    value = join(fold, type, is_second ? other : value, is_second ? value : other);
  }
  return value;
}

float sum_of_lanes(float value) { return sum_across(vec4(value), lanes, lane_step).x; }
