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
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (is_array(object)) return tensor_from_array(object, input, owners);

  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(value_from_normalized(item, input, owners));
  if (nb::isinstance<nb::tuple>(object)) return Value::map(items.at(0).tensor(), items.at(1).tensor());
  return Value::sequence(std::move(items));
}

nb::list list_from_tensor(const Tensor& tensor) {
  return nb::list(array_from_tensor(tensor).attr("tolist")());
}

nb::dict dict_from(const nb::list& keys, const Value& map) {
  nb::dict result;
  if (map.map_values().type() == ElementType::kFloat) {
    const auto* value = map.map_values().data<float>();
    for (Py_ssize_t i = 0, count = PyList_Size(keys.ptr()); i < count; ++i) {
      if (PyDict_SetItem(result.ptr(), PyList_GetItem(keys.ptr(), i), nb::float_(value[i]).ptr()) < 0)
        throw nb::python_error();
    }
    return result;
  }
  const nb::list values = list_from_tensor(map.map_values());
  for (std::size_t i = 0; i < keys.size(); ++i) result[keys[i]] = values[i];
  return result;
}

/// A classifier's maps share their keys, which are then converted once.
nb::list dicts_from_maps(const std::vector<Value>& maps) {
  nb::list dicts;
  nb::list keys;
  const Tensor* converted = nullptr;
  for (const Value& map : maps) {
    const Tensor& wanted = map.map_keys();
    if (converted == nullptr || converted->raw_data() != wanted.raw_data() ||
        converted->size() != wanted.size()) {
      keys = list_from_tensor(wanted);
      converted = &wanted;
    }
    dicts.append(dict_from(keys, map));
  }
  return dicts;
}

}  // namespace

Value value_from_python(nb::handle object, const ValueInfo& input, std::vector<nb::object>& owners) {
  if (input.element_type != ElementType::kString && is_numeric_array(object))
    return tensor_from_array(object, input.name, owners);
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  const nb::object normalized = nb::module_::import_("sardonyx._conversion")
                                    .attr("normalize")(object, text(input.type), text(input.name));
  return value_from_normalized(normalized, input.name, owners);
}

nb::object value_to_python(Value value) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return value.tensor().space().is_host() ? array_from_tensor(std::move(value))
                                              : nb::cast(Tensor(value.tensor()));
    case Value::Kind::kSequence:
      if (!value.items().empty() && value.items()[0].kind() == Value::Kind::kMap)
        return dicts_from_maps(value.items());
      return list_of(value.items(), value_to_python);
    case Value::Kind::kMap:
      return dict_from(list_from_tensor(value.map_keys()), value);
    case Value::Kind::kNone:
      break;
  }
  return nb::none();
}

}  // namespace sardonyx::python
