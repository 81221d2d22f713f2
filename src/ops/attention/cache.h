#pragma once

// A cache of keys or values: an operator's past, followed by the new positions, is its present.

#include "graph/attributes.h"
#include "ops/attention/heads.h"

namespace sardonyx {

/// Throws unless input `cache`, if present, has the type of input `like`, or holds such floats in 16 bits.
void require_cache_type(const Inference& node, int like, int cache);

/// The shape of the cache in input `past`, if any, once it holds `added` as well.
Dims appended_dims(const Inference& node, int past, const Dims& added);

/// What becomes of one sequence's positions.
struct Progress {
  /// How many old ones are kept, and how many of the new ones are not padding.
  int64_t past;
  int64_t added;
  /// How many old ones lie before those that are kept.
  int64_t dropped = 0;
};
using ProgressOf = FunctionRef<Progress(int64_t sequence)>;

/// Starts `cache` with each sequence's old positions, leaves room for its new ones, and zeroes the rest. If
/// it is the memory of `past`, what that holds is left alone.
void carry_over(const Heads& past, const Heads& cache, ProgressOf progress, Workspace& workspace);

/// The same, and writes the new positions.
void fill_cache(const Heads& past, const Heads& added, const Heads& cache, ProgressOf progress,
                Workspace& workspace);

/// `past`, which may be null, followed by `added`. They are written to `present` unless that is null.
Heads append_to_cache(const Heads* past, const Heads& added, const Heads* present, Workspace& workspace);

/// How a node makes its presents: as ordinary outputs, or as growing caches if the CPU provider has seen that
/// all their readers can take those.
struct Presents {
  bool grow;

  explicit Presents(const Attributes& attributes);

  /// For a shape rule.
  void set_shape(Inference& node, int output, const Dims& shape) const;
  /// The output, to be filled. It starts with the memory of input `past` if that has room for `added`
  /// positions.
  const Tensor& make(const Args& args, int past, int64_t added, int output) const;
  /// `append_to_cache` for an optional input and output of rank 4.
  Heads append(const Args& args, int past, const Heads& added, int output) const;
};

}  // namespace sardonyx
