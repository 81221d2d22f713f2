#pragma once

// Checked views of the arrays that C passes as a pointer and a length.

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace sardonyx::c_api {

/// `what` is a plural, such as "input names".
template <class T>
std::span<T> array_of(T* first, size_t count, std::string_view what) {
  require(first != nullptr || count == 0, "There should be {} {}, but their array is null.", count, what);
  return {first, count};
}

/// An array of pointers, none of which is null.
template <class T>
std::span<T> array_without_nulls(T* first, size_t count, std::string_view what) {
  const std::span<T> items = array_of(first, count, what);
  require(std::find(items.begin(), items.end(), nullptr) == items.end(), "One of the {} is null.", what);
  return items;
}

/// Refuses the caller's array unless it has room for `needed` items.
template <class T>
T* with_room_for(size_t needed, T* first, size_t count, std::string_view what) {
  require(count >= needed, "The array has room for {} {}, but there are {}.", count, what, needed);
  return array_of(first, needed, what).data();
}

/// Fills an output whose size the caller asks for first, with a null `buffer`.
inline void copy_sized_text(std::string_view text, char* buffer, size_t& size) {
  const size_t room = std::exchange(size, text.size() + 1);
  if (buffer == nullptr) return;
  text.copy(with_room_for(size, buffer, room, "bytes"), text.size());
  buffer[text.size()] = '\0';
}

}  // namespace sardonyx::c_api
