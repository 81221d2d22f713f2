#pragma once

#include "kernels/attention/rotary.h"
#include "ops/attention/heads.h"

namespace sardonyx {

/// Rotary position embedding, from tables of floats that have a row of angles for each position.
struct RotaryTables {
  const Tensor& cosines;
  const Tensor& sines;
  bool interleaved;
  /// How many of each row's angles are used.
  int64_t pairs;

  /// For heads of this size. Throws if the tables lack the row.
  kernels::Rotation rotation(int64_t row, int64_t head_size) const;
  /// Throws if `row_of` names a row that the tables lack.
  void rotate(const Heads& from, const Heads& to,
              FunctionRef<int64_t(int64_t sequence, int64_t position)> row_of, Workspace& workspace) const;
};

/// The cosines and sines of GPT-NeoX's rotary embedding, whose angles follow from the positions alone.
std::pair<Tensor, Tensor> neox_tables(int64_t first_position, int64_t positions, int64_t pairs);

/// Checks two inputs for use as `RotaryTables` on input 0, and returns their shape.
const Dims& rotary_table_dims(const Inference& node, int cosines, int rank);

}  // namespace sardonyx
