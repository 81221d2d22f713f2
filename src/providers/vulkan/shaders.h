#pragma once

#include <cstdint>
#include <span>

namespace sardonyx::vulkan {

/// SPIR-V.
using Shader = std::span<const uint32_t>;

/// One for each file shaders/*.comp. The build generates their definitions.
namespace shaders {
extern const Shader attention, conv, elementwise, gather, matmul, normalize, pool, reduce, resample, scan,
    softmax, transpose;
extern const Shader grid_sample, merge, recurrent, scatter, write_steps;
}  // namespace shaders

namespace code {
#include "providers/vulkan/shaders/codes.glsl"
}  // namespace code

}  // namespace sardonyx::vulkan
