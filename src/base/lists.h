#pragma once

// Two ways to make a vector that the standard library has only from C++23 on.

#include <cstdint>
#include <functional>
#include <numeric>
#include <type_traits>
#include <vector>

namespace sardonyx {

/// What `function` makes of each item, in order.
template <class Items, class Function>
auto transformed(const Items& items, const Function& function) {
  std::vector<std::remove_cvref_t<std::invoke_result_t<Function, decltype(*items.begin())>>> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

inline std::vector<std::int64_t> numbers_below(std::size_t count) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace sardonyx
