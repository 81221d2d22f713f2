#pragma once

// Work that visits each element of a box: elementwise functions and copies.

#include <array>
#include <initializer_list>

#include "providers/vulkan/step.h"

namespace sardonyx::vulkan {

/// One of the codes in shaders/codes.glsl, with its coefficients.
struct Function {
  int code;
  float alpha = 0;
  float beta = 0;
};

/// Where the box lies in each of a shader's three sources and its result. Without strides, an operand stays
/// put.
using BoxPlacements = std::array<BoxPlace, code::kBoxOperands>;

/// Runs a shader that includes shaders/box.glsl, with a thread for each element. This fills in the dispatch's
/// parameters and groups, and repeats it if the box has more axes than the shader walks.
void dispatch_over_box(const Step& step, Dispatch dispatch, const Shape& shape,
                       const BoxPlacements& placements, const Function& function = {});

/// `result = function(operands...)`, where the operands are broadcast to the result.
void apply(const Step& step, const Function& function, std::initializer_list<DeviceTensor> operands,
           const DeviceTensor& result);
/// The same into a new tensor, of the operands' joint shape.
DeviceTensor applied(const Step& step, const Function& function, std::initializer_list<DeviceTensor> operands,
                     ElementType type = ElementType::kFloat);

void copy_box(const Step& step, const BoxCopy::Box& box, const DeviceTensor& from, const DeviceTensor& to);

/// The int32 numbers from `first` on, in this shape.
DeviceTensor counting(const Step& step, Shape shape, int64_t first = 0);

}  // namespace sardonyx::vulkan
