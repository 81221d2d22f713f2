#pragma once

// Products of floats with weights that are held as float16 or bfloat16. The arithmetic is that of gemm.h, and
// gives the same bits as it does on the widened weights.

#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

struct HalfFormat {
  int64_t depth = 0;
  int64_t columns = 0;
  bool is_bfloat16 = false;
};

/// Laid out like a `PackedMatrix`.
struct PackedHalves : HalfFormat {
  const uint16_t* data = nullptr;
};

void read_column(const PackedHalves& b, int64_t column, float* to);

/// A dense matrix, at any address.
struct HalfSource {
  const void* data;
  /// Floats, which are rounded, and not halves of the format's type.
  bool has_floats = false;
  /// Column after column.
  bool is_transposed = false;
};

/// Writes `packed_size(depth, columns)` halves.
PackedHalves pack_halves(HalfFormat format, HalfSource source, uint16_t* to, Workspace& workspace);

void gemm(int64_t rows, const float* a, int64_t a_stride, const PackedHalves& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace);

}  // namespace sardonyx::kernels
