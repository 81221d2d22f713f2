#include "c_api/value.h"

#include <atomic>
#include <cstring>
#include <mutex>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/device_memory.h"
#include "c_api/stream.h"
#include "c_api/type_info.h"
#include "tensor/bit_packing.h"
#include "tensor/device_memory.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

struct OrtEnv;

namespace sardonyx::c_api {
namespace {

bool is_narrow(ElementType type) { return type != ElementType::kString && bits_of(type) < 8; }

/// How a device holds narrow elements is its provider's matter.
bool is_packed(const Tensor& tensor) { return is_narrow(tensor.type()) && !is_device(tensor.space()); }

size_t byte_count(ElementType type, int64_t count) {
  return static_cast<size_t>(is_narrow(type) ? stored_size(type, count)
                                             : checked_multiply(count, static_cast<int64_t>(size_of(type))));
}

Tensor allocate_packed(ElementType type, Shape shape) {
  if (!is_narrow(type)) return {type, std::move(shape)};
  const auto bytes = std::make_shared<std::string>(byte_count(type, element_count(shape)), '\0');
  return Tensor::borrow(type, std::move(shape), bytes->data(), bytes);
}

Tensor pack(const Tensor& tensor) {
  if (!is_packed(tensor)) return tensor;
  const auto bytes = std::make_shared<std::string>();
  pack_bits(tensor, 0, tensor.size(), *bytes);
  return Tensor::borrow(tensor.type(), tensor.shape(), bytes->data(), bytes);
}

Tensor unpack(const Tensor& tensor) {
  if (!is_packed(tensor)) return tensor;
  return unpack_bits(tensor.type(), tensor.shape(),
                     {static_cast<const char*>(tensor.raw_data()), byte_count(tensor.type(), tensor.size())});
}

/// Applies `convert` to the tensors of narrow elements, which maps never hold.
Value with_narrow_tensors(Value value, Tensor (*convert)(const Tensor&)) {
  if (value.kind() == Value::Kind::kTensor && is_narrow(value.tensor().type()))
    return convert(value.tensor());
  if (value.kind() != Value::Kind::kSequence || value.items().empty()) return value;
  const Value& first = value.items().front();
  if (first.kind() != Value::Kind::kTensor || !is_narrow(first.tensor().type())) return value;
  std::vector<Value> items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) items.emplace_back(convert(item.tensor()));
  return Value::sequence(std::move(items));
}

Shape shape_of(const int64_t* sizes, size_t rank) {
  const std::span given = array_of(sizes, rank, "dimensions");
  element_count(given);  // Refuses a bad shape.
  return {given.begin(), given.end()};
}

Tensor borrow(void* data, size_t size, const int64_t* sizes, size_t rank, ONNXTensorElementDataType type) {
  Tensor tensor = Tensor::borrow(from_c(type), shape_of(sizes, rank), data);
  require(
      tensor.type() != ElementType::kString,
      "A string tensor cannot lie in the caller's memory. Use CreateTensorAsOrtValue and FillStringTensor.");
  const size_t needed = byte_count(tensor.type(), tensor.size());
  require(size >= needed, "{}{} takes {} bytes, but the buffer has {}.", tensor.type(), tensor.shape(),
          needed, size);
  return tensor;
}

OrtValue* adopt(OrtAllocator& deleter, void* data, size_t size, const int64_t* sizes, size_t rank,
                ONNXTensorElementDataType type) {
  const OrtMemoryInfo& memory = info_of(deleter);
  const MemorySpace space = space_of(memory);
  require(deleter.free != nullptr, "The deleter's Free function is null.");
  const Tensor checked =
      borrow(data, size, sizes, rank, type);  // If this fails, the memory stays the caller's.
  return new OrtValue(OrtValue::from_packed(
      Tensor::borrow(checked.type(), checked.shape(), data, {data, Deallocator{&deleter}}).in_space(space),
      memory));
}

void* element_at(OrtValue& value, const int64_t* position, size_t rank) {
  const Tensor& tensor = value.packed().tensor();
  const std::span index = array_of(position, rank, "indices");
  require(!is_device(tensor.space()),
          "The tensor lies in a device's memory. Copy it to the CPU's with CopyTensors.");
  require(tensor.type() != ElementType::kString && !is_narrow(tensor.type()),
          "An element of type {} has no address of its own.", tensor.type());
  require(
      std::ranges::equal(index, tensor.shape(), [](int64_t i, int64_t size) { return i >= 0 && i < size; }),
      "The index {} lies outside the shape {}.", index, tensor.shape());
  size_t offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) offset = offset * tensor.shape()[axis] + index[axis];
  return &value.bytes()[offset * size_of(tensor.type())];
}

