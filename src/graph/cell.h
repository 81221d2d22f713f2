#pragma once

#include <vector>

#include "base/buffer_pool.h"
#include "base/integers.h"
#include "tensor/tensor_access.h"

namespace sardonyx {

class DeviceSlot;

/// Holds one value of a graph during a run.
class Cell {
 public:
  /// Where the elements come from: a slot shared with other cells, or else a new buffer on each run.
  void use_slot(Block* slot) { slot_ = slot; }
  void use_slot(DeviceSlot* slot) { device_slot_ = slot; }
  void use_pool(BufferPool* pool) { pool_ = pool; }
  /// Takes the place of a new buffer, until the next `release`, if it is of the value's type and size. It
  /// must lie in the cell's space.
  void use_destination(const Tensor* destination) { destination_ = destination; }
  /// `stale` is set whenever the value's kind, type, shape or strides change.
  void add_watcher(bool* stale) { watchers_.push_back(stale); }
  void notify_watchers() const {
    for (bool* stale : watchers_) *stale = true;
  }

  const Value& value() const { return value_; }
  Tensor& tensor() { return TensorAccess::tensor(value_); }

  /// Makes this a tensor of that type and shape, as yet without elements.
  void reshape(ElementType type, const Shape& shape);

  /// Finds memory for the elements.
  void place() {
    if (slot_ != nullptr && !holds_strings_) {
      slot_->reserve(bytes_);
      TensorAccess::set_data(tensor(), slot_->data());
    } else {
      place_in_own_buffer();
    }
  }

  /// Takes another tensor's elements under this cell's shape.
  void share_elements(const Tensor& source) {
    TensorAccess::set_data(tensor(), source.raw_data());
    TensorAccess::set_space(tensor(), source.space());
    TensorAccess::owner(tensor()) = TensorAccess::owner(source);
  }

  /// Holds `value` without copying its elements.
  void assign(const Value& value);

  /// Lets go of what the cell keeps alive. The shape stays, so that the next run sees no change.
  void release() {
    destination_ = nullptr;
    if (value_.kind() == Value::Kind::kTensor) {
      TensorAccess::owner(tensor()).reset();
    } else {
      value_ = Value();
    }
  }

  /// Whether anything reads this value.
  bool wanted = true;

 private:
  void place_in_own_buffer();

  Value value_;
  size_t bytes_ = 0;
  bool holds_strings_ = false;
  Block* slot_ = nullptr;
  DeviceSlot* device_slot_ = nullptr;
  BufferPool* pool_ = nullptr;
  const Tensor* destination_ = nullptr;
  std::vector<bool*> watchers_;
};

}  // namespace sardonyx
