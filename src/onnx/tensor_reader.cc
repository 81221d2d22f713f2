#include "onnx/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/os/text.h"
#include "onnx/file_kind.h"
#include "onnx/model_folder.h"
#include "onnx/wire.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX files are little-endian");

constexpr size_t kSmallestBorrowed = 4096;
// A sparse tensor is the one thing in a file that may be far larger in memory.
constexpr int64_t kLargestDensified = int64_t{4} << 30;

/// `SourceBytes` outlives every use, so the owner need only say that copies are unnecessary.
Tensor view_of_source(ElementType type, const Shape& shape, const void* data) {
  return Tensor::borrow(type, shape, data, std::make_shared<bool>());
}

Tensor from_raw_bytes(ElementType type, const Shape& shape, std::string_view bytes, bool may_borrow) {
  require(type != ElementType::kString, "strings cannot be stored as raw data");
  const int64_t expected = stored_size(type, element_count(shape));
  require(std::ssize(bytes) == expected, "{}{} takes {} bytes, but {} are stored", type, shape, expected,
          bytes.size());
  if (bits_of(type) < 8) return unpack_bits(type, shape, bytes);
  if (type == ElementType::kBool) {
    Tensor tensor(type, shape);
    std::ranges::transform(bytes, tensor.data<bool>(), [](char byte) { return byte != 0; });
    return tensor;
  }
  const Tensor view = view_of_source(type, shape, bytes.data());
  // Indices are checked and then trusted, so they cannot stay in a file that may be written to.
  const bool may_index = type == ElementType::kInt64 || type == ElementType::kInt32;
  return may_borrow && !may_index && bytes.size() >= kSmallestBorrowed ? view : view.clone();
}

/// The elements in the fields that hold them one by one.
Tensor from_typed_fields(ElementType type, const TensorProto& proto) {
  constexpr uint32_t kFloats = 4, kInt32s = 5, kStrings = 6, kInt64s = 7, kDoubles = 10, kUint64s = 11;
  std::vector<std::string> strings;
  std::string bytes;
  // An integer field holds an element, or a byte of packed ones, in the low bits of each number.
  const size_t width = std::min<size_t>(size_of(type), 8);
  const auto append = [&]<class T>(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), std::is_integral_v<T> ? width : sizeof value);
  };
  for_each_field(proto.message, [&](Field& field) {
    const uint32_t number = field.number();
    if (number == kFloats) field.each<float>(append);
    if (number == kDoubles) field.each<double>(append);
    if (number == kInt32s || number == kInt64s || number == kUint64s) field.each<int64_t>(append);
    if (number == kStrings) strings.emplace_back(field.bytes());
  });
  const int64_t count = element_count(proto.dims);
  if (type != ElementType::kString && bits_of(type) != 6)
    return from_raw_bytes(type, proto.dims, bytes, false);
  const int64_t stored = type == ElementType::kString ? std::ssize(strings) : std::ssize(bytes);
  require(stored == count, "the shape {} takes {} elements, but {} are stored", proto.dims, count, stored);
  return type == ElementType::kString ? Tensor::of(proto.dims, strings)
                                      : Tensor::borrow(type, proto.dims, bytes.data()).clone();
}

size_t external_number(const TensorProto& proto, std::string_view key) {
  const auto entry = proto.external_data.find(key);
  if (entry == proto.external_data.end()) return 0;
  const std::string_view text = entry->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(),
          "its external data's {} '{}' is not a size", key, text);
  return number;
}

}  // namespace

