#include "sample.h"

#include <functional>
#include <numeric>

namespace sardonyx::observer {
namespace {

// Values of ONNXType, ONNXTensorElementDataType and OrtMemoryInfoDeviceType.
constexpr int kTensor = 1, kSequence = 2, kMap = 3, kString = 8, kCpu = 0;

/// By element type, up to those that take less than a byte.
constexpr std::size_t kElementBytes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2, 1, 1, 1, 1};

bool is_on_host(const OrtValue* tensor) {
  int device = kCpu;
  call<void>(slot::MemoryInfoGetDeviceType, ask<const void*>(slot::GetTensorMemoryInfo, tensor), &device);
  return device == kCpu;
}

}  // namespace

void Sample::add(std::string_view name, const OrtValue* value) {
  add_text(name);
  add_value(value);
}

void Sample::append(const Sample& other) {
  pieces_.insert(pieces_.end(), other.pieces_.begin(), other.pieces_.end());
  owners_.insert(owners_.end(), other.owners_.begin(), other.owners_.end());
}

void Sample::add_value(const OrtValue* value) {
  if (value == nullptr || ask<int>(slot::HasValue, value) == 0) return add_header("none", {});
  switch (ask<int>(slot::GetValueType, value)) {
    case kTensor:
      return add_tensor(value);
    case kSequence:
      return add_items("sequence", value);
    case kMap:
      return add_items("map", value);  // Its keys and its values.
    default:
      throw Unreadable();
  }
}

void Sample::add_items(std::string_view kind, const OrtValue* value) {
  const auto count = static_cast<std::int64_t>(ask<std::size_t>(slot::GetValueCount, value));
  add_header(kind, {&count, 1});
  void* allocator = ask<void*>(slot::GetAllocatorWithDefaultOptions);
  for (int i = 0; i < count; ++i) {
    const auto item = owned(ask<OrtValue*>(slot::GetValue, value, i, allocator), slot::ReleaseValue);
    owners_.push_back(item);
    add_value(item.get());
  }
}

void Sample::add_tensor(const OrtValue* value) {
  const auto info =
      owned(ask<void*>(slot::GetTensorTypeAndShape, value), slot::ReleaseTensorTypeAndShapeInfo);
  const int type = ask<int>(slot::GetTensorElementType, info.get());
  if (type <= 0 || type >= std::ssize(kElementBytes) || !is_on_host(value)) throw Unreadable();

  std::vector<std::int64_t> numbers(1 + ask<std::size_t>(slot::GetDimensionsCount, info.get()), type);
  const std::span shape = std::span(numbers).subspan(1);
  check(slot::GetDimensions, info.get(), shape.data(), shape.size());
  add_header("tensor", numbers);
  const auto count = std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
  if (count == 0) return;
  if (type == kString) return add_strings(value, count);
  pieces_.push_back({ask<void*>(slot::GetTensorMutableData, value), count * kElementBytes[type]});
}

void Sample::add_strings(const OrtValue* value, std::size_t count) {
  std::string content(ask<std::size_t>(slot::GetStringTensorDataLength, value), '\0');
  std::vector<std::size_t> starts(count + 1, content.size());
  check(slot::GetStringTensorContent, value, content.data(), content.size(), starts.data(), count);
  for (std::size_t i = 0; i < count; ++i)
    add_text(std::string_view(content).substr(starts[i], starts[i + 1] - starts[i]));
}

void Sample::add_text(std::string_view text) {
  add_copy("text " + std::to_string(text.size()) + "\n" + std::string(text));
}

void Sample::add_header(std::string_view kind, std::span<const std::int64_t> numbers) {
  std::string line(kind);
  for (const std::int64_t number : numbers) line += " " + std::to_string(number);
  add_copy(line + "\n");
}

void Sample::add_copy(std::string bytes) {
  const auto copy = std::make_shared<std::string>(std::move(bytes));
  owners_.push_back(copy);
  pieces_.push_back({copy->data(), copy->size()});
}

}  // namespace sardonyx::observer