void copy_tensors(const OrtEnv& /*environment*/, const OrtValue* const* sources, OrtValue* const* targets,
                  OrtSyncStream* stream, size_t count) {
  array_without_nulls(sources, count, "sources");
  array_without_nulls(targets, count, "destinations");
  // The copies are complete on return, so they need only come after the stream's work.
  if (stream != nullptr) stream->wait();
  for (size_t i = 0; i < count; ++i) targets[i]->copy_from(*sources[i], std::to_string(i));
}

void set_tensor_slots(Table& table) {
  table.set<slot::CreateTensorAsOrtValue>(
      [](OrtAllocator& allocator, const int64_t* sizes, size_t rank, ONNXTensorElementDataType type) {
        return new OrtValue(create_tensor(allocator, from_c(type), shape_of(sizes, rank)));
      });
  table.set<slot::CreateTensorWithDataAsOrtValue>([](const OrtMemoryInfo& memory, void* data, size_t size,
                                                     const int64_t* sizes, size_t rank,
                                                     ONNXTensorElementDataType type) {
    return new OrtValue(
        OrtValue::from_packed(borrow(data, size, sizes, rank, type).in_space(space_of(memory)), memory));
  });
  table.set<slot::CreateTensorWithDataAndDeleterAsOrtValue, adopt>();
  table.set<slot::GetTensorMutableData>([](OrtValue& value) -> void* { return value.bytes().data(); });
  table.set<slot::GetTensorData>([](const OrtValue& value) -> const void* { return value.bytes().data(); });
  table.set<slot::GetTensorSizeInBytes>([](const OrtValue& value) {
    require(value.packed().tensor().type() != ElementType::kString,
            "A string tensor's elements vary in size. Use GetStringTensorDataLength.");
    return value.bytes().size();
  });
  table.set<slot::TensorAt, element_at>();
  table.set<slot::GetTensorMemoryInfo>([](const OrtValue& value) { return &value.memory(); });
  table.set<slot::GetTensorTypeAndShape>([](const OrtValue& value) {
    return new OrtTensorTypeAndShapeInfo(tensor_info_of(value.packed().tensor()));
  });
  table.set<slot::GetTensorElementTypeAndShapeDataReference>(
      [](const OrtValue& value, ONNXTensorElementDataType& type, const int64_t*& sizes, size_t& rank) {
        const Tensor& tensor = value.packed().tensor();
        type = to_c(tensor.type());
        rank = tensor.shape().size();
        sizes = rank > 0 ? tensor.shape().data() : nullptr;
      });
  table.set<slot::CopyTensors, copy_tensors>();
}

}  // namespace

OrtValue create_tensor(OrtAllocator& allocator, ElementType type, Shape shape) {
  const OrtMemoryInfo& memory = info_of(allocator);
  const MemorySpace space = space_of(memory);
  if (is_device(space) && (&allocator == &allocator_of(space) || type == ElementType::kString))
    return OrtValue::from_packed(Tensor(type, std::move(shape), space), memory);
  if (&allocator == &default_allocator() || type == ElementType::kString) {
    return OrtValue::from_packed(allocate_packed(type, std::move(shape)), memory);
  }
  Allocated<std::byte> bytes = allocate<std::byte>(allocator, byte_count(type, element_count(shape)));
  const void* data = bytes.get();
  const std::shared_ptr<std::byte[]> owner = std::move(bytes);
  return OrtValue::from_packed(Tensor::borrow(type, std::move(shape), data, {owner, data}).in_space(space),
                               memory);
}

