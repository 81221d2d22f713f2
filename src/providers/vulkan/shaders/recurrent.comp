#version 450
#extension GL_GOOGLE_include_directive : require
// One step of an LSTM, a GRU or an RNN, in both directions. A slice is one unit of one sequence: its lanes project
// the hidden state for each of its gates, and the first of them then does what ops/recurrent/cell.cc does.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"
#include "activations.glsl"
#include "functions.glsl"

layout(constant_id = 1) const int kCell = kLstm;
layout(constant_id = 2) const int kGates = 4;

layout(push_constant) uniform Parameters {
  uint slices;
  uint extent;  // The hidden size.
  uint inner;
  uint lanes;
  uint steps;
  uint batch;
  uint directions;
  bool is_reverse;
  bool batch_first;
  bool has_lengths;
  bool has_peepholes;
  bool couples_gates;
  float limit;  // 0 for none.
  uint done;
};

struct GateFunction {
  int code;
  float alpha;
  float beta;
};

READS(0, float, projected);  // Of the inputs, for each step and sequence: each direction's gates.
READS(1, float, weights);
READS(2, float, biases);     // For each direction, those of W, of R, and then the peepholes.
READS(3, int, lengths);
READS(4, GateFunction, functions);
// The hidden state after even and after odd numbers of steps, and then the cell's or the reset one.
layout(binding = 5, std430) buffer States { float states[]; };
WRITES(6, float, all_hidden);
#define FAULT_BINDING 7
#include "fault.glsl"

#define SUBGROUPS_CONSTANT 0
#include "slices.glsl"

uint direction;

float applied(int which, float x) {
  const GateFunction f = functions[3 * direction + which];
  if (f.code == kAffine) return f.alpha * x + f.beta;
  if (f.code == kScaledTanh) return f.alpha * hyperbolic_tangent(f.beta * x);
  if (f.code == kThresholdedRelu) return x < f.alpha && !is_nan(x) ? 0.0 : x;
  return real_function(f.code, x, f.alpha, f.beta);
}

float opened(int which, float sum) { return applied(which, limit > 0.0 ? clamped(sum, -limit, limit) : sum); }

void main() {
  find_slice();
  const uint unit = slice % extent;
  const uint row = slice / extent;
  const uint sequence = batch_first ? row / directions : row % batch;
  direction = batch_first ? row % directions : row / batch;
  const uint before = done % 2 * slices;
  const uint after = slices - before;
  const uint memory = 2 * slices;

  float recurrent[4];
  [[unroll]] for (int gate = 0; gate < 4; ++gate) {
    recurrent[gate] = 0.0;
    const bool is_needed = kCell == kGruReset ? gate == 1 : gate < kGates && (kCell != kGruAfterReset || gate != 1);
    if (!is_needed) continue;
    const uint state = (kCell == kGruAfterReset && gate == 2 ? memory : before) + row * extent;
    const uint first = ((direction * kGates + gate) * extent + unit) * extent;
    float sum = 0.0;
    for (uint i = lane; i < slice_length(); i += lanes) sum += states[state + i] * weights[first + i];
    recurrent[gate] = sum_of_lanes(sum);
  }
  if (lane != 0 || slice >= slices) return;

  const uint time = is_reverse || direction == 1 ? steps - 1 - done : done;
  const uint token = batch_first ? sequence * steps + time : time * batch + sequence;
  const uint shown = (batch_first ? token * directions + direction : (time * directions + direction) * batch + sequence);
  const int own_steps = has_lengths ? lengths[sequence] : int(steps);
  if (uint(own_steps) > steps) raise_fault(widened(kInt32, own_steps), 0u);
  float hidden = states[before + slice];
  if (int(time) >= own_steps) {
    states[after + slice] = own_steps == 0 ? 0.0 : hidden;
    if (kCell == kLstm && own_steps == 0) states[memory + slice] = 0.0;
    all_hidden[shown * extent + unit] = 0.0;
    return;
  }

  const uint bias = direction * (2 * kGates + 3) * extent + unit;
  float given[4];
  [[unroll]] for (int gate = 0; gate < 4; ++gate) {
    if (gate >= kGates) continue;
    given[gate] = projected[((token * directions + direction) * kGates + gate) * extent + unit] + biases[bias + gate * extent];
    recurrent[gate] += biases[bias + (kGates + gate) * extent];
  }
  if (kCell == kRnn) {
    hidden = opened(0, given[0] + recurrent[0]);
  } else if (kCell == kLstm) {
    const uint peephole = bias + 2 * kGates * extent;
    float cell = states[memory + slice];
    if (has_peepholes) {
      given[0] += biases[peephole] * cell;
      given[2] += biases[peephole + 2 * extent] * cell;
    }
    const float admit = opened(0, given[0] + recurrent[0]);
    const float keep = couples_gates ? 1.0 - admit : opened(0, given[2] + recurrent[2]);
    cell = keep * cell + admit * opened(1, given[3] + recurrent[3]);
    if (has_peepholes) given[1] += biases[peephole + extent] * cell;
    hidden = opened(0, given[1] + recurrent[1]) * applied(2, cell);
    states[memory + slice] = cell;
  } else {
    const float reset = kCell == kGruAfterReset ? 1.0 : opened(0, given[1] + recurrent[1]);
    if (kCell == kGruReset) {
      states[memory + slice] = reset * hidden;
      return;
    }
    const float keep = opened(0, given[0] + recurrent[0]);
    hidden = (1.0 - keep) * opened(1, given[2] + reset * recurrent[2]) + keep * hidden;
  }
  states[after + slice] = hidden;
  all_hidden[shown * extent + unit] = hidden;
}
