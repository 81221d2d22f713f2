#include "c_api/type_info.h"

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx::c_api {
namespace {

using TensorInfo = OrtTensorTypeAndShapeInfo;

// ONNX Runtime numbered these in the order in which it took them up.
constexpr std::pair<ElementType, int> kRenumbered[] = {
    {ElementType::kUint2, 24}, {ElementType::kInt2, 25}, {ElementType::kFloat8E8M0, 26}};

std::shared_ptr<const OrtTypeInfo> boxed(OrtTypeInfo info) {
  return std::make_shared<const OrtTypeInfo>(std::move(info));
}

OrtTypeInfo tensor_type(TensorInfo info) { return {.kind = ONNXType::kTensor, .tensor = std::move(info)}; }

OrtTypeInfo sequence_type(OrtTypeInfo item) {
  return {.kind = ONNXType::kSequence, .sequence = {boxed(std::move(item))}};
}

OrtTypeInfo map_type(ElementType key, OrtTypeInfo value) {
  return {.kind = ONNXType::kMap, .map = {key, boxed(std::move(value))}};
}

ElementType element_named(std::string_view name) {
  for (int number = 1; number <= static_cast<int>(ElementType::kFloat6E3M2); ++number) {
    if (name_of(static_cast<ElementType>(number)) == name) return static_cast<ElementType>(number);
  }
  return ElementType::kUndefined;
}

/// From ONNX's notation, such as "seq(map(int64,tensor(float)))". `innermost` stands for its tensor.
OrtTypeInfo parse(std::string_view notation, const TensorInfo& innermost) {
  const std::string_view inside = notation.substr(notation.find('(') + 1);
  if (notation.starts_with("seq(")) return sequence_type(parse(inside, innermost));
  if (notation.starts_with("optional(")) {
    return {.kind = ONNXType::kOptional, .optional = {boxed(parse(inside, innermost))}};
  }
  if (notation.starts_with("map(")) {
    return map_type(element_named(inside.substr(0, inside.find(','))), tensor_type(innermost));
  }
  return tensor_type(innermost);
}

void set_tensor_info_slots(Table& table) {
  table.set<slot::CreateTensorTypeAndShapeInfo>([] { return new TensorInfo; });
  table.set<slot::ReleaseTensorTypeAndShapeInfo, release<TensorInfo>>();
  table.set<slot::SetTensorElementType>([](TensorInfo& info, ONNXTensorElementDataType type) {
    info.element = type == to_c(ElementType::kUndefined) ? ElementType::kUndefined : from_c(type);
  });
  table.set<slot::SetDimensions>([](TensorInfo& info, const int64_t* sizes, size_t count) {
    const std::span given = array_of(sizes, count, "dimensions");
    // ONNX Runtime's C++ wrapper writes -2 for a size that it goes on to name.
    require(std::ranges::all_of(given, [](int64_t size) { return size >= -2; }),
            "The shape {} is not valid: a size is 0 or more, or -1 if it is unknown.", given);
    info.sizes.assign(given.begin(), given.end());
    std::ranges::replace(info.sizes, -2, -1);
    info.names.resize(count);
    info.has_shape = true;
  });
  table.set<slot::SetSymbolicDimensions>([](TensorInfo& info, const char** names, size_t count) {
    const std::span given = array_without_nulls(names, count, "dimension names");
    info.names.assign(given.begin(), given.end());
    if (count > info.sizes.size()) info.sizes.resize(count, -1);
    info.names.resize(info.sizes.size());
    info.has_shape = true;
  });
  table.set<slot::GetTensorElementType>([](const TensorInfo& info) { return to_c(info.element); });
  table.set<slot::TensorTypeAndShape_HasShape>([](const TensorInfo& info) { return info.has_shape; });
  table.set<slot::GetDimensionsCount>([](const TensorInfo& info) { return info.sizes.size(); });
  table.set<slot::GetDimensions>([](const TensorInfo& info, int64_t* sizes, size_t room) {
    const std::span out = array_of(sizes, std::min(room, info.sizes.size()), "dimensions");
    std::copy_n(info.sizes.begin(), out.size(), out.begin());
  });
  table.set<slot::GetSymbolicDimensions>([](const TensorInfo& info, const char** names, size_t room) {
    const std::span out = array_of(names, std::min(room, info.names.size()), "dimension names");
    for (size_t axis = 0; axis < out.size(); ++axis) out[axis] = info.names[axis].c_str();
  });
  table.set<slot::GetTensorShapeElementCount>([](const TensorInfo& info) {
    const bool known = std::ranges::find(info.sizes, -1) == info.sizes.end();
    return static_cast<size_t>(known ? element_count(info.sizes) : -1);
  });
}

/// A cast gives null for a type of another kind.
template <ONNXType kKind, auto kMember>
auto cast(const OrtTypeInfo& info) {
  return info.kind == kKind ? &(info.*kMember) : nullptr;
}

}  // namespace

ONNXTensorElementDataType to_c(ElementType type) {
  for (const auto& [ours, number] : kRenumbered) {
    if (ours == type) return ONNXTensorElementDataType{number};
  }
  return static_cast<ONNXTensorElementDataType>(type);
}

ElementType from_c(ONNXTensorElementDataType type) {
  for (const auto& [ours, number] : kRenumbered) {
    if (number == static_cast<int>(type)) return ours;
  }
  return element_type_from(static_cast<int>(type));
}

ONNXType kind_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return ONNXType::kTensor;
    case Value::Kind::kSequence:
      return ONNXType::kSequence;
    case Value::Kind::kMap:
      return ONNXType::kMap;
    default:
      return ONNXType::kUnknown;
  }
}