void set_value_slots(Table& table) {
  set_tensor_slots(table);

  table.set<slot::ReleaseValue, release<OrtValue>>();
  table.set<slot::HasValue>(
      [](const OrtValue& value) -> int { return value.packed().kind() != Value::Kind::kNone; });
  table.set<slot::IsTensor>(
      [](const OrtValue& value) -> int { return value.packed().kind() == Value::Kind::kTensor; });
  table.set<slot::IsSparseTensor>([](const OrtValue& /*value*/) { return 0; });
  table.set<slot::GetValueType>([](const OrtValue& value) { return kind_of(value.packed()); });
  table.set<slot::GetTypeInfo>(
      [](const OrtValue& value) { return new OrtTypeInfo(type_info_of(value.packed())); });
}

}  // namespace sardonyx::c_api

using namespace sardonyx;

struct OrtValue::DenseCopy {
  std::once_flag once;
  std::atomic<bool> is_made = false;
  Tensor tensor;
};

OrtValue::OrtValue(Value value) : packed_(c_api::with_narrow_tensors(std::move(value), c_api::pack)) {
  if (is_on_device(packed_)) {
    memory_ = c_api::memory_info_of(packed_.tensor().space());
  } else if (packed_.kind() == Value::Kind::kTensor && !is_plain(packed_)) {
    dense_copy_ = std::make_shared<DenseCopy>();
  }
}

const Tensor& OrtValue::dense() const {
  if (!dense_copy_) return packed_.tensor();
  std::call_once(dense_copy_->once, [&] {
    dense_copy_->tensor = packed_.tensor().clone();
    dense_copy_->is_made = true;
  });
  return dense_copy_->tensor;
}

std::optional<Tensor> OrtValue::as_destination() const {
  if (packed_.kind() != Value::Kind::kTensor || c_api::is_packed(packed_.tensor())) return std::nullopt;
  return dense();
}

OrtValue OrtValue::from_packed(Value packed, OrtMemoryInfo memory) {
  OrtValue value;
  value.packed_ = std::move(packed);
  value.memory_ = std::move(memory);
  return value;
}

Value OrtValue::unpacked() const {
  if (dense_copy_ && dense_copy_->is_made) return dense();  // The program may have written to it.
  if (packed_.kind() == Value::Kind::kTensor && !c_api::is_narrow(packed_.tensor().type())) {
    return aligned(packed_.tensor());
  }
  return c_api::with_narrow_tensors(packed_, c_api::unpack);
}

std::span<std::byte> OrtValue::bytes() const {
  const Tensor& tensor = dense();
  return {static_cast<std::byte*>(const_cast<void*>(tensor.raw_data())),
          c_api::byte_count(tensor.type(), tensor.size())};
}

void OrtValue::copy_from(const OrtValue& source, std::string_view name) const {
  const Tensor& to = dense();
  const Tensor& from = source.dense();
  require(to.type() == from.type() && to.shape() == from.shape(),
          "The tensor given for '{}' is {}, but must be {}.", name, packed_, source.packed_);
  if (is_device(to.space())) return Tensor(to).copy_from(source.unpacked().tensor());
  if (is_device(from.space())) return copy_from(OrtValue(from.copy_to({})), name);
  if (to.size() == 0 || to.raw_data() == from.raw_data()) return;
  if (to.type() == ElementType::kString) {
    copy_elements(to.type(), from.raw_data(), bytes().data(), to.size());
  } else {
    std::memmove(bytes().data(), from.raw_data(), bytes().size());
  }
}
