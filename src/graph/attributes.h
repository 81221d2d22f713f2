#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "graph/type.h"

namespace sardonyx {

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Type>;

/// A node's attributes, apart from its subgraphs. A getter without a fallback throws if the attribute is
/// missing; every getter throws if it has another type.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes();
  Attributes(std::initializer_list<Entry> entries);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  float real(std::string_view name) const;
  float real(std::string_view name, float fallback) const;
  const std::string& text(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  const Tensor& tensor(std::string_view name) const;
  const Type& type(std::string_view name) const;
  /// An integer attribute that holds an element type's number.
  ElementType element_type(std::string_view name) const;
  ElementType element_type(std::string_view name, ElementType fallback) const;

  /// A missing list is empty.
  const std::vector<int64_t>& integers(std::string_view name) const;
  const std::vector<float>& reals(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;

  /// The enumerator at the position of the attribute's text among `names`. A missing attribute is `fallback`.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> names, Enum fallback) const {
    return has(name) ? static_cast<Enum>(position_among(name, names)) : fallback;
  }

  Attributes& set(std::string name, Attribute value);
  void erase(std::string_view name);

  /// Those of one of the nodes that a fused node stands for: "2.alpha" is the `alpha` of part 2.
  Attributes of_part(size_t part) const;

  /// Sorted by name.
  const std::vector<Entry>& entries() const { return entries_; }

  /// Equal bit for bit.
  bool operator==(const Attributes& other) const;

 private:
  const Attribute* find(std::string_view name) const;
  int position_among(std::string_view name, std::initializer_list<std::string_view> names) const;
  template <class T>
  const T& get(std::string_view name) const;
  template <class T>
  const std::vector<T>& get_list(std::string_view name) const;

  std::vector<Entry> entries_;
};

std::string to_text(const Attributes& attributes);

}  // namespace sardonyx
