#pragma once

#include <memory>
#include <vector>

#include "base/stop_checks.h"

namespace sardonyx::kernels {

/// The discrete Fourier transform of one length, of any size, in double and in O(n log n).
class Fft {
 public:
  /// Signals that are transformed together, one in each lane.
  static constexpr int kSignals = 2;
  using Lanes [[gnu::vector_size(kSignals * sizeof(double))]] = double;
  struct Point {
    Lanes real;
    Lanes imaginary;
  };

  Fft(int64_t length, Workspace& workspace);

  int64_t length() const { return length_; }

  /// Forward, in place and unscaled. Conjugating before and after gives the inverse.
  void transform(Point* points, Workspace& workspace) const;

 private:
  void prepare_chirp(Workspace& workspace);
  void transform_by_chirp(Point* points, Workspace& workspace) const;
  /// One of Stockham's passes, which sort as they go. `done` is the product of the radices so far.
  void pass(int64_t radix, int64_t done, const Point* x, Point* y, StopChecks& checks) const;

  int64_t length_;
  std::vector<int64_t> radices_;
  /// `exp(-2 pi i k / length)`, or for a length with a large prime factor Bluestein's chirp.
  std::vector<Point> roots_;
  /// For the chirp: a longer transform that is quick, and the spectrum of the filter.
  std::unique_ptr<Fft> padded_;
  std::vector<Point> filter_;
};

}  // namespace sardonyx::kernels
