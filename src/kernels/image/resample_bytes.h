#pragma once

#include "kernels/image/resample.h"

namespace sardonyx::kernels {

/// Resizes one axis of 8-bit integers as Pillow does: weights have 22 bits of fraction, and halves round up.
class ByteResampler {
 public:
  /// Whether its sums fit 32 bits, and are accurate to well under a code.
  static bool suits(const ResampledAxis& axis);

  /// The array is `outer x axis.input x inner`.
  ByteResampler(ResampledAxis axis, int64_t outer, int64_t inner);

  int64_t output_size() const { return outer_ * axis_.output * inner_; }
  void run(const uint8_t* x, uint8_t* y, bool is_signed, Workspace& workspace) const;

 private:
  ResampledAxis axis_;
  std::vector<int32_t> weights_;
  int64_t outer_;
  int64_t inner_;
};

}  // namespace sardonyx::kernels
