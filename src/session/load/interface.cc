#include "session/load/interface.h"

#include <algorithm>

#include "tensor/values.h"

namespace sardonyx {
namespace {

ValueInfo complete(ValueInfo info, const Type& inferred) {
  if (info.element_type == ElementType::kUndefined) {
    info.type = notation_of(inferred);
    info.element_type = inferred.element;
  }
  if (!inferred.shape) return info;
  if (!info.shape || std::ssize(*info.shape) != inferred.rank()) info.shape.emplace(inferred.shape->size());
  for (size_t axis = 0; axis < inferred.shape->size(); ++axis) {
    const Dim& size = (*inferred.shape)[axis];
    Dimension& dimension = (*info.shape)[axis];
    if (size.is_number()) {
      dimension = {size.number(), {}};
    } else if (const std::string name = to_text(size); !dimension.size && dimension.name.empty()) {
      // An axis carried over from an input goes by that axis's name.
      if (name.find_first_of("?(*+") == std::string::npos) dimension.name = name;
    }
  }
  return info;
}

std::string expectation(const ValueInfo& info) {
  if (!info.shape) return info.type;
  std::vector<std::string> sizes;
  for (const Dimension& axis : *info.shape) {
    sizes.push_back(axis.size ? std::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name);
  }
  return format("{} of shape [{}]", info.type, sizes);
}

bool has_type(const Value& value, Type::Kind kind, const Type& type) {
  switch (kind) {
    case Type::Kind::kTensor:
      return value.kind() == Value::Kind::kTensor && value.tensor().type() == type.element;
    case Type::Kind::kMap:
      return value.kind() == Value::Kind::kMap && value.map_keys().type() == type.key &&
             value.map_values().type() == type.element;
    default:
      const Type::Kind item_kind = kind == Type::Kind::kSequence ? Type::Kind::kTensor : Type::Kind::kMap;
      return value.kind() == Value::Kind::kSequence &&
             std::ranges::all_of(value.items(),
                                 [&](const Value& item) { return has_type(item, item_kind, type); });
  }
}

bool has_shape(const Tensor& tensor, const std::vector<Dimension>& shape) {
  return std::ranges::equal(tensor.shape(), shape, [](int64_t size, const Dimension& axis) {
    return size == axis.size.value_or(size);
  });
}

}  // namespace

Interface::Interface(const onnx::Model& model)
    : inputs(model.inputs), overridable_initializers(model.overridable_initializers) {
  for (size_t i = 0; i < model.graph.inputs().size(); ++i) {
    const bool has_default = i >= inputs.size();
    const ValueInfo& info = has_default ? overridable_initializers[i - inputs.size()] : inputs[i];
    expected_.push_back({info, model.graph.inputs()[i]->type.without_shape(),
                         has_default ? Value(model.defaults[i - inputs.size()]) : Value()});
    input_positions_.emplace(info.name, i);
  }
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    outputs.push_back(complete(model.outputs[i], model.graph.outputs()[i]->type));
    output_positions_.emplace(outputs[i].name, i);
  }
}

size_t Interface::position_among(const Positions& positions, const std::vector<ValueInfo>& listed,
                                 std::string_view name, std::string_view what) {
  if (const auto found = positions.find(name); found != positions.end()) return found->second;
  const std::vector<std::string> names = transformed(listed, &ValueInfo::name);
  fail("The model has no {} named '{}'. Its {}s are: {}.{}", what, name, what, names,
       suggestion(name, names));
}

size_t Interface::input_position(std::string_view name) const {
  return position_among(input_positions_, inputs, name, "input");
}

size_t Interface::output_position(std::string_view name) const {
  return position_among(output_positions_, outputs, name, "output");
}

const Value& Interface::accept(size_t position, const Value& given, Value& scalar) const {
  const auto& [info, type, fallback] = expected_[position];
  const Value& value = given.kind() == Value::Kind::kNone ? fallback : given;
  if (value.kind() == Value::Kind::kNone) {
    if (!type.optional) fail("The input '{}' is missing. Give it a {}.", info.name, expectation(info));
    return value;
  }
  const bool is_tensor = value.kind() == Value::Kind::kTensor;
  const bool right_type = has_type(value, type.kind, type);
  if (right_type && (!is_tensor || !info.shape || has_shape(value.tensor(), *info.shape))) return value;
  if (right_type && info.shape->empty() && value.tensor().size() == 1)
    return scalar = value.tensor().reshaped({});
  fail("The input '{}' must be {}, but is {}{}. {}", info.name, expectation(info),
       notation_of(Type::of(value)), is_tensor ? format(" of shape {}", value.tensor().shape()) : "",
       right_type ? "Reshape it, or export the model with that axis dynamic."
                  : "Convert it: inputs are never converted silently.");
}

}  // namespace sardonyx
