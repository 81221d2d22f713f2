// What the attention shaders share with the one that merges their parts. Scores are held as their `rank_of`, so
// that no float operation meets the infinity of a mask.

#include "heads.glsl"

layout(push_constant) uniform Parameters {
  uint head_count;
  uint sharing;  // How many heads in a row have the same keys and values.
  uint queries;
  uint depth;
  uint value_depth;
  uint parts;  // Of the keys.
  // Between rows, and between columns.
  ivec2 query_strides;
  ivec2 key_strides;
  ivec2 value_strides;
  ivec2 result_strides;
  ivec2 mask_strides[3];
  uint mask_kinds;  // Four bits each.
  uint mask_fills[3];
  float scale;
  float softcap;
  int left_window;
  int right_window;
  int zero_rows;
};

// As in kernels/attention/attention.h.
const int kZeroesNoRows = 0, kZeroesNanRows = 2;

// The score of a masked key, and one that makes NaN of its row's softmax.
const int kHidden = -kInfiniteRank;
const int kSpoilt = kInfiniteRank;

int score_of(uint bits) { return is_nan(uintBitsToFloat(bits)) ? kSpoilt : rank_of(bits); }

float weight_of(int score, int peak) {
  return peak == kSpoilt ? 0.0 : exp_of_difference(ranked(score), ranked(peak));
}

// One feature of the result, from its weighted sum and the total of the weights.
float normalized(Head head, int peak, float total, float sum) {
  if (abs(peak) != kInfiniteRank) return sum / total;
  const bool zeros =
      head.key_count == 0 || zero_rows == kZeroesNanRows || (zero_rows != kZeroesNoRows && peak == kHidden);
  // Weights of zero still make NaN of a value that is not finite.
  return zeros && is_finite(sum) ? 0.0 : NAN;
}

uint result_position(Head head, uint query, uint feature) {
  return head.result + query * result_strides.x + feature * result_strides.y;
}

// What a part of the keys leaves for a query: the peak, the total, and the sums of the features.
uint part_position(uint head, uint query, uint part) {
  return ((head * queries + query) * parts + part) * (value_depth + 2);
}
