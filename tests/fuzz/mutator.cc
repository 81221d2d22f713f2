// Edits models field by field. Changing bytes alone would mostly break the encoding, and reach no operator.

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <random>

#include "field_tree.h"
#include "onnx/ort_format/ort_format.h"
#include "session/tooling.h"
#include "tensor/bit_packing.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace sardonyx::fuzz {
namespace {

using enum Kind;

// Numbers of fields in onnx.proto.
constexpr uint32_t kModelGraph = 7, kModelOpset = 8, kOpsetVersion = 2;
constexpr uint32_t kGraphNode = 1, kGraphInitializer = 5, kGraphInput = 11, kGraphOutput = 12;
constexpr uint32_t kNodeInput = 1, kNodeOutput = 2, kNodeOp = 4, kNodeDomain = 7;
constexpr uint32_t kTensorDims = 1, kTensorElement = 2, kTensorString = 6, kTensorName = 8, kTensorRaw = 9;
constexpr uint32_t kValueName = 1, kValueType = 2, kTypeTensor = 1, kTypeElement = 1, kTypeShape = 2;
constexpr uint32_t kShapeDim = 1, kDimValue = 1;

constexpr int64_t kMostElements = 4096;

Shape shape_of(const Field& tensor) {
  Shape shape;
  for (const Field& field : tensor.children) {
    if (field.number == kTensorDims) shape.push_back(field.value);
  }
  return shape;
}

ElementType type_of(Field& tensor) { return element_type_from(tensor.child(kTensorElement, kNumber).value); }

/// An edit that does not apply to the model throws `Error`.
class Mutator {
 public:
  Mutator(std::string_view model, unsigned seed) : model_(parse(model)), random_(seed) {}

  void mutate() {
    using Edit = void (Mutator::*)();
    constexpr Edit kEdits[] = {
        &Mutator::change_attribute,    &Mutator::change_attribute, &Mutator::change_attribute,
        &Mutator::change_element,      &Mutator::change_element,   &Mutator::change_element,
        &Mutator::resize_tensor,       &Mutator::resize_tensor,    &Mutator::resize_everywhere,
        &Mutator::resize_everywhere,   &Mutator::retype,           &Mutator::change_operator,
        &Mutator::change_opset,        &Mutator::rewire,           &Mutator::rewire,
        &Mutator::change_any_leaf,     &Mutator::drop_or_repeat,   &Mutator::drop_or_repeat,
        &Mutator::change_what_is_known};
    (this->*pick(kEdits))();
  }

  /// Takes one part of the other model, or all its graph, fed by a value of this one.
  void take_from(Field other) {
    if (below(2) == 0) {
      const Field& source = *pick(other.all(pick({kNode, kNode, kGraph, kModel})));
      pick(model_.all(source.kind))->children.push_back(pick(source.children));
      return;
    }
    const std::string suffix = std::to_string(below(1000));
    for (Field* name : other.all(kName)) name->bytes += name->bytes.empty() ? "" : suffix;
    Field& added = other.child(kModelGraph, kGraph);
    added.child(kGraphNode, kNode).child(kNodeInput, kName).bytes =
        graph().child(kGraphOutput, kValueInfo).child(kValueName, kName).bytes;
    if (below(2) == 0) graph().erase(kGraphOutput);
    graph().children.insert(graph().children.end(), added.children.begin(), added.children.end());
  }

  std::string result() const { return serialize(model_); }
  size_t below(size_t limit) { return random_() % limit; }

 private:
  template <class Range>
  std::ranges::range_value_t<Range> pick(const Range& choices) {
    require(!std::empty(choices), "there is nothing to choose from");
    return *std::next(std::begin(choices), static_cast<std::ptrdiff_t>(below(std::size(choices))));
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  Field& graph() { return model_.child(kModelGraph, kGraph); }

  int64_t small_size() { return pick<int64_t>({0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 65}); }

  int64_t integer_near(int64_t old) {
    const auto step = static_cast<uint64_t>(below(5) - 2);
    const uint64_t power = uint64_t{1}
                           << pick({7, 8, 15, 16, 20, 24, 29, 30, 31, 32, 40, 56, 61, 62, 63, 63});
    const auto small = static_cast<uint64_t>(small_size());
    return static_cast<int64_t>(
        pick<uint64_t>({old + step, step, small, -small, power, power + step, step - power}));
  }

  float any_float() {
    using Limits = std::numeric_limits<float>;
    const float size = pick({0.0F, 0.1F, 0.5F, 1.0F, 2.5F, 1e-20F, 1e20F, Limits::max(), Limits::denorm_min(),
                             Limits::infinity(), Limits::quiet_NaN(), static_cast<float>(integer_near(0))});
    return below(3) == 0 ? -size : size;
  }

  void change_leaf(Field& field) {
    if (field.kind == kNumber) {
      field.value = integer_near(field.value);
    } else if (field.kind == kFloat) {
      field.value = std::bit_cast<uint32_t>(any_float());
    } else {
      require(!field.is_message(), "it is no leaf");
      const size_t size = field.bytes.size();
      field.bytes.resize(size + 16);
      field.bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(field.bytes.data()), size, size + 16));
    }
  }

