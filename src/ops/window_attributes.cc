#include "ops/window_attributes.h"

#include <algorithm>

#include "tensor/shapes.h"

namespace sardonyx {
namespace {

// Keeps products of these attributes far from overflow.
constexpr int64_t kLargest = int64_t{1} << 30;

void require_within(const Shape& values, int64_t least, std::string_view name) {
  require(std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= kLargest; }),
          "each of {} must be between {} and {}, but they are {}", name, least, kLargest, values);
}

void require_length(const Shape& values, size_t length, std::string_view name) {
  require(values.empty() || values.size() == length, "{} must have {} entries for this input, but is {}",
          name, length, values);
}

}  // namespace

WindowAttributes::WindowAttributes(const Attributes& attributes)
    : kernel_shape_(attributes.integers("kernel_shape")),
      strides_(attributes.integers("strides")),
      dilations_(attributes.integers("dilations")),
      pads_(attributes.integers("pads")),
      auto_pad_(attributes.text("auto_pad", "").empty()
                    ? AutoPad::kExplicit
                    : attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"},
                                        AutoPad::kExplicit)),
      ceil_mode_(attributes.flag("ceil_mode")) {
  require_within(strides_, 1, "strides");
  require_within(dilations_, 1, "dilations");
  require_within(pads_, 0, "pads");
}

WindowAttributes WindowAttributes::of_pool(const Attributes& attributes) {
  WindowAttributes window(attributes);
  window.may_overhang_ = true;
  return window;
}

kernels::Window WindowAttributes::geometry(const Shape& kernel) const {
  const size_t rank = kernel.size();
  require_within(kernel, 1, "the kernel's sizes");
  require(kernel_shape_.empty() || kernel_shape_ == kernel,
          "kernel_shape is {}, but the weights' kernel is {}", kernel_shape_, kernel);
  require_length(strides_, rank, "strides");
  require_length(dilations_, rank, "dilations");
  require_length(pads_, 2 * rank, "pads");
  kernels::Window window(rank);
  for (size_t i = 0; i < rank; ++i) {
    window[i].kernel = kernel[i];
    if (!strides_.empty()) window[i].stride = strides_[i];
    if (!dilations_.empty()) window[i].dilation = dilations_[i];
    if (!pads_.empty() && auto_pad_ == AutoPad::kExplicit) {
      window[i].pad_before = pads_[i];
      window[i].pad_after = pads_[rank + i];
    }
  }
  return window;
}

Dims WindowAttributes::output_sizes(const Dims& input, const Shape& kernel) const {
  require(input.size() == kernel.size(), "the kernel {} does not fit an input with {} spatial axes", kernel,
          input.size());
  const kernels::Window window = geometry(kernel);
  Dims output;
  for (size_t i = 0; i < window.size(); ++i) {
    const kernels::WindowAxis& axis = window[i];
    if (auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower) {
      output.push_back(ceil_div(input[i], axis.stride));
      continue;
    }
    const int64_t least_input = axis.extent() - axis.pad_before - axis.pad_after;
    const Dim room = input[i] - least_input;
    Dim size = floor_div(room, axis.stride) + 1;
    if (ceil_mode_ && auto_pad_ == AutoPad::kExplicit) {
      // A window that would start in the padding after the input is dropped.
      size = min(ceil_div(room, axis.stride) + 1, ceil_div(input[i] + axis.pad_before, axis.stride));
    } else if (may_overhang_ && least_input > 1 && axis.stride > 1) {
      // ONNX Runtime's division rounds towards zero, and Paddle's models rely on that.
      size = max(size, min(min(input[i], 1), ceil_div(room, axis.stride) + 1));
    }
    require(!size.is_negative(), "the input's spatial sizes {} are too small for the kernel {}", input,
            kernel);
    output.push_back(size);
  }
  return output;
}

kernels::Window WindowAttributes::resolve(const Shape& input, const Shape& kernel) const {
  const Shape output = to_numbers(output_sizes(to_dims(input), kernel));
  kernels::Window window = geometry(kernel);
  for (size_t i = 0; i < window.size(); ++i) {
    kernels::WindowAxis& axis = window[i];
    axis.input = input[i];
    axis.output = output[i];
    if (auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower) {
      const int64_t total =
          std::max<int64_t>((axis.output - 1) * axis.stride + axis.extent() - axis.input, 0);
      axis.pad_before = (auto_pad_ == AutoPad::kSameUpper ? total : total + 1) / 2;
      axis.pad_after = total - axis.pad_before;
    }
  }
  return window;
}

void for_each_tap(const kernels::Window& window, StopChecks& checks,
                  FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const Shape outputs = transformed(window, &kernels::WindowAxis::output);
  const Shape kernel = transformed(window, &kernels::WindowAxis::kernel);
  Shape output(window.size());
  Shape tap(window.size());
  for (int64_t position = 0; position < element_count(outputs); ++position, next_index(output, outputs)) {
    int64_t tap_number = 0;
    do {
      checks.count(10);
      int64_t pixel = 0;
      for (size_t i = 0; i < window.size() && pixel >= 0; ++i) {
        const int64_t at = output[i] * window[i].stride - window[i].pad_before + tap[i] * window[i].dilation;
        pixel = at >= 0 && at < window[i].input ? pixel * window[i].input + at : -1;
      }
      if (pixel >= 0) visit(position, tap_number, pixel);
      ++tap_number;
    } while (next_index(tap, kernel));
  }
}

}  // namespace sardonyx
