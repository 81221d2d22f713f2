#pragma once

#include "kernels/vector/slices.h"

namespace sardonyx::kernels {

/// The largest or smallest of numbers that include a NaN is NaN.
enum class Fold { kSum, kSumOfMagnitudes, kSumOfSquares, kProduct, kMax, kMin };

/// What joins the results of `fold` over several parts.
constexpr Fold joining(Fold fold) { return fold < Fold::kProduct ? Fold::kSum : fold; }

/// One fold of one type on one instruction set.
struct FoldLoops {
  int64_t element_bytes;
  void (*rows)(const void* x, int64_t rows, int64_t length, void* y);
  void (*columns)(const void* x, int64_t length, int64_t stride, int64_t columns, void* y);
};

/// Sums of floats are formed pairwise.
template <Fold kFold>
FoldLoops float_fold_loops();

/// Doubles have every fold but the product. Sums serve uint32_t and uint64_t too, and wrap; the extremes
/// serve int8_t, uint8_t, int32_t and int64_t.
template <Fold kFold, class T>
FoldLoops fold_loops();

/// Folds each slice, none of them empty, into `y` of `outer x inner`. `joiner` is of the `joining` fold.
void fold_slices(const FoldLoops& loops, const FoldLoops& joiner, const Slices& slices, const void* x,
                 void* y, Workspace& workspace);

/// These two finish sums in place, and tell whether all results are finite and, for roots, not tiny.
/// If not, a sum may have left the range of floats.
bool divide_sums(float* sums, int64_t count, float divisor);
bool take_roots(float* sums, int64_t count);
inline constexpr float kSmallestSafeRoot = 1e-15F;

/// Which element of a slice to find. A NaN beats every number.
struct Extreme {
  bool largest = true;
  /// Of several equal ones.
  bool last = false;
};

/// Writes a position for each slice. Slices are not empty, and shorter than 2^24 if they are columns.
void find_extremes(Extreme extreme, const Slices& slices, const float* x, int64_t* positions,
                   Workspace& workspace);

}  // namespace sardonyx::kernels
