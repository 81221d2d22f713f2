#pragma once

#include <algorithm>
#include <span>

#include "base/integers.h"

namespace sardonyx {

/// Calls `visit` with each token that, put after `tokens`, would end a series of `size` that they hold
/// already.
template <class Token, class Visit>
void for_each_repeating_token(std::span<const Token> tokens, int64_t size, const Visit& visit) {
  if (size > std::ssize(tokens)) return;
  const std::span<const Token> ending = tokens.last(size - 1);
  for (int64_t start = 0; start + size <= std::ssize(tokens); ++start) {
    if (std::ranges::equal(ending, tokens.subspan(start, size - 1))) visit(tokens[start + size - 1]);
  }
}

}  // namespace sardonyx
