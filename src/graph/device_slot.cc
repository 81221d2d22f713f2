#include "graph/device_slot.h"

#include <algorithm>

#include "tensor/tensor_access.h"

namespace sardonyx {
namespace {

/// To replace a buffer means waiting for the device, so small ones are generous.
constexpr size_t kLeastBytes = size_t{4} << 10;
constexpr size_t kLargestDoubled = size_t{1} << 20;
constexpr size_t kLargestWithHeadroom = size_t{256} << 20;

}  // namespace

void DeviceSlot::replace(size_t bytes) {
  // What has grown once, as a decoder's tensors do, will grow again.
  const size_t headroom = capacity_ < kLargestDoubled ? capacity_ : capacity_ / 4;
  const size_t grown = bytes > capacity_ ? std::min(capacity_ + headroom, kLargestWithHeadroom) : 0;
  bytes = std::max({bytes, grown, expected_bytes_, kLeastBytes});
  // Work under way may use the old buffer. One that is still lent is freed by its holder, after a finish.
  if (buffer_.use_count() == 1) queues_.finish();
  buffer_.reset();
  capacity_ = 0;
  buffer_ = memory_->allocate(bytes);
  capacity_ = bytes;
}

void DeviceSlot::place(Tensor& tensor) {
  size_t bytes = 0;
  memory_->blaming([&] { bytes = memory_->bytes_for(tensor); });
  // A small result must not keep a large buffer alive.
  const bool cannot_lend =
      lends_ && (buffer_.use_count() > 1 || capacity_ / 2 > std::max(bytes, kLeastBytes));
  if (!buffer_ || bytes > capacity_ || cannot_lend) replace(bytes);
  TensorAccess::set_data(tensor, buffer_.get());
  TensorAccess::set_space(tensor, memory_->space());
  // The loan has a count of its own, which tells whether a result is held by anything else.
  if (lends_) TensorAccess::owner(tensor) = {buffer_.get(), [buffer = buffer_](void*) {}};
}

}  // namespace sardonyx
