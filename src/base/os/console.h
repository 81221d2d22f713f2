#pragma once

#include <string>

namespace sardonyx::os {

/// Writes UTF-8 to standard error, so that a terminal shows it as it is meant.
void print_error(const std::string& text);

}  // namespace sardonyx::os
