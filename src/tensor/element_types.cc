#include "tensor/element_types.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace sardonyx {
namespace {

enum class Family { kOther, kInteger, kFloat };

struct Facts {
  std::string_view name;
  int bits;
  Family family;
};

// Indexed by the type's number.
constexpr auto kFacts = std::to_array<Facts>({
    {"undefined", 8, Family::kOther},
    {"float", 32, Family::kFloat},
    {"uint8", 8, Family::kInteger},
    {"int8", 8, Family::kInteger},
    {"uint16", 16, Family::kInteger},
    {"int16", 16, Family::kInteger},
    {"int32", 32, Family::kInteger},
    {"int64", 64, Family::kInteger},
    {"string", 8 * sizeof(std::string), Family::kOther},
    {"bool", 8, Family::kOther},
    {"float16", 16, Family::kFloat},
    {"double", 64, Family::kFloat},
    {"uint32", 32, Family::kInteger},
    {"uint64", 64, Family::kInteger},
    {"complex64", 64, Family::kOther},
    {"complex128", 128, Family::kOther},
    {"bfloat16", 16, Family::kFloat},
    {"float8e4m3fn", 8, Family::kFloat},
    {"float8e4m3fnuz", 8, Family::kFloat},
    {"float8e5m2", 8, Family::kFloat},
    {"float8e5m2fnuz", 8, Family::kFloat},
    {"uint4", 4, Family::kInteger},
    {"int4", 4, Family::kInteger},
    {"float4e2m1", 4, Family::kFloat},
    {"float8e8m0", 8, Family::kFloat},
    {"uint2", 2, Family::kInteger},
    {"int2", 2, Family::kInteger},
    {"float6e2m3", 6, Family::kFloat},
    {"float6e3m2", 6, Family::kFloat},
});

const Facts& facts_of(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kFacts[index < kFacts.size() ? index : 0];
}

}  // namespace

std::string_view name_of(ElementType type) { return facts_of(type).name; }
std::string to_text(ElementType type) { return std::string(name_of(type)); }
size_t size_of(ElementType type) { return static_cast<size_t>(facts_of(type).bits + 7) / 8; }
int bits_of(ElementType type) { return facts_of(type).bits; }
bool is_float(ElementType type) { return facts_of(type).family == Family::kFloat; }
bool is_integer(ElementType type) { return facts_of(type).family == Family::kInteger; }

ElementType element_type_from(int64_t number) {
  require(number > 0, "{} is not an ONNX element type", number);
  if (number >= std::ssize(kFacts)) {
    fail(ErrorCode::kNotImplemented, "element type number {} is unknown to this version of Sardonyx", number);
  }
  return static_cast<ElementType>(number);
}

void fail_unsupported_type(ElementType type, std::string (*supported)()) {
  fail(ErrorCode::kNotImplemented, "the element type {} is not supported here; supported are {}", type,
       supported());
}

void copy_elements(ElementType type, const void* from, void* to, int64_t count) {
  if (type == ElementType::kString) {
    std::copy_n(static_cast<const std::string*>(from), count, static_cast<std::string*>(to));
  } else if (count > 0) {
    std::memcpy(to, from, static_cast<size_t>(count) * size_of(type));
  }
}

}  // namespace sardonyx
