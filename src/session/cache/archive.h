#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "graph/type.h"

namespace sardonyx::cache {

/// Writes values, or reads them back: one function lists a type's fields for both. Only the build that wrote
/// the bytes reads them, so they have no tags and no versions.
///
/// A struct takes part through `transfer(Archive&, T&)`. That names the fields in a structured binding, so a
/// new field is a compile error until it is stored too.
class Archive {
 public:
  /// For writing.
  Archive() = default;
  explicit Archive(std::string_view bytes) : is_reading_(true), unread_(bytes) {}

  bool is_reading() const { return is_reading_; }
  const std::string& written() const { return written_; }

  template <class... Ts>
  void operator()(Ts&... values) {
    (one(values), ...);
  }
  template <class T>
  void write(T value) {
    one(value);
  }
  template <class T>
  T read() {
    T value{};
    one(value);
    return value;
  }

 private:
  template <class T>
  static constexpr bool kIsPlain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

  void bytes(void* data, size_t size);
  /// The number that is written, or the one that is read in its place.
  size_t count(size_t written);

  void one(std::string& text);
  void one(std::vector<bool>& flags);
  void one(Tensor& tensor);
  /// It must come before any `Dim`.
  void one(SymbolTable& symbols);
  void one(Dim& size);

  template <class T>
  void one(T& value) {
    if constexpr (kIsPlain<T>) {
      bytes(&value, sizeof value);
    } else {
      transfer(*this, value);
    }
  }

  template <class T>
  void one(std::vector<T>& values) {
    values.resize(count(values.size()));
    if constexpr (kIsPlain<T>) {
      bytes(values.data(), values.size() * sizeof(T));
    } else {
      for (T& value : values) one(value);
    }
  }

  template <class T>
  void one(std::optional<T>& value) {
    if (count(value ? 1 : 0) == 0) return value.reset();
    one(is_reading_ ? value.emplace() : *value);
  }

  template <class First, class Second>
  void one(std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }

  template <class Key, class T>
  void one(std::map<Key, T>& map) {
    std::vector<std::pair<Key, T>> pairs(map.begin(), map.end());
    one(pairs);
    if (is_reading_) map.insert(std::move_iterator(pairs.begin()), std::move_iterator(pairs.end()));
  }

  template <class... Ts>
  void one(std::variant<Ts...>& value) {
    const size_t held = count(value.index());
    size_t index = 0;
    ((index++ == held ? one(is_reading_ ? value.template emplace<Ts>() : std::get<Ts>(value)) : void()), ...);
  }

  bool is_reading_ = false;
  std::string written_;
  std::string_view unread_;
  /// Those that have been read, by their ids less 1.
  std::vector<const DimExpression*> expressions_;
};

void transfer(Archive& archive, Type& type);

}  // namespace sardonyx::cache
