#include "sardonyx/value.h"

#include "base/error.h"
#include "tensor/values.h"

namespace sardonyx {

Value Value::sequence(std::vector<Value> items) {
  Value value;
  value.kind_ = Kind::kSequence;
  value.items_ = std::make_shared<std::vector<Value>>(std::move(items));  // A sole owner may take them back.
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  require(keys.rank() == 1 && keys.shape() == values.shape(),
          "a map takes keys and values of rank 1 and equal length, not {} and {}", keys.shape(),
          values.shape());
  std::vector<Value> pair(2);  // A braced list would copy both.
  pair[0] = std::move(keys);
  pair[1] = std::move(values);
  Value value = sequence(std::move(pair));
  value.kind_ = Kind::kMap;
  return value;
}

const std::vector<Value>& Value::items() const {
  if (kind_ != Kind::kSequence) throw_kind_mismatch(Kind::kSequence);
  return *items_;
}

const Tensor& Value::map_keys() const {
  if (kind_ != Kind::kMap) throw_kind_mismatch(Kind::kMap);
  return (*items_)[0].tensor();
}

const Tensor& Value::map_values() const {
  if (kind_ != Kind::kMap) throw_kind_mismatch(Kind::kMap);
  return (*items_)[1].tensor();
}

void Value::throw_kind_mismatch(Kind wanted) const { fail("expected {}, but got {}", wanted, kind_); }

}  // namespace sardonyx
