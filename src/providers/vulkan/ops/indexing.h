#pragma once

#include "providers/vulkan/ops/boxes.h"

namespace sardonyx::vulkan {

/// The axes of the data that one tuple of indices chooses along.
struct IndexedAxes {
  Shape sizes;
  Shape strides;
};

/// A box of the data's elements, each of which lies at `data` plus what its tuple of indices chooses.
struct Picks {
  Shape shape;
  BoxPlace data;
  BoxPlace indices;
  IndexedAxes axes;
};

/// Fills output 0 from input 0.
void gather_picks(const Step& step, Picks picks, const DeviceTensor& indices);

}  // namespace sardonyx::vulkan
