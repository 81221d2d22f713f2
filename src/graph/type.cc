#include "graph/type.h"

#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {

Type Type::of(const Value& value, bool with_content) {
  Type type;
  switch (value.kind()) {
    case Value::Kind::kNone:
      type.optional = true;
      break;
    case Value::Kind::kMap:
      type = {.kind = Kind::kMap, .element = value.map_values().type(), .key = value.map_keys().type()};
      break;
    case Value::Kind::kSequence:
      if (!value.items().empty()) type = of(value.items().front()).without_shape();
      type.kind = type.kind == Kind::kMap ? Kind::kSequenceOfMaps : Kind::kSequence;
      break;
    case Value::Kind::kTensor:
      type = tensor(value.tensor().type(), to_dims(value.tensor().shape()));
      if (with_content && type.can_track_content()) type.content = to_dims(to_ints(value.tensor()));
  }
  return type;
}

bool Type::can_track_content() const {
  if (!is_tensor() || !(kIndices + kBools).contains(element) || !shape) return false;
  return shape->empty() ||
         (shape->size() == 1 && shape->front().is_number() && shape->front().number() <= kMostContent);
}

Type either_of(const Type& a, const Type& b) {
  Type type = (a.element == ElementType::kUndefined ? b : a).without_shape();
  type.optional = a.optional || b.optional;
  if (a.shape && b.shape && a.rank() == b.rank()) {
    type.shape = a.shape;
    for (size_t axis = 0; axis < a.shape->size(); ++axis) {
      if ((*a.shape)[axis] != (*b.shape)[axis]) (*type.shape)[axis] = Dim::unknown();
    }
  }
  return type;
}

std::string notation_of(const Type& type) {
  std::string text = format("tensor({})", type.element);
  if (type.kind == Type::Kind::kMap || type.kind == Type::Kind::kSequenceOfMaps) {
    text = format("map({},{})", type.key, text);
  }
  if (type.kind == Type::Kind::kSequence || type.kind == Type::Kind::kSequenceOfMaps)
    text = format("seq({})", text);
  return type.optional ? format("optional({})", text) : text;
}

std::string to_text(const Type& type) {
  if (!type.is_tensor()) return notation_of(type);
  return to_text(type.element) + (type.shape ? to_text(*type.shape) : "[...]");
}

}  // namespace sardonyx
