#include "onnx/message.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>

#include "base/source_bytes.h"
#include "tensor/bit_packing.h"
#include "tensor/element_types.h"

namespace sardonyx::onnx {
namespace {

constexpr int64_t kSmallestDeferred = 4096;

/// The stored form of some elements; `first` is a multiple of 8. It lies in `buffer` if they need packing.
std::string_view stored_bytes(const Tensor& tensor, int64_t first, int64_t count, std::string& buffer) {
  const size_t width = size_of(tensor.type());
  const char* elements = static_cast<const char*>(tensor.raw_data()) + first * width;
  if (bits_of(tensor.type()) >= 8) return {elements, static_cast<size_t>(count) * width};
  pack_bits(tensor, first, count, buffer);
  return buffer;
}

}  // namespace

Message& Message::integer(uint32_t field, int64_t value) {
  protozero::pbf_writer(bytes_).add_int64(field, value);
  return *this;
}

Message& Message::bytes(uint32_t field, std::string_view value) {
  begin_field(field, std::ssize(value));
  bytes_ += value;
  return *this;
}

Message& Message::integers(uint32_t field, std::span<const int64_t> values) {
  protozero::pbf_writer(bytes_).add_packed_int64(field, values.begin(), values.end());
  return *this;
}

Message& Message::message(uint32_t field, const Message& value) {
  begin_field(field, value.size());
  return fields(value);
}

Message& Message::fields(const Message& value) {
  for (const auto& [position, tensor] : value.deferred_)
    deferred_.push_back({bytes_.size() + position, tensor});
  bytes_ += value.bytes_;
  deferred_size_ += value.deferred_size_;
  return *this;
}

Message& Message::encoded(std::string_view fields) {
  bytes_ += fields;
  return *this;
}

Message& Message::elements(uint32_t field, const Tensor& tensor) {
  begin_field(field, stored_size(tensor.type(), tensor.size()));
  append(tensor);
  return *this;
}

int64_t Message::append_aligned(const Tensor& tensor) {
  constexpr int64_t kCacheLine = 64;
  bytes_.append(round_up(size(), kCacheLine) - size(), '\0');
  const int64_t offset = size();
  append(tensor);
  return offset;
}

void Message::begin_field(uint32_t field, int64_t length) {
  constexpr auto kLengthDelimited = static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&bytes_, field << 3 | kLengthDelimited);
  protozero::add_varint_to_buffer(&bytes_, static_cast<uint64_t>(length));
}

void Message::append(const Tensor& tensor) {
  const int64_t length = stored_size(tensor.type(), tensor.size());
  if (length >= kSmallestDeferred) {
    deferred_.push_back({bytes_.size(), tensor});
    deferred_size_ += length;
  } else {
    std::string buffer;
    bytes_ += stored_bytes(tensor, 0, tensor.size(), buffer);
  }
}

void Message::write(FunctionRef<void(std::string_view)> put, const SourceBytes& source) const {
  constexpr int64_t kPiece = 1 << 20;
  const std::string_view own = bytes_;
  std::string buffer;
  size_t written = 0;
  for (const auto& [position, tensor] : deferred_) {
    put(own.substr(written, position - written));
    written = position;
    for (int64_t first = 0; first < tensor.size(); first += kPiece) {
      const std::string_view piece =
          stored_bytes(tensor, first, std::min(kPiece, tensor.size() - first), buffer);
      put(piece);
      source.evict(piece.data(), piece.size());
    }
  }
  put(own.substr(written));
}

}  // namespace sardonyx::onnx