TensorInfo tensor_info_of(const Tensor& tensor) {
  return {tensor.type(), true, tensor.shape(), std::vector<std::string>(tensor.shape().size())};
}

OrtTypeInfo type_info_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return tensor_type(tensor_info_of(value.tensor()));
    case Value::Kind::kMap:
      return map_type(value.map_keys().type(), tensor_type({value.map_values().type()}));
    case Value::Kind::kSequence: {
      OrtTypeInfo item = value.items().empty() ? tensor_type({}) : type_info_of(value.items().front());
      item.tensor = {item.tensor.element};  // Each item has a shape of its own.
      return sequence_type(std::move(item));
    }
    default:
      return {};
  }
}

OrtTypeInfo type_info_of(const ValueInfo& declared) {
  TensorInfo tensor{declared.element_type, declared.shape.has_value()};
  for (const Dimension& axis : declared.shape.value_or(std::vector<Dimension>())) {
    tensor.sizes.push_back(axis.size.value_or(-1));
    tensor.names.push_back(axis.name);
  }
  return parse(declared.type, tensor);
}

void set_type_info_slots(Table& table) {
  set_tensor_info_slots(table);

  table.set<slot::ReleaseTypeInfo, release<OrtTypeInfo>>();
  table.set<slot::GetOnnxTypeFromTypeInfo>([](const OrtTypeInfo& info) { return info.kind; });
  table.set<slot::GetDenotationFromTypeInfo>(
      [](const OrtTypeInfo& /*info*/, const char*& text, size_t& length) {
        text = "";
        length = 0;
      });
  table.set<slot::CastTypeInfoToTensorInfo, cast<ONNXType::kTensor, &OrtTypeInfo::tensor>>();
  table.set<slot::CastTypeInfoToSequenceTypeInfo, cast<ONNXType::kSequence, &OrtTypeInfo::sequence>>();
  table.set<slot::CastTypeInfoToMapTypeInfo, cast<ONNXType::kMap, &OrtTypeInfo::map>>();
  table.set<slot::CastTypeInfoToOptionalTypeInfo, cast<ONNXType::kOptional, &OrtTypeInfo::optional>>();
  table.set<slot::GetSequenceElementType>(
      [](const OrtSequenceTypeInfo& info) { return new OrtTypeInfo(*info.item); });
  table.set<slot::GetMapKeyType>([](const OrtMapTypeInfo& info) { return to_c(info.key); });
  table.set<slot::GetMapValueType>([](const OrtMapTypeInfo& info) { return new OrtTypeInfo(*info.value); });
  table.set<slot::GetOptionalContainedTypeInfo>(
      [](const OrtOptionalTypeInfo& info) { return new OrtTypeInfo(*info.content); });
  // These come only from casts, and belong to their OrtTypeInfo.
  table.set<slot::ReleaseSequenceTypeInfo>([](OrtSequenceTypeInfo* /*info*/) {});
  table.set<slot::ReleaseMapTypeInfo>([](OrtMapTypeInfo* /*info*/) {});
}

}  // namespace sardonyx::c_api
