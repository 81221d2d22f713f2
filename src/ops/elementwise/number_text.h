#pragma once

// Numbers as Cast prints and reads them: `float`, `double`, `int64_t` and `uint64_t`.

#include <string>
#include <string_view>

namespace sardonyx::elementwise {

/// The shortest text that reads back as the same number.
template <class T>
std::string number_text(T value);

template <class T>
T parse_number(std::string_view text);

}  // namespace sardonyx::elementwise