TensorReader::TensorReader(SourceBytes& source, fs::path model_path, fs::path data_folder,
                           const FilesInMemory& files)
    : source_(&source), model_path_(std::move(model_path)), data_folder_(std::move(data_folder)) {
  if (!model_path_.empty())
    data_folder_ = model_path_.has_parent_path() ? model_path_.parent_path() : to_path(".");
  for (const auto& [name, bytes] : files) {
    files_in_memory_[to_path(name).lexically_normal()] =
        source.add({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
}

Tensor TensorReader::read(const TensorProto& proto) {
  try {
    const ElementType type = element_type_from(proto.data_type);
    if (proto.external) return from_raw_bytes(type, proto.dims, external_bytes(proto), true);
    if (proto.raw_data) return from_raw_bytes(type, proto.dims, *proto.raw_data, true);
    return from_typed_fields(type, proto);
  } catch (const Error& error) {
    fail(error.code(), "the tensor '{}' cannot be read: {}", proto.name, error.what());
  }
}

Tensor TensorReader::read(const SparseTensorProto& proto) {
  const Tensor values = aligned(read(proto.values));
  const Tensor index_tensor = read(proto.indices);
  const auto width = static_cast<int64_t>(size_of(values.type()));
  require(element_count(proto.dims) <= (kLargestDensified - densified_bytes_) / width,
          "with '{}' of shape {}, the sparse tensors exceed the limit of {} bytes once dense",
          proto.values.name, proto.dims, kLargestDensified);
  densified_bytes_ += element_count(proto.dims) * width;
  Tensor dense = zeros(values.type(), proto.dims);
  // An index is either one position in the flattened tensor, or a coordinate for each axis.
  const Shape limits = index_tensor.rank() == 1 ? Shape{dense.size()} : proto.dims;
  require(index_tensor.size() == values.size() * std::ssize(limits),
          "the sparse tensor '{}' has {} values but indices of shape {}", proto.values.name, values.size(),
          index_tensor.shape());
  const std::vector<int64_t> indices = to_ints(index_tensor);
  auto index = indices.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      require(*index >= 0 && *index < limit, "the sparse tensor '{}' has the index {}, outside its shape {}",
              proto.values.name, *index, proto.dims);
      position = position * limit + *index++;
    }
    copy_elements(values.type(), static_cast<const char*>(values.raw_data()) + i * width,
                  static_cast<char*>(dense.raw_data()) + position * width, 1);
  }
  return dense;
}

Tensor TensorReader::read_instead(const TensorProto& proto, const Tensor& value) {
  const ElementType type = element_type_from(proto.data_type);
  require(value.type() == type && value.shape() == proto.dims,
          "the initializer '{}' is {}{}, but the one given in its place is {}{}", proto.name, type,
          proto.dims, value.type(), value.shape());
  if (type == ElementType::kString || value.byte_size() < kSmallestBorrowed) return value.clone();
  source_->add({static_cast<const char*>(value.raw_data()), value.byte_size()});
  return view_of_source(type, value.shape(), value.raw_data());
}

std::string_view TensorReader::load_data_file(std::string_view location) {
  const auto given = files_in_memory_.find(to_path(location).lexically_normal());
  if (given != files_in_memory_.end()) return given->second;
  require(files_in_memory_.empty() || !data_folder_.empty(),
          "its data file '{}' is not among those given in memory. Add it under that name", location);
  const std::shared_ptr<const MappedFile> opened = open_data_file(location);
  data_files_.push_back({std::string(location), opened->identity().value_or("")});
  return source_->add(opened);
}

std::string_view TensorReader::external_bytes(const TensorProto& proto) {
  const auto location = proto.external_data.find("location");
  require(location != proto.external_data.end(), "its external data has no location");
  const auto [file, is_new] = external_files_.try_emplace(location->second);
  if (is_new) file->second = load_data_file(location->second);
  const std::string_view bytes = file->second;

  const auto needed =
      saturated_size(stored_size(element_type_from(proto.data_type), element_count(proto.dims)));
  const size_t offset = external_number(proto, "offset");
  // Some writers give a length of 0 for one that they leave open.
  const size_t stated = external_number(proto, "length");
  const size_t length = stated != 0 ? stated : needed;
  const bool is_pointer = bytes.starts_with("version https://git-lfs");
  if (is_pointer) fail("its data file '{}' is {}", location->second, *foreign_file_kind(bytes));
  require(offset <= bytes.size() && length <= bytes.size() - offset,
          "it takes {} bytes at offset {} of '{}', which has only {}. That file is truncated or belongs to "
          "another "
          "model: download both again",
          length, offset, location->second, bytes.size());
  return bytes.substr(offset, length);
}

std::shared_ptr<const MappedFile> TensorReader::open_data_file(std::string_view location) const {
  require(!data_folder_.empty(),
          "its data is in the file '{}', but the model was given as bytes. Load it by path, or set the "
          "config entry "
          "session.model_external_initializers_file_folder_path",
          location);
  const fs::path file = file_in_folder("its data file", location, data_folder_, model_path_);
  if (file.empty()) {
    fail(ErrorCode::kNoSuchFile,
         "its data file '{}' does not exist. Copy or download it along with the model",
         to_utf8(data_folder_ / to_path(location).lexically_normal()));
  }
  require(identity_of(file).has_value(), "its data file '{}' is not a regular file", location);
  auto opened = std::make_shared<MappedFile>(file);
  opened->close();  // A model may have thousands.
  return opened;
}

}  // namespace sardonyx::onnx
