#pragma once

#include <string>
#include <vector>

#include "session/config/joined_entries.h"

namespace sardonyx {

struct Placement;

/// How a session came to be as it is: what `sardonyx explain` shows.
struct Explanation {
  /// What was chosen and given up, and why: a sentence each.
  std::vector<std::string> notes;
  std::vector<ConfigEntry> entries;
  const Placement* placement = nullptr;
};

}  // namespace sardonyx
