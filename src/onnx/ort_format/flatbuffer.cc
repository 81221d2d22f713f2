#include "onnx/ort_format/flatbuffer.h"

#include <cstring>

#include "base/error.h"
#include "base/lists.h"

namespace sardonyx::onnx {
namespace {

using Offset = uint32_t;
using FieldOffset = uint16_t;

// A writer shares only names, each among a few nodes.
constexpr uint64_t kMostUnfolding = 16;
constexpr uint64_t kLeastAllowance = uint64_t{4} << 20;
/// Roughly what a table or a string costs once it is read, apart from its content.
constexpr uint64_t kBytesOfTable = 64;
constexpr uint64_t kBytesOfText = 16;

void check(bool condition, std::string_view fault) {
  if (!condition) fail(ErrorCode::kInvalidProtobuf, "{}", fault);
}

}  // namespace

FlatBuffer::FlatBuffer(std::string_view bytes)
    : bytes_(bytes), allowance_(kLeastAllowance + kMostUnfolding * bytes.size()) {}

FlatTable FlatBuffer::root() { return {*this, follow(0)}; }

std::string_view FlatBuffer::slice(uint64_t position, uint64_t size, uint64_t alignment) const {
  check(position <= bytes_.size() && size <= bytes_.size() - position, "a part lies outside the data");
  check(position % alignment == 0, "a part is misaligned");
  return bytes_.substr(position, size);
}

uint64_t FlatBuffer::follow(uint64_t position) const {
  const auto offset = load<Offset>(position);
  check(offset != 0, "an offset leads to itself");
  return position + offset;
}

std::string_view FlatBuffer::vector_at(uint64_t position, uint64_t element_size) {
  const std::string_view elements =
      slice(position + sizeof(Offset), load<Offset>(position) * element_size, 1);
  spend(elements.size());
  return elements;
}

std::string_view FlatBuffer::text_at(uint64_t position) {
  spend(kBytesOfText);
  const std::string_view text = vector_at(position, 1);
  check(load<char>(position + sizeof(Offset) + text.size()) == 0, "a string has no end");
  return text;
}

void FlatBuffer::spend(uint64_t bytes) {
  check(bytes <= allowance_, "its parts refer to each other too often");
  allowance_ -= bytes;
}

FlatTable::FlatTable(FlatBuffer& buffer, uint64_t position) : buffer_(&buffer), position_(position) {
  buffer.spend(kBytesOfTable);
  // One that would lie before the start wraps around, to far past the end.
  const uint64_t layout = position - static_cast<uint64_t>(int64_t{buffer.load<int32_t>(position)});
  const auto size = buffer.load<FieldOffset>(layout);
  check(size >= 2 * sizeof(FieldOffset) && size % sizeof(FieldOffset) == 0, "a table has no valid layout");
  layout_ = buffer.slice(layout, size, 1);
}

std::optional<uint64_t> FlatTable::position_of(int field) const {
  const size_t entry = (2 + field) * sizeof(FieldOffset);
  FieldOffset offset = 0;
  if (entry < layout_.size()) std::memcpy(&offset, &layout_[entry], sizeof offset);
  return offset != 0 ? std::optional(position_ + offset) : std::nullopt;
}

std::string_view FlatTable::text(int field) const {
  const std::optional<uint64_t> position = position_of(field);
  return position ? buffer_->text_at(buffer_->follow(*position)) : std::string_view();
}

std::optional<FlatTable> FlatTable::table(int field) const {
  const std::optional<uint64_t> position = position_of(field);
  return position ? std::optional(FlatTable(*buffer_, buffer_->follow(*position))) : std::nullopt;
}

std::string_view FlatTable::elements(int field, size_t element_size) const {
  const std::optional<uint64_t> position = position_of(field);
  return position ? buffer_->vector_at(buffer_->follow(*position), element_size) : std::string_view();
}

std::vector<int64_t> FlatTable::integers(int field) const {
  const std::string_view stored = elements(field, sizeof(int64_t));
  std::vector<int64_t> values(stored.size() / sizeof(int64_t));
  stored.copy(reinterpret_cast<char*>(values.data()), stored.size());
  return values;
}

std::vector<uint64_t> FlatTable::targets(int field) const {
  const std::string_view offsets = elements(field, sizeof(Offset));
  std::vector<uint64_t> positions;
  for (size_t i = 0; i < offsets.size(); i += sizeof(Offset))
    positions.push_back(buffer_->follow(&offsets[i] - buffer_->bytes_.data()));
  return positions;
}

std::vector<std::string_view> FlatTable::texts(int field) const {
  return transformed(targets(field), [&](uint64_t position) { return buffer_->text_at(position); });
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  return transformed(targets(field), [&](uint64_t position) { return FlatTable(*buffer_, position); });
}

}  // namespace sardonyx::onnx
