#pragma once

// Reads a FlatBuffer without generated code. Each offset is checked as it is followed, and not in a pass
// beforehand, since another program may write to a mapped file between the two.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace sardonyx::onnx {

class FlatTable;

/// Its functions, and those of its tables, throw `kInvalidProtobuf` where the bytes are malformed.
class FlatBuffer {
 public:
  explicit FlatBuffer(std::string_view bytes);

  FlatTable root();

 private:
  friend class FlatTable;

  std::string_view slice(uint64_t position, uint64_t size, uint64_t alignment) const;
  template <class T>
  T load(uint64_t position) const {
    T value = {};
    slice(position, sizeof value, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  /// Where the offset at this position leads.
  uint64_t follow(uint64_t position) const;
  std::string_view vector_at(uint64_t position, uint64_t element_size);
  std::string_view text_at(uint64_t position);
  /// Any number of offsets may lead to one place, so a small file could unfold without end.
  void spend(uint64_t bytes);

  std::string_view bytes_;
  uint64_t allowance_;
};

/// Fields go by their position in the schema's table. A string or a vector that is absent reads as empty.
class FlatTable {
 public:
  template <class T>
  T scalar(int field, T fallback = {}) const {
    const std::optional<uint64_t> position = position_of(field);
    return position ? buffer_->load<T>(*position) : fallback;
  }
  std::string_view text(int field) const;
  std::optional<FlatTable> table(int field) const;

  /// The elements of a vector of scalars, as they are stored.
  std::string_view elements(int field, size_t element_size) const;
  std::vector<int64_t> integers(int field) const;
  std::vector<std::string_view> texts(int field) const;
  std::vector<FlatTable> tables(int field) const;

 private:
  friend class FlatBuffer;
  FlatTable(FlatBuffer& buffer, uint64_t position);

  std::optional<uint64_t> position_of(int field) const;
  /// Where the offsets of a vector lead.
  std::vector<uint64_t> targets(int field) const;

  FlatBuffer* buffer_;
  uint64_t position_;
  /// The vtable, which holds its own size, the table's, and then the offset of each field.
  std::string_view layout_;
};

}  // namespace sardonyx::onnx
