#include "graph/attributes.h"

#include <algorithm>
#include <bit>

#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

// In the order of `Attribute`'s alternatives.
constexpr const char* kKindNames[] = {
    "an integer",         "a float",          "a string",          "a tensor",
    "a list of integers", "a list of floats", "a list of strings", "a type"};

bool same_bits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }
bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(a, b, [](float x, float y) { return same_bits(x, y); });
}
bool same_bits(const Tensor& a, const Tensor& b) { return identical(a, b); }
template <class T>
bool same_bits(const T& a, const T& b) {
  return a == b;
}

std::string brief(const Tensor& tensor) { return to_text(Value(tensor)); }
template <class T>
std::string brief(const T& value) {
  return format("{}", value);
}
template <class T>
std::string brief(const std::vector<T>& list) {
  constexpr size_t kLongestShown = 12;
  if (list.size() > kLongestShown) return format("[{} items]", list.size());
  return format("[{}]", transformed(list, [](const T& item) { return brief(item); }));
}

}  // namespace

// Out of line, since every operator's file would otherwise compile the variant's copying and destruction.
Attributes::Attributes() = default;
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) set(entry.first, entry.second);
}

const Attribute* Attributes::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry != entries_.end() ? &entry->second : nullptr;
}

template <class T>
const T& Attributes::get(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) fail("the attribute '{}' is required", name);
  const T* value = std::get_if<T>(attribute);
  if (value == nullptr) {
    fail("the attribute '{}' must be {}, but is {}", name, kKindNames[Attribute(T{}).index()],
         kKindNames[attribute->index()]);
  }
  return *value;
}

template <class T>
const std::vector<T>& Attributes::get_list(std::string_view name) const {
  static constinit const std::vector<T> kEmpty;
  return has(name) ? get<std::vector<T>>(name) : kEmpty;
}

int64_t Attributes::integer(std::string_view name) const { return get<int64_t>(name); }
int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}
float Attributes::real(std::string_view name) const { return get<float>(name); }
float Attributes::real(std::string_view name, float fallback) const {
  return has(name) ? real(name) : fallback;
}
const std::string& Attributes::text(std::string_view name) const { return get<std::string>(name); }
std::string Attributes::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : std::string(fallback);
}
const Tensor& Attributes::tensor(std::string_view name) const { return get<Tensor>(name); }
const Type& Attributes::type(std::string_view name) const { return get<Type>(name); }
ElementType Attributes::element_type(std::string_view name) const { return element_type_from(integer(name)); }
ElementType Attributes::element_type(std::string_view name, ElementType fallback) const {
  return integer(name, 0) != 0 ? element_type(name) : fallback;
}
const std::vector<int64_t>& Attributes::integers(std::string_view name) const {
  return get_list<int64_t>(name);
}
const std::vector<float>& Attributes::reals(std::string_view name) const { return get_list<float>(name); }
const std::vector<std::string>& Attributes::texts(std::string_view name) const {
  return get_list<std::string>(name);
}

int Attributes::position_among(std::string_view name, std::initializer_list<std::string_view> names) const {
  const auto* found = std::ranges::find(names, text(name));
  if (found == names.end()) {
    fail("the attribute '{}' is '{}', but must be one of {}", name, text(name),
         std::vector<std::string>(names.begin(), names.end()));
  }
  return static_cast<int>(found - names.begin());
}

Attributes& Attributes::set(std::string name, Attribute value) {
  const auto place = std::ranges::lower_bound(entries_, name, {}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, std::move(name), std::move(value));
  }
  return *this;
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

Attributes Attributes::of_part(size_t part) const {
  const std::string prefix = format("{}.", part);
  Attributes own;
  auto entry = std::ranges::lower_bound(entries_, prefix, {}, &Entry::first);
  for (; entry != entries_.end() && entry->first.starts_with(prefix); ++entry)
    own.set(entry->first.substr(prefix.size()), entry->second);
  return own;
}

bool Attributes::operator==(const Attributes& other) const {
  return std::ranges::equal(entries_, other.entries_, [](const Entry& a, const Entry& b) {
    return a.first == b.first && a.second.index() == b.second.index() &&
           std::visit([&]<class T>(const T& value) { return same_bits(value, std::get<T>(b.second)); },
                      a.second);
  });
}

std::string to_text(const Attributes& attributes) {
  std::vector<std::string> texts;
  for (const auto& [name, attribute] : attributes.entries()) {
    texts.push_back(name + "=" + std::visit([](const auto& value) { return brief(value); }, attribute));
  }
  return to_text(texts);
}

}  // namespace sardonyx
