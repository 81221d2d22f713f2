#include "base/os/console.h"

#include <cstdio>

namespace sardonyx::os {

void print_error(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace sardonyx::os
