#include "graph/cell.h"

#include "graph/device_slot.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {

void Cell::reshape(ElementType type, const Shape& shape) {
  if (value_.kind() == Value::Kind::kTensor && tensor().type() == type && tensor().shape() == shape) return;
  require(type != ElementType::kUndefined, "a tensor has no element type");
  TensorAccess::set_layout(tensor(), type, shape, element_count(shape));
  TensorAccess::make_tensor(value_);
  bytes_ = tensor().byte_size();
  holds_strings_ = type == ElementType::kString;
  notify_watchers();
}

void Cell::place_in_own_buffer() {
  std::shared_ptr<const void>& owner = TensorAccess::owner(tensor());
  owner.reset();
  // It may have held a growing cache.
  if (!tensor().is_dense() && TensorAccess::take_strides(tensor(), Tensor())) notify_watchers();
  if (destination_ != nullptr && destination_->type() == tensor().type() &&
      destination_->size() == tensor().size()) {
    TensorAccess::set_space(tensor(), destination_->space());
    return TensorAccess::set_data(tensor(), destination_->raw_data());
  }
  if (kHasDevices && device_slot_ != nullptr) return device_slot_->place(tensor());
  if (holds_strings_ || pool_ == nullptr) {
    share_elements(Tensor(tensor().type(), tensor().shape()));
    return;
  }
  owner = pool_->take(bytes_);
  TensorAccess::set_data(tensor(), owner.get());
}

void Cell::assign(const Value& value) {
  if (value.kind() == Value::Kind::kTensor) {
    reshape(value.tensor().type(), value.tensor().shape());
    share_elements(value.tensor());
    if (TensorAccess::take_strides(tensor(), value.tensor())) notify_watchers();
  } else {
    value_ = value;
    notify_watchers();
  }
}

}  // namespace sardonyx
