#pragma once

// Normalisation, for float (tuned) and double. Every `y` may be its `x`.

#include "kernels/vector/slices.h"

namespace sardonyx::kernels {

struct Moments {
  double mean;
  double variance;
};

/// The variance is taken about the mean, in a second pass, so a large mean cannot cancel it.
template <class T>
Moments moments_of(const T* x, int64_t count);

/// `y = (x - mean) * factor + bias`.
template <class T>
void rescale(const T* x, T* y, int64_t count, double mean, double factor, double bias);

/// The same on `rows` rows, with numbers for each column.
template <class T>
void rescale_columns(const T* x, T* y, int64_t rows, int64_t columns, const T* means, const T* factors,
                     const T* biases);

/// `y = (x - mean) / sqrt(variance + epsilon) * scale + bias`.
template <class T>
struct Normalization {
  /// If not, the mean counts as zero, as in RMS normalisation.
  bool centered;
  float epsilon;
  /// One for each element of a slice.
  const T* scale;
  /// The same, or null.
  const T* bias;
};

/// Also gives each row's moments, unless `moments` is null.
template <class T>
void normalize_rows(const Normalization<T>& how, const T* x, T* y, int64_t rows, int64_t length,
                    Moments* moments);

/// Normalises every slice. Here the scale and bias have one number for each column if `per_column`.
void normalize_columns(const Normalization<float>& how, bool per_column, const Slices& slices, const float* x,
                       float* y, Workspace& workspace);

}  // namespace sardonyx::kernels
