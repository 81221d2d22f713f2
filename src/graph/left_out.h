#pragma once

#include <string_view>

namespace sardonyx {

/// Whether the full build has this operator and this one, being reduced, has not.
bool is_left_out(std::string_view domain, std::string_view name);

/// The names of those operators, each between blanks and after its domain and a colon. The build generates
/// this.
std::string_view left_out_ops();

}  // namespace sardonyx
