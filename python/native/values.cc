#include "values.h"

#include <string_view>
#include <utility>

#include "arrays.h"
#include "descriptions.h"

namespace sardonyx::python {
namespace {

/// Takes what `sardonyx._conversion.normalize` returns.
Value value_from_normalized(nb::handle object, std::string_view input, std::vector<nb::object>& owners) {
  if (object.is_none()) return {};
  if (is_array(object)) return tensor_from_array(object, input, owners);

  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(value_from_normalized(item, input, owners));
  if (nb::isinstance<nb::tuple>(object)) return Value::map(items.at(0).tensor(), items.at(1).tensor());
  return Value::sequence(std::move(items));
}

nb::dict dict_from_map(const Value& map) {
  const nb::object keys = array_from_tensor(map.map_keys()).attr("tolist")();
  const nb::object values = array_from_tensor(map.map_values()).attr("tolist")();
  nb::dict result;
  for (std::size_t i = 0, count = nb::len(keys); i < count; ++i) result[keys[i]] = values[i];
  return result;
}

}  // namespace

Value value_from_python(nb::handle object, const ValueInfo& input, std::vector<nb::object>& owners) {
  if (is_numeric_array(object)) return tensor_from_array(object, input.name, owners);
  const nb::object normalized = nb::module_::import_("sardonyx._conversion")
                                    .attr("normalize")(object, text(input.type), text(input.name));
  return value_from_normalized(normalized, input.name, owners);
}

nb::object value_to_python(Value value) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return array_from_tensor(std::move(value));
    case Value::Kind::kSequence:
      return list_of(value.items(), value_to_python);
    case Value::Kind::kMap:
      return dict_from_map(value);
    case Value::Kind::kNone:
      break;
  }
  return nb::none();
}

}  // namespace sardonyx::python
