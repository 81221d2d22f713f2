#pragma once

#include "kernels/vector/slices.h"
#include "providers/vulkan/step.h"

namespace sardonyx::vulkan {

struct Sort {
  bool largest_first;
  /// How many of each run are kept.
  int64_t most;
  /// The runs that are sorted are this long at least, unless their slice ends first.
  int64_t span;
};

/// The int32 positions of each slice's keys in sorted order, slice after slice. Equal keys keep their order.
DeviceTensor sorted_positions(const Step& step, const DeviceTensor& keys, const kernels::Slices& slices,
                              const Sort& sort);

}  // namespace sardonyx::vulkan
