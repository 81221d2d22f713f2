// Shares the slices along the middle axis of `outer x length x inner` among a workgroup, `lanes` threads to each.
// Neighbouring threads follow the memory: along a row, or across columns. The includer's push constants start
// with `slices`, `extent` (the length), `inner` and `lanes`.

uint slice;
uint lane;
uint lane_step;  // Between the threads of one slice.

void find_slice() {
  const uint thread = gl_LocalInvocationID.x;
  const uint per_group = kGroupSize / lanes;
  lane = inner == 1 ? thread % lanes : thread / per_group;
  lane_step = inner == 1 ? 1 : per_group;
  slice = group_index() * per_group + (inner == 1 ? thread / lanes : thread % per_group);
}

uint slice_start() { return slice / inner * extent * inner + slice % inner; }

// Threads without a slice get nothing to do, but must still reach the barriers.
uint slice_length() { return slice < slices ? extent : 0; }

shared uvec2 partials[kGroupSize];

// Joins the values of all lanes, and gives each the result.
uvec2 across_lanes(int fold, int type, uvec2 value) {
  const uint thread = gl_LocalInvocationID.x;
  partials[thread] = value;
  barrier();
  for (uint half_count = lanes / 2; half_count > 0; half_count /= 2) {
    if (lane < half_count) {
      partials[thread] = join(fold, type, partials[thread], partials[thread + half_count * lane_step]);
    }
    barrier();
  }
  value = partials[thread - lane * lane_step];
  barrier();
  return value;
}

float sum_of_lanes(float value) { return real(across_lanes(kAdd, kFloat, element(value))); }
