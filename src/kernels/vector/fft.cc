#include "kernels/vector/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/memory_cap.h"

namespace sardonyx::kernels {
namespace {

using Point = Fft::Point;

/// Above this, a butterfly's quadratic cost exceeds that of the chirp.
constexpr int64_t kLargestRadix = 61;
constexpr int64_t kRootCycles = 150;
/// Of one point in a pass over memory that may not have been touched yet.
constexpr int64_t kPointCycles = 30;

Point operator+(const Point& a, const Point& b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
Point operator-(const Point& a, const Point& b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
Point operator*(const Point& a, const Point& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}
Point operator*(const Point& a, Fft::Lanes factor) { return {a.real * factor, a.imaginary * factor}; }
Point conjugate(const Point& a) { return {a.real, -a.imaginary}; }
Point times_i(const Point& a) { return {-a.imaginary, a.real}; }

/// `exp(-2 pi i k / n)`, exact at every quarter turn.
Point root_of_unity(int64_t k, int64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Point root{Fft::Lanes{} + std::cos(angle), Fft::Lanes{} + std::sin(angle)};
  for (int64_t quarter = 0; quarter < 4 * k / n; ++quarter) root = times_i(root);
  return conjugate(root);
}

/// The transform of an odd number of points. Opposite inputs are paired, which halves the products twice.
void odd_butterfly(int64_t radix, const Point* roots, int64_t root_stride, const Point* x, int64_t stride,
                   Point* y) {
  const int64_t half = radix / 2;
  Point sums[kLargestRadix / 2 + 1];
  Point differences[kLargestRadix / 2 + 1];
  y[0] = x[0];
  for (int64_t j = 1; j <= half; ++j) {
    sums[j] = x[j * stride] + x[(radix - j) * stride];
    differences[j] = x[j * stride] - x[(radix - j) * stride];
    y[0] = y[0] + sums[j];
  }
  for (int64_t k = 1; k <= half; ++k) {
    Point even = x[0];
    Point odd{};
    for (int64_t j = 1, turn = k; j <= half; ++j, turn += turn + k < radix ? k : k - radix) {
      even = even + sums[j] * roots[turn * root_stride].real;
      odd = odd + differences[j] * roots[turn * root_stride].imaginary;
    }
    y[k] = even + times_i(odd);
    y[radix - k] = even - times_i(odd);
  }
}

}  // namespace

Fft::Fft(int64_t length, Workspace& workspace) : length_(length) {
  require_room(static_cast<double>(length) * sizeof(Point));
  roots_.reserve(length);
  int64_t rest = length;
  for (; rest % 4 == 0; rest /= 4) radices_.push_back(4);
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
  }
  if (rest > 1) {
    prepare_chirp(workspace);
    return;
  }
  StopChecks checks(workspace);
  for (int64_t k = 0; k < length; ++k) {
    checks.count(kRootCycles);
    roots_.push_back(root_of_unity(k, length));
  }
}

void Fft::prepare_chirp(Workspace& workspace) {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length_ - 1)));
  padded_ = std::make_unique<Fft>(size, workspace);
  filter_.reserve(size);
  workspace.serial_ranges(size, kPointCycles, [&](int64_t /*begin*/, int64_t end) { filter_.resize(end); });
  StopChecks checks(workspace);
  for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k + 1) % (2 * length_), ++k) {
    checks.count(kRootCycles);
    roots_.push_back(root_of_unity(square, 2 * length_));
    filter_[k] = filter_[(size - k) % size] =
        conjugate(roots_[k]) * (Lanes{} + 1 / static_cast<double>(size));
  }
  padded_->transform(filter_.data(), workspace);
}

void Fft::transform_by_chirp(Point* points, Workspace& workspace) const {
  const int64_t size = padded_->length_;
  auto* work = workspace.scratch<Point>(size);
  const auto for_points = [&](int64_t count, const auto& body) {
    workspace.serial_ranges(count, kPointCycles, [&](int64_t begin, int64_t end) {
      for (int64_t k = begin; k < end; ++k) body(k);
    });
  };
  for_points(size, [&](int64_t k) { work[k] = k < length_ ? points[k] * roots_[k] : Point{}; });
  padded_->transform(work, workspace);
  for_points(size, [&](int64_t k) { work[k] = conjugate(work[k] * filter_[k]); });
  padded_->transform(work, workspace);
  for_points(length_, [&](int64_t k) { points[k] = conjugate(work[k]) * roots_[k]; });
}

void Fft::pass(int64_t radix, int64_t done, const Point* x, Point* y, StopChecks& checks) const {
  constexpr int64_t kButterfliesPerCount = 1024;
  const int64_t stride = length_ / radix;
  const Point* roots = roots_.data();
  for (int64_t turn = 0; turn < stride; turn += done) {
    for (int64_t i = 0; i < done; ++i) {
      if (i % kButterfliesPerCount == 0)
        checks.count(std::min(done, kButterfliesPerCount) * radix * (radix + 8));
      const Point* from = x + turn + i;
      Point* to = y + turn * radix + i;
      if (radix == 4) {
        const Point even_sum = from[0] + from[2 * stride];
        const Point even_difference = from[0] - from[2 * stride];
        const Point odd_sum = from[stride] + from[3 * stride];
        const Point odd_difference = times_i(from[stride] - from[3 * stride]);
        to[0] = even_sum + odd_sum;
        to[done] = (even_difference - odd_difference) * roots[turn];
        to[2 * done] = (even_sum - odd_sum) * roots[2 * turn];
        to[3 * done] = (even_difference + odd_difference) * roots[3 * turn];
      } else if (radix == 2) {
        to[0] = from[0] + from[stride];
        to[done] = (from[0] - from[stride]) * roots[turn];
      } else {
        Point results[kLargestRadix];
        odd_butterfly(radix, roots, stride, from, stride, results);
        for (int64_t k = 0; k < radix; ++k) to[k * done] = results[k] * roots[k * turn];
      }
    }
  }
}

void Fft::transform(Point* points, Workspace& workspace) const {
  const ScratchScope scope(workspace);
  if (padded_) return transform_by_chirp(points, workspace);
  Point* from = points;
  auto* to = workspace.scratch<Point>(length_);
  int64_t done = 1;
  StopChecks checks(workspace);
  for (const int64_t radix : radices_) {
    pass(radix, done, from, to, checks);
    std::swap(from, to);
    done *= radix;
  }
  if (from != points) std::copy_n(from, length_, points);
}

}  // namespace sardonyx::kernels