  void change_any_leaf() { change_leaf(*pick(model_.all())); }

  void change_attribute() {
    constexpr uint32_t kAttributeName = 1, kAttributeKind = 20;
    std::vector<Field*> values = pick(model_.all(kAttribute))->all();
    std::erase_if(values, [](const Field* field) {
      return field->is_message() || field->number == kAttributeName || field->number == kAttributeKind;
    });
    Field& changed = *pick(values);
    change_leaf(changed);
    // Sizes overflow when all of them are large.
    const bool changes_all = below(6) == 0;
    for (Field* other : values) {
      if (changes_all && other->number == changed.number) other->value = changed.value;
    }
  }

  void change_element() {
    Field& tensor = *pick(model_.all(kTensor));
    const ElementType type = type_of(tensor);
    if (type == ElementType::kString) return change_leaf(*pick(tensor.all(kBytes)));
    std::string& raw = tensor.child(kTensorRaw, kBytes).bytes;
    const size_t width = std::min<size_t>(size_of(type), sizeof(int64_t));
    require(raw.size() >= width, "it is empty");
    char* element = raw.data() + below(raw.size() / width) * width;
    int64_t bits = 0;
    std::memcpy(&bits, element, width);
    bits = type == ElementType::kFloat    ? std::bit_cast<int32_t>(any_float())
           : type == ElementType::kDouble ? std::bit_cast<int64_t>(double{any_float()})
                                          : integer_near(bits);
    std::memcpy(element, &bits, width);
    if (below(6) > 0) return;
    for (size_t start = 0; start + width <= raw.size(); start += width)
      std::memcpy(&raw[start], &bits, width);
  }

  /// Repeats or cuts the elements to fit.
  void set_layout(Field& tensor, ElementType type, const Shape& shape) {
    const int64_t count = element_count(shape);
    require(count <= kMostElements, "it would be too large");
    const std::string name = tensor.child(kTensorName, kName).bytes;
    const std::string old = tensor.child(kTensorRaw, kBytes).bytes;
    tensor.children = {{kTensorName, kName, 0, name}, {kTensorElement, kNumber, static_cast<int64_t>(type)}};
    for (const int64_t size : shape) tensor.children.push_back({kTensorDims, kNumber, size});
    if (type == ElementType::kString) {
      for (int64_t i = 0; i < count; ++i)
        tensor.children.push_back({kTensorString, kBytes, 0, pick({"", "1", "a b", "\xff"})});
    } else {
      std::string& raw = tensor.child(kTensorRaw, kBytes).bytes;
      raw.resize(stored_size(type, count));
      for (size_t i = 0; i < raw.size() && !old.empty(); ++i) raw[i] = old[i % old.size()];
    }
    declare(tensor);
  }

  /// If the tensor is the default of an input, declares that with fixed sizes, open ones or no rank.
  void declare(Field& tensor) {
    const std::string name = tensor.child(kTensorName, kName).bytes;
    for (Field& input : graph().children) {
      if (input.number != kGraphInput || input.child(kValueName, kName).bytes != name) continue;
      input.erase(kValueType);
      Field& type = input.child(kValueType, kType).child(kTypeTensor, kTensorType);
      type.child(kTypeElement, kNumber).value = tensor.child(kTensorElement, kNumber).value;
      const size_t fixed_in_four = below(6);
      if (fixed_in_four == 5) continue;
      Field& shape = type.child(kTypeShape, kShape);
      for (const int64_t size : shape_of(tensor)) {
        Field& dimension = shape.children.emplace_back(Field{kShapeDim, kDimension});
        if (below(4) < fixed_in_four) dimension.child(kDimValue, kNumber).value = size;
      }
    }
  }

  void resize_tensor() {
    Field& tensor = *pick(model_.all(kTensor));
    Shape shape = shape_of(tensor);
    const auto axis = [&](size_t extra) { return static_cast<std::ptrdiff_t>(below(shape.size() + extra)); };
    const size_t choice = shape.empty() ? 0 : below(6);
    if (choice == 0) shape.insert(shape.begin() + axis(1), pick<int64_t>({1, small_size()}));
    if (choice == 1) shape.erase(shape.begin() + axis(0));
    if (choice >= 2) shape[axis(0)] = small_size();
    // An empty tensor may have any other sizes.
    if (choice == 5) shape[axis(0)] = integer_near(0);
    set_layout(tensor, type_of(tensor), shape);
  }

