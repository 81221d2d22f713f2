#include "ops/matrix/residual_plan.h"

#include "tensor/shapes.h"

namespace sardonyx {

ResidualPlan::ResidualPlan(const Args& args, int residual_input, const Shape& product_shape)
    : residual_input_(residual_input), product_size_(element_count(product_shape)) {
  if (!args.has_input(residual_input)) return;
  const Tensor& output = args.output(0);
  const Tensor& residual = args.input(residual_input);
  broadcasts_ = product_size_ != output.size() || residual.size() != output.size();
  if (!broadcasts_) return;
  product_strides_ = broadcast_strides(product_shape, output.shape());
  residual_strides_ = broadcast_strides(residual.shape(), output.shape());
}

void ResidualPlan::run(const Args& args, const float* bias, const kernels::Activation& activation,
                       FunctionRef<void(float*, const kernels::Epilogue&)> multiply) const {
  const auto* residual = args.optional_in<float>(residual_input_);
  auto* output = args.out<float>(0);
  if (!broadcasts_) return multiply(output, {bias, residual, activation});

  auto* product = args.workspace().scratch<float>(product_size_);
  multiply(product, {bias});
  const Shape& shape = args.output(0).shape();
  const int64_t length = shape.back();
  args.workspace().parallel_ranges(
      args.output(0).size() / length, length + 50, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const float* a = product + offset_of(row * length, shape, product_strides_);
          const float* b = residual + offset_of(row * length, shape, residual_strides_);
          float* sums = output + row * length;
          for (int64_t i = 0; i < length; ++i)
            sums[i] = a[i * product_strides_.back()] + b[i * residual_strides_.back()];
          kernels::activate(activation, sums, sums, length);
        }
      });
}

}  // namespace sardonyx
