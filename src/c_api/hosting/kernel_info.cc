#include "c_api/hosting/kernel_info.h"

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/key_values.h"

namespace sardonyx::c_api {
namespace {

using Info = const OrtKernelInfo&;

/// Libraries tell a missing attribute, and one of another type, by `ORT_FAIL`.
template <class T>
const T& attribute_of(Info info, std::string_view name) {
  const auto& entries = info.attributes->entries();
  const auto entry = std::ranges::find(entries, name, &Attributes::Entry::first);
  if (entry == entries.end()) fail(ErrorCode::kFail, "The node has no attribute '{}'.", name);
  const T* value = std::get_if<T>(&entry->second);
  if (value == nullptr) fail(ErrorCode::kFail, "The attribute '{}' is of another type.", name);
  return *value;
}

template <class T>
T read_number(Info info, std::string_view name) {
  return attribute_of<T>(info, name);
}

/// The caller asks for the size first, with a null `buffer`.
template <class T>
void read_numbers(Info info, std::string_view name, T* buffer, size_t& size) {
  const auto& numbers = attribute_of<std::vector<T>>(info, name);
  const size_t room = std::exchange(size, numbers.size());
  if (buffer != nullptr) std::ranges::copy(numbers, with_room_for(size, buffer, room, "numbers"));
}

void read_texts(Info info, std::string_view name, OrtAllocator* allocator, char*** texts, size_t& count) {
  const auto& value = attribute_of<std::vector<std::string>>(info, name);
  count = value.size();
  if (texts == nullptr) return;
  require(allocator != nullptr, "The allocator must not be null.");
  *texts = allocated_copies(value, *allocator);
}

OrtValue* read_tensor(Info info, std::string_view name, OrtAllocator& allocator) {
  const auto& tensor = attribute_of<Tensor>(info, name);
  OrtValue copy = create_tensor(allocator, tensor.type(), tensor.shape());
  copy.copy_from(OrtValue(tensor), name);
  return new OrtValue(std::move(copy));
}

template <class T>
const T& item_at(const std::vector<T>& items, size_t index) {
  require(index < items.size(), "The index {} is out of range: there are {}.", index, items.size());
  return items[index];
}

template <auto kPorts>
void read_name(Info info, size_t index, char* buffer, size_t& size) {
  copy_sized_text(item_at(info.*kPorts, index).name, buffer, size);
}

template <auto kText>
void read_text(Info info, char* buffer, size_t& size) {
  copy_sized_text(info.*kText, buffer, size);
}

template <auto kPorts>
OrtTypeInfo* read_type(Info info, size_t index) {
  const OrtTensorTypeAndShapeInfo& tensor = item_at(info.*kPorts, index).type;
  if (tensor.element == ElementType::kUndefined)
    fail(ErrorCode::kInvalidGraph, "Input {} is left out.", index);
  return new OrtTypeInfo{.kind = ONNXType::kTensor, .tensor = tensor};
}

void set_node_attribute_slots(Table& table) {
  table.set<slot::KernelInfoGetAttribute_float, read_number<float>>();
  table.set<slot::KernelInfoGetAttribute_int64, read_number<int64_t>>();
  table.set<slot::KernelInfoGetAttribute_string>(
      [](Info info, std::string_view name, char* buffer, size_t& size) {
        copy_sized_text(attribute_of<std::string>(info, name), buffer, size);
      });
  table.set<slot::KernelInfoGetAttribute_tensor, read_tensor>();
  table.set<slot::KernelInfoGetAttributeArray_float, read_numbers<float>>();
  table.set<slot::KernelInfoGetAttributeArray_int64, read_numbers<int64_t>>();
  table.set<slot::KernelInfoGetAttributeArray_string, read_texts>();
}

}  // namespace

ConstantInputs::Copy ConstantInputs::find(size_t input) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = copies_.find(input); known != copies_.end()) return known->second;
  return copy_ ? copies_[input] = copy_(input) : nullptr;
}

void ConstantInputs::forget(size_t input) {
  const std::scoped_lock lock(mutex_);
  copies_[input] = nullptr;
}

void ConstantInputs::close() {
  const std::scoped_lock lock(mutex_);
  copy_ = nullptr;
}

void set_kernel_info_slots(Table& table) {
  set_node_attribute_slots(table);

  table.set<slot::CopyKernelInfo>([](Info info) { return new OrtKernelInfo(info); });
  table.set<slot::ReleaseKernelInfo, release<OrtKernelInfo>>();
  table.set<slot::KernelInfo_GetNodeName, read_text<&OrtKernelInfo::name>>();
  table.set<slot::KernelInfo_GetOperatorDomain, read_text<&OrtKernelInfo::domain>>();
  table.set<slot::KernelInfo_GetOperatorType, read_text<&OrtKernelInfo::op>>();
  table.set<slot::KernelInfo_GetOperatorSinceVersion>([](Info info) { return info.since_version; });
  table.set<slot::KernelInfo_GetInputCount>([](Info info) { return info.inputs.size(); });
  table.set<slot::KernelInfo_GetOutputCount>([](Info info) { return info.outputs.size(); });
  table.set<slot::KernelInfo_GetInputName, read_name<&OrtKernelInfo::inputs>>();
  table.set<slot::KernelInfo_GetOutputName, read_name<&OrtKernelInfo::outputs>>();
  table.set<slot::KernelInfo_GetInputTypeInfo, read_type<&OrtKernelInfo::inputs>>();
  table.set<slot::KernelInfo_GetOutputTypeInfo, read_type<&OrtKernelInfo::outputs>>();
  table.set<slot::KernelInfoGetConstantInput_tensor>(
      [](Info info, size_t index, int& is_constant, const OrtValue*& value) {
        value = info.constants->find(index).get();
        is_constant = value != nullptr ? 1 : 0;
      });
  table.set<slot::KernelInfo_GetLogger>([](Info info) { return &info.host->logger; });
  table.set<slot::KernelInfo_GetConfigEntries>(
      [](Info info) { return new OrtKeyValuePairs(info.host->config); });
  table.set<slot::KernelInfoGetAllocator>(
      [](Info info, OrtMemType type) { return &info.host->allocator_for(type); });
}

}  // namespace sardonyx::c_api
