#pragma once

#include <algorithm>
#include <bit>

#include "kernels/vector/slices.h"
#include "providers/vulkan/step.h"

namespace sardonyx::vulkan {

/// How many threads of a workgroup share one slice.
inline int64_t lanes_for(const kernels::Slices& slices) {
  constexpr int64_t kLeastPerLane = 4;
  constexpr int64_t kColumnsReadTogether = 16;
  const auto rounded = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
  };
  return std::min(rounded(slices.length / kLeastPerLane),
                  code::kGroupSize / rounded(std::min(slices.inner, kColumnsReadTogether)));
}

/// A dispatch of a shader that includes shaders/slices.glsl, with that file's constant and parameters. The
/// shader reads each slice of `x` `passes` times, and may cut it into `parts`.
inline Dispatch over_slices(const Step& step, Shader shader, const kernels::Slices& slices, int passes,
                            const DeviceTensor& x, const DeviceTensor& y, int64_t parts = 1) {
  const int64_t count = slices.outer * parts * slices.inner;
  const int64_t lanes = lanes_for(slices);
  return {shader,     {step.features().subgroups}, {count, slices.length, slices.inner, lanes}, {x.buffer},
          {y.buffer}, groups_for(count * lanes),   passes * slices.length / parts / lanes};
}

/// RMS normalisation along the last axis.
DeviceTensor rms_normalized(const Step& step, const DeviceTensor& x, const DeviceTensor& scale,
                            float epsilon);

}  // namespace sardonyx::vulkan
