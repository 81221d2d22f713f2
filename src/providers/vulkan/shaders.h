#pragma once

#include "providers/vulkan/spirv.h"

namespace sardonyx::vulkan {

/// One for each file shaders/*.comp. The build generates their definitions.
namespace shaders {
extern const Shader add_parts, attention, attention_of_few, carry_cache, conv, elementwise, gather,
    gather_codes, grid_sample, limits, matmul, matvec, merge, merge_attention, move_heads, normalize, pool,
    recurrent, reduce, repack, resample, scan, scatter, sequences, softmax, transpose, write_steps;
}  // namespace shaders

namespace code {
#include "providers/vulkan/shaders/codes.glsl"
}  // namespace code

}  // namespace sardonyx::vulkan
