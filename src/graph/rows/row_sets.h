#pragma once

// What the CPU's skipping of rows and its operators agree on. A row is one token of one sequence. A set of
// rows is a `batch x tokens` tensor of bools, or an empty one for all rows, whatever their number.

#include <cstdint>

namespace sardonyx::row_sets {

/// How a node picks rows, by a value that is known before they are computed.
enum class Pick : int64_t {
  /// Where a mask is not 0, or is. Two numbers give its axes of sequences and of tokens, or -1 for none.
  kNonzero,
  kZero,
  /// These tokens of every sequence.
  kTokens,
  /// The same from two values, a Slice's starts and ends. A number gives the place of the tokens in those.
  kTokenRange,
  /// The first axis is the batch, and the rest holds tokens of that sequence.
  kTokensOfEach,
  /// Pairs of a sequence and a token.
  kPairs,
  /// Numbers that count through all sequences.
  kFlatRows,
};

/// A kind of mask besides those of `kernels::ScoreMask`: com.microsoft's flags or lengths, with the fill as
/// the score that padding gets.
inline constexpr int64_t kPaddingMask = -1;

/// A mask that lowers a score by this much hides its key, whatever moderate values the skipped rows hold.
inline constexpr float kCertainGap = 1e30F;
/// One that lowers it by this much means to hide it.
inline constexpr float kIntendedGap = 5000;

}  // namespace sardonyx::row_sets
