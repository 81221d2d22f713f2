#include "ops/generation/named_inputs.h"

#include <algorithm>
#include <cmath>

#include "graph/dim.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {

const Tensor* NamedInputs::find(std::string_view name) const {
  const auto position = static_cast<int>(std::ranges::find(names_, name) - names_.begin());
  return position < std::ssize(names_) && args_.has_input(position) ? &args_.input(position) : nullptr;
}

const Tensor* NamedInputs::integers(std::string_view name, const Shape& shape) const {
  const Tensor* tensor = find(name);
  const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
  if (tensor == nullptr ||
      (tensor->type() == ElementType::kInt32 && std::ranges::equal(tensor->shape(), shape, fits))) {
    return tensor;
  }
  Dims wanted;
  for (const int64_t size : shape) wanted.push_back(size < 0 ? Dim::unknown() : size);
  fail("{} must be int32{}, but is {}", name, wanted, Value(*tensor));
}

const Tensor* NamedInputs::scalar(std::string_view name) const {
  const Tensor* tensor = find(name);
  if (tensor != nullptr && tensor->size() != 1)
    fail("{} must be one value, but has the shape {}", name, tensor->shape());
  return tensor;
}

int64_t NamedInputs::integer(std::string_view name, int64_t fallback, int64_t least, int64_t most) const {
  const Tensor* tensor = scalar(name);
  const int64_t value = tensor != nullptr ? to_int(*tensor) : fallback;
  require(value >= least && value <= most, "{} must be from {} to {}, but is {}", name, least, most, value);
  return value;
}

float NamedInputs::real(std::string_view name, float fallback) const {
  const Tensor* tensor = scalar(name);
  const float value = tensor != nullptr ? static_cast<float>(to_double(*tensor)) : fallback;
  require(std::isfinite(value), "{} must be finite, but is {}", name, value);
  return value;
}

}  // namespace sardonyx
