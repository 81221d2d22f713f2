#include "tensor/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/lists.h"
#include "tensor/element_types.h"
#include "tensor/growing_cache.h"
#include "tensor/narrow_floats.h"
#include "tensor/tensor_access.h"

namespace sardonyx {
namespace {

bool is_narrow_float(ElementType type) { return is_float(type) && bits_of(type) <= 16; }

/// `To` is double or int64_t.
template <class To>
std::vector<To> convert_elements(const Tensor& unaligned) {
  const Tensor tensor = aligned(unaligned);
  const ElementType type = tensor.type();
  std::vector<To> result;
  result.reserve(static_cast<size_t>(tensor.size()));
  const auto append = [&]<class From>(From value) {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
      require(std::abs(value) < 9e18, "{} is not usable as an integer", value);
    }
    result.push_back(static_cast<To>(value));
  };
  const auto* bytes = static_cast<const uint8_t*>(tensor.raw_data());
  if (is_narrow_float(type)) {
    const auto* halves = static_cast<const uint16_t*>(tensor.raw_data());
    for (int64_t i = 0; i < tensor.size(); ++i)
      append(decode_narrow_float(type, is_half(type) ? halves[i] : bytes[i]));
  } else if (bits_of(type) < 8) {
    const int range = 1 << bits_of(type);
    const int sign = type == ElementType::kInt4 || type == ElementType::kInt2 ? range / 2 : 0;
    for (int64_t i = 0; i < tensor.size(); ++i) append(((bytes[i] & (range - 1)) ^ sign) - sign);
  } else {
    dispatch(kNumbers + kBools, type, [&]<class T>() {
      for (const T value : tensor.values<T>()) append(value);
    });
  }
  return result;
}

template <class To>
To convert_single(const Tensor& tensor) {
  require(tensor.size() == 1, "expected a single value, but got a tensor of shape {}", tensor.shape());
  return convert_elements<To>(tensor)[0];
}

/// Rebuilds a container with `copy` applied to each tensor inside.
template <class Copy>
Value with_tensors(const Value& value, const Copy& copy) {
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return copy(value.tensor());
    case Value::Kind::kMap:
      return Value::map(copy(value.map_keys()), copy(value.map_values()));
    case Value::Kind::kSequence:
      return Value::sequence(
          transformed(value.items(), [&](const Value& item) { return with_tensors(item, copy); }));
    default:
      return {};
  }
}

/// Whether every tensor inside is owned, by at most `most_owners`.
bool is_owned(const Value& value, long most_owners) {
  const auto owned = [&](const Tensor& tensor) {
    const long owners = TensorAccess::owner(tensor).use_count();
    return owners > 0 && owners <= most_owners;
  };
  if (most_owners == 1 && TensorAccess::shares_items(value)) return false;
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return owned(value.tensor());
    case Value::Kind::kMap:
      // The maps that ZipMap makes share their tensors with each other, and with nothing else.
      return TensorAccess::owner(value.map_keys()) && TensorAccess::owner(value.map_values());
    case Value::Kind::kSequence:
      return std::ranges::all_of(value.items(),
                                 [&](const Value& item) { return is_owned(item, most_owners); });
    default:
      return true;
  }
}

}  // namespace

std::string to_text(Value::Kind kind) {
  constexpr const char* kNames[] = {"no value", "a tensor", "a sequence", "a map"};
  return kNames[static_cast<int>(kind)];
}

std::string to_text(const Value& value) {
  if (value.kind() != Value::Kind::kTensor) return to_text(value.kind());
  return format("{}{}", value.tensor().type(), value.tensor().shape());
}

std::vector<double> to_doubles(const Tensor& tensor) { return convert_elements<double>(tensor); }
std::vector<int64_t> to_ints(const Tensor& tensor) { return convert_elements<int64_t>(tensor); }
double to_double(const Tensor& tensor) { return convert_single<double>(tensor); }
int64_t to_int(const Tensor& tensor) { return convert_single<int64_t>(tensor); }

void store_real(double value, Tensor& to, int64_t i) {
  const ElementType type = to.type();
  if (is_half(type)) {
    static_cast<uint16_t*>(to.raw_data())[i] = encode_narrow_float(type, value);
  } else if (is_narrow_float(type)) {
    static_cast<uint8_t*>(to.raw_data())[i] = static_cast<uint8_t>(encode_narrow_float(type, value));
  } else {
    dispatch(kNumbers + kBools, type, [&]<class T>() { to.data<T>()[i] = real_to_element<T>(value); });
  }
}

Tensor scalar_tensor(ElementType type, double value) {
  Tensor tensor(type, {});
  store_real(value, tensor, 0);
  return tensor;
}

Tensor ints_tensor(const std::vector<int64_t>& values) { return Tensor::of({std::ssize(values)}, values); }

Tensor zeros(ElementType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  if (type != ElementType::kString) std::memset(tensor.raw_data(), 0, tensor.byte_size());
  return tensor;
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  if (a.size() == 0 || a.raw_data() == b.raw_data()) return true;
  if (a.type() == ElementType::kString)
    return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  return std::memcmp(a.raw_data(), b.raw_data(), a.byte_size()) == 0;
}

bool is_aligned(const Tensor& tensor) {
  if (!tensor.space().is_host()) return true;
  const size_t alignment = std::min<size_t>(size_of(tensor.type()), 8);
  return reinterpret_cast<std::uintptr_t>(tensor.raw_data()) % alignment == 0;
}

Tensor aligned(const Tensor& tensor) { return is_aligned(tensor) ? tensor : tensor.clone(); }

Value retained(const Value& value) {
  if (is_owned(value, std::numeric_limits<long>::max())) return value;
  return with_tensors(
      value, [](const Tensor& tensor) { return TensorAccess::owner(tensor) ? tensor : tensor.clone(); });
}

bool is_plain(const Value& value) {
  const auto is_plain_tensor = [](const Tensor& tensor) {
    return tensor.is_dense() && tensor.space().is_host() && !is_growing_cache(tensor);
  };
  if (value.kind() == Value::Kind::kSequence) return std::ranges::all_of(value.items(), is_plain);
  if (value.kind() == Value::Kind::kMap)
    return is_plain_tensor(value.map_keys()) && is_plain_tensor(value.map_values());
  return value.kind() != Value::Kind::kTensor || is_plain_tensor(value.tensor());
}

void make_independent(Value& value) {
  if (is_owned(value, 1) && is_plain(value)) return;
  value = with_tensors(value, [](const Tensor& tensor) { return tensor.copy_to({}); });
}

}  // namespace sardonyx