  /// Changes one size wherever it stands, so that operands still fit each other.
  void resize_everywhere() {
    const int64_t old = pick(shape_of(*pick(model_.all(kTensor))));
    const int64_t size = below(4) == 0 ? integer_near(old) : small_size();
    for (Field* tensor : model_.all(kTensor)) {
      Shape shape = shape_of(*tensor);
      std::ranges::replace(shape, old, size);
      if (shape != shape_of(*tensor)) set_layout(*tensor, type_of(*tensor), shape);
    }
  }

  void retype() {
    Field* chosen = pick(model_.all(kTensor));
    const ElementType old = type_of(*chosen);
    const ElementType type = element_type_from(static_cast<int64_t>(1 + below(pick({13, 28}))));
    for (Field* tensor : below(2) == 0 ? model_.all(kTensor) : std::vector{chosen}) {
      if (type_of(*tensor) == old) set_layout(*tensor, type, shape_of(*tensor));
    }
  }

  /// Makes an input a constant or the reverse, or declares it anew.
  void change_what_is_known() {
    Field tensor = pick(graph().children);
    require(tensor.number == kGraphInitializer, "it is no initializer");
    const std::string name = tensor.child(kTensorName, kName).bytes;
    std::erase_if(graph().children, [&](Field& input) {
      return input.number == kGraphInput && input.child(kValueName, kName).bytes == name;
    });
    if (below(2) == 0) return;
    graph().children.push_back({kGraphInput, kValueInfo, 0, {}, {{kValueName, kName, 0, name}}});
    declare(tensor);
  }

  /// To any operator, those that only the optimiser and saved models use included.
  void change_operator() {
    static const auto operators = operator_names();
    const auto [domain, name] = pick(operators);
    Field& node = *pick(model_.all(kNode));
    node.child(kNodeOp, kBytes).bytes = name;
    node.child(kNodeDomain, kBytes).bytes = domain;
  }

  void change_opset() {
    model_.child(kModelOpset, kOpset).child(kOpsetVersion, kNumber).value = static_cast<int64_t>(below(30));
  }

  void rewire() {
    const std::string name = below(8) == 0 ? "" : pick(model_.all(kName))->bytes;
    Field& node = *pick(model_.all(kNode));
    const size_t choice = below(6);
    if (choice == 0) {
      node.children.push_back({kNodeInput, kName, 0, name});
    } else if (choice == 1) {
      const std::string added = "extra" + std::to_string(below(100));
      node.children.push_back({kNodeOutput, kName, 0, added});
      graph().children.push_back({kGraphOutput, kValueInfo, 0, {}, {{kValueName, kName, 0, added}}});
    } else if (choice == 2) {
      graph().children.push_back({kGraphOutput, kValueInfo, 0, {}, {{kValueName, kName, 0, name}}});
    } else {
      pick(node.all(kName))->bytes = name;
    }
  }

  void drop_or_repeat() {
    std::vector<Field>& fields =
        pick(model_.all(pick({kNode, kNode, kAttribute, kAttribute, kGraph, pick(model_.all())->kind})))
            ->children;
    require(!fields.empty(), "it is empty");
    const auto place = fields.begin() + static_cast<std::ptrdiff_t>(below(fields.size()));
    if (below(2) == 0) {
      fields.erase(place);
    } else {
      fields.insert(place, Field(*place));
    }
  }

  Field model_;
  std::mt19937 random_;
};

/// Tries edits until one applies and fits. Returns the new size, or 0.
template <class Edit>
size_t write_edited(std::string_view model, unsigned seed, std::span<uint8_t> room, const Edit& edit) {
  for (unsigned attempt = 0; attempt < 8; ++attempt) {
    try {
      Mutator mutator(model, seed + attempt);
      edit(mutator);
      const std::string result = mutator.result();
      if (result.size() > room.size()) continue;
      std::ranges::copy(result, room.begin());
      return result.size();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): another edit may apply.
    }
  }
  return 0;
}

std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const auto edit = [](Mutator& mutator) {
    do {
      mutator.mutate();
    } while (mutator.below(4) == 0);
  };
  // Now and then the bytes change as they are, for the parser's sake. Those of an .ort file always do.
  const bool has_fields = !onnx::is_ort_format(text_of(data, size));
  const size_t edited =
      has_fields && seed % 16 != 0 ? write_edited(text_of(data, size), seed, {data, room}, edit) : 0;
  return edited > 0 ? edited : LLVMFuzzerMutate(data, size, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t room, unsigned seed) {
  // libFuzzer asks as often as it asks for a mutation, but few mixtures are valid.
  if (seed % 4 != 0) return 0;
  return write_edited(text_of(data, size), seed, {out, room},
                      [&](Mutator& mutator) { mutator.take_from(parse(text_of(other, other_size))); });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace sardonyx::fuzz
