#pragma once

#include <vector>

#include "graph/args.h"
#include "graph/attributes.h"
#include "kernels/image/resample.h"

namespace sardonyx {

/// What a Resize node does along each axis.
struct ResizeTables {
  std::vector<kernels::ResampledAxis> axes;
  /// The outputs that lie outside the input.
  std::vector<Shape> outside;
};

/// For a provider that brings a kernel of its own. It reads no element of the resized tensor.
ResizeTables resize_tables(const Attributes& attributes, const Args& args);

}  // namespace sardonyx
