#include "c_api/hosting/attributes.h"

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/value.h"

enum class OrtOpAttrType : int {
  kUndefined,
  kInt,
  kInts,
  kFloat,
  kFloats,
  kString,
  kStrings,
  kGraph,
  kTensor
};

namespace sardonyx::c_api {
namespace {

OrtOpAttrType type_of(const OrtOpAttr& attribute) {
  using enum OrtOpAttrType;
  // In the order of `Attribute`'s alternatives.
  constexpr OrtOpAttrType kTypes[] = {kInt, kFloat, kString, kTensor, kInts, kFloats, kStrings, kUndefined};
  static_assert(std::size(kTypes) == std::variant_size_v<Attribute>);
  return attribute.value ? kTypes[attribute.value->index()] : kGraph;
}

/// A single string has no terminator; each of a list has.
struct AttributeBytes {
  template <class T>
  std::string operator()(const T& value) const {
    if constexpr (std::is_arithmetic_v<T>) {
      return {reinterpret_cast<const char*>(&value), sizeof value};
    } else if constexpr (std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Type>) {
      fail("ReadOpAttr reads only numbers and strings.");
    } else {
      std::string bytes;
      for (const auto& item : value) {
        bytes += (*this)(item);
        if constexpr (std::is_same_v<T, std::vector<std::string>>) bytes += '\0';
      }
      return bytes;
    }
  }
};

void read_attribute(const OrtOpAttr& attribute, OrtOpAttrType type, void* data, size_t room, size_t& size) {
  size = 0;
  require(attribute.value && type == type_of(attribute), "The attribute '{}' cannot be read as that type.",
          attribute.name);
  const std::string bytes = std::visit(AttributeBytes(), *attribute.value);
  size = bytes.size();
  bytes.copy(with_room_for(size, static_cast<char*>(data), room, "bytes"), size);
}

/// `length` counts the items of a list, or the bytes of a string.
Attribute attribute_from(const void* data, int length, OrtOpAttrType type) {
  require(length >= 0, "An attribute cannot have the length {}.", length);
  const auto items = [&]<class T>(size_t count, T /*like*/) {
    const std::span given = array_of(static_cast<const T*>(data), count, "items");
    return std::vector<T>(given.begin(), given.end());
  };
  switch (type) {
    case OrtOpAttrType::kInt:
      return items(1, int64_t()).front();
    case OrtOpAttrType::kInts:
      return items(length, int64_t());
    case OrtOpAttrType::kFloat:
      return items(1, float()).front();
    case OrtOpAttrType::kFloats:
      return items(length, float());
    case OrtOpAttrType::kString:
      return std::string(array_of(static_cast<const char*>(data), length, "bytes").data(), length);
    case OrtOpAttrType::kStrings: {
      const std::span texts = array_without_nulls(static_cast<const char* const*>(data), length, "strings");
      return std::vector<std::string>(texts.begin(), texts.end());
    }
    default:
      fail("CreateOpAttr makes only numbers, strings and lists of those.");
  }
}

}  // namespace

void set_attribute_slots(Table& table) {
  table.set<slot::CreateOpAttr>([](std::string_view name, const void* data, int length, OrtOpAttrType type) {
    return new OrtOpAttr{std::string(name), attribute_from(data, length, type)};
  });
  table.set<slot::ReleaseOpAttr, release<OrtOpAttr>>();
  table.set<slot::OpAttr_GetName>([](const OrtOpAttr& attribute) { return attribute.name.c_str(); });
  table.set<slot::OpAttr_GetType, type_of>();
  table.set<slot::ReadOpAttr, read_attribute>();
  table.set<slot::OpAttr_GetTensorAttributeAsOrtValue>([](const OrtOpAttr& attribute) {
    require(type_of(attribute) == OrtOpAttrType::kTensor, "The attribute '{}' is no tensor.", attribute.name);
    return new OrtValue(std::get<Tensor>(*attribute.value).clone());
  });
}

}  // namespace sardonyx::c_api
