#pragma once

// Where GroupQueryAttention has its inputs and outputs.

namespace sardonyx::group_query_slots {

enum Input {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kAddedCounts,
};
enum Output { kResult, kPresentKey, kPresentValue, kScores };

}  // namespace sardonyx::group_query_slots
