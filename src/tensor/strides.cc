#include "tensor/strides.h"

#include <utility>

#include "tensor/device_queues.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {

void copy_tensor(const Tensor& from, Tensor& to) {
  if (is_device(from.space()) || is_device(to.space())) return copy_and_wait(from, to);
  if (from.is_dense() && to.is_dense())
    return copy_elements(from.type(), from.raw_data(), to.raw_data(), from.size());
  const Shape from_strides = from.strides();
  const Shape to_strides = to.strides();
  // The last axes that are dense on both sides make one run.
  Shape runs = from.shape();
  int64_t length = 1;
  for (size_t axis = runs.size(); axis-- > 0;) {
    if (from_strides[axis] != length || to_strides[axis] != length) break;
    length *= std::exchange(runs[axis], 1);
  }
  const auto width = static_cast<int64_t>(size_of(from.type()));
  for (int64_t run = 0; run < from.size() / length; ++run) {
    copy_elements(from.type(),
                  static_cast<const std::byte*>(from.raw_data()) + offset_of(run, runs, from_strides) * width,
                  static_cast<std::byte*>(to.raw_data()) + offset_of(run, runs, to_strides) * width, length);
  }
}

void copy_runs(const Tensor& from, RunPlaces source, Tensor& to, RunPlaces target, int64_t count,
               int64_t length) {
  const auto width = static_cast<int64_t>(size_of(from.type()));
  for (int64_t i = 0; i < count && length > 0; ++i) {
    copy_elements(from.type(),
                  static_cast<const char*>(from.raw_data()) + (source.start + i * source.stride) * width,
                  static_cast<char*>(to.raw_data()) + (target.start + i * target.stride) * width, length);
  }
}

Extent::Extent(const Tensor& tensor) : space(tensor.space()) {
  if (tensor.size() == 0) return;
  begin = reinterpret_cast<std::uintptr_t>(tensor.raw_data());
  end = begin + tensor.byte_size();
  if (is_device(space)) {
    const std::shared_ptr<DeviceMemory> memory = DeviceMemory::of(space);
    end = begin + (memory->has_handles() ? 1 : memory->bytes_for(tensor));
  }
  if (tensor.is_dense()) return;
  const auto width = static_cast<int64_t>(size_of(tensor.type()));
  const Shape strides = tensor.strides();
  end = begin + width;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    (strides[axis] < 0 ? begin : end) += (tensor.shape()[axis] - 1) * strides[axis] * width;
}

}  // namespace sardonyx
