// Sequences and maps.

#include <numeric>
#include <tuple>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/type_info.h"
#include "c_api/value.h"
#include "tensor/device_memory.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx::c_api {
namespace {

bool same_type(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Value::Kind::kTensor) return a.tensor().type() == b.tensor().type();
  return a.kind() == Value::Kind::kMap && a.map_keys().type() == b.map_keys().type() &&
         a.map_values().type() == b.map_values().type();
}

/// ONNX Runtime keeps a map sorted by key, with the first of any equal keys, and programs count on that
/// order.
Value sorted_map(const Tensor& keys, const Tensor& values) {
  require(keys.size() == values.size(), "A map cannot have {} keys and {} values.", keys.size(),
          values.size());
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  dispatch(Types<int64_t, std::string>(), keys.type(), [&]<class Key>() {
    const Key* key = keys.data<Key>();
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return std::tie(key[a], a) < std::tie(key[b], b); });
    order.erase(
        std::unique(order.begin(), order.end(), [&](int64_t a, int64_t b) { return key[a] == key[b]; }),
        order.end());
  });
  const auto in_order = [&](const Tensor& from) {
    Tensor to(from.type(), {std::ssize(order)});
    const size_t width = size_of(from.type());
    for (size_t i = 0; i < order.size(); ++i) {
      copy_elements(from.type(), static_cast<const std::byte*>(from.raw_data()) + order[i] * width,
                    static_cast<std::byte*>(to.raw_data()) + i * width, 1);
    }
    return to;
  };
  return Value::map(in_order(keys), in_order(values));
}

OrtValue* create_container(const OrtValue* const* parts, size_t count, ONNXType kind) {
  std::vector<Value> items;
  // Callers may free the memory that they lent as soon as they have the container.
  for (const OrtValue* part : array_without_nulls(parts, count, "values")) {
    const Value given = part->unpacked();
    items.push_back(is_on_device(given) ? given.tensor().copy_to({}) : retained(given));
  }
  if (kind == ONNXType::kMap) {
    require(count == 2, "A map is made of 2 tensors, its keys and its values, but {} were given.", count);
    const Tensor& keys = items[0].tensor();
    const Tensor& values = items[1].tensor();
    require(keys.type() == ElementType::kInt64 || keys.type() == ElementType::kString,
            "A map's keys are int64 or string, not {}.", keys.type());
    require(values.type() == ElementType::kString || bits_of(values.type()) >= 8, "A map cannot hold {}.",
            values.type());
    return new OrtValue(sorted_map(keys, values));
  }
  require(kind == ONNXType::kSequence, "CreateValue makes sequences and maps only.");
  for (const Value& item : items) {
    require(same_type(item, items.front()), "A sequence holds tensors or maps of one type, not {} and {}.",
            items.front(), item);
  }
  return new OrtValue(Value::sequence(std::move(items)));
}

size_t part_count(const OrtValue& value) {
  return value.packed().kind() == Value::Kind::kMap ? 2 : value.packed().items().size();
}

/// A copy of a sequence's item, or of a map's keys (0) or values (1).
OrtValue* copy_part(const OrtValue& container, int index, OrtAllocator* allocator) {
  Value whole = container.packed();
  if (whole.kind() == Value::Kind::kMap) whole = sorted_map(whole.map_keys(), whole.map_values());
  require(index >= 0 && static_cast<size_t>(index) < part_count(container),
          "There is no part {} in {} of {}.", index, whole.kind(), part_count(container));
  const Value part = whole.kind() == Value::Kind::kSequence ? whole.items()[index]
                     : index == 0                           ? whole.map_keys()
                                                            : whole.map_values();
  const OrtValue shared = OrtValue::from_packed(part);
  if (part.kind() == Value::Kind::kMap) return new OrtValue(shared);  // Nothing can write to a map.
  OrtValue copy = create_tensor(allocator != nullptr ? *allocator : default_allocator(), part.tensor().type(),
                                part.tensor().shape());
  copy.copy_from(shared, "");
  return new OrtValue(std::move(copy));
}

}  // namespace

void set_container_slots(Table& table) {
  table.set<slot::CreateValue, create_container>();
  table.set<slot::GetValueCount, part_count>();
  table.set<slot::GetValue, copy_part>();
}

}  // namespace sardonyx::c_api
