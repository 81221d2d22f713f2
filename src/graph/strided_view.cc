#include "graph/strided_view.h"

#include <algorithm>

#include "tensor/shapes.h"

namespace sardonyx {

StridedView StridedView::of(const Dims& source) {
  StridedView view = {std::vector<int64_t>(source.size()), std::vector<Axis>(source.size())};
  for (int64_t axis = 0; axis < std::ssize(source); ++axis) {
    const Dim& size = source[axis];
    if (size != 1) view.axes[axis] = {{axis, 1, size.is_number() ? size.number() : kRest}};
  }
  return view;
}

Dims StridedView::shape(const Dims& source) const {
  require(source.size() == starts.size(), "a view of rank {} cannot read the shape {}", starts.size(),
          source);
  Dims sizes;
  sizes.reserve(axes.size());
  Shape lasts = starts;
  bool may_be_empty = false;
  for (const Axis& axis : axes) {
    Dim size = 1;
    for (const Factor& factor : axis) {
      const Dim extent = factor.extent(source);
      size = size * extent;
      may_be_empty = may_be_empty || !extent.is_number() || extent == 0;
      if (may_be_empty) continue;
      lasts[factor.axis] =
          checked_add(lasts[factor.axis], checked_multiply(extent.number() - 1, factor.step));
    }
    sizes.push_back(size);
  }
  for (size_t axis = 0; !may_be_empty && axis < source.size(); ++axis) {
    require(!source[axis].is_number() || lasts[axis] < source[axis].number(),
            "a view of the shape {} reaches outside the shape {}", sizes, source);
  }
  return sizes;
}

std::optional<StridedView> StridedView::transposed(const std::vector<int64_t>& permutation) const {
  StridedView view = {starts, {axes.rbegin(), axes.rend()}};
  if (permutation.empty()) return view;
  if (permutation.size() != axes.size()) return {};
  for (size_t i = 0; i < axes.size(); ++i) view.axes[i] = axes[normalize_axis(permutation[i], axes.size())];
  return view;
}

std::optional<StridedView> StridedView::reshaped(const Dims& source, const Dims& target) const {
  Axis rest;
  for (const Axis& axis : axes) rest.insert(rest.end(), axis.begin(), axis.end());
  StridedView view = {starts, std::vector<Axis>(target.size())};
  for (size_t axis = target.size(); axis-- > 0;) {
    Axis& taken = view.axes[axis];
    for (Dim missing = target[axis]; missing != 1;) {
      if (rest.empty() || missing == 0) return {};
      Factor& next = rest.back();
      const Dim extent = next.extent(source);
      if (extent == 0) return {};
      if (const Dim outer = floor_div(missing, extent); outer * extent == missing) {
        taken.insert(taken.begin(), next);
        rest.pop_back();
        missing = outer;
      } else if (missing.is_number() && floor_div(extent, missing) * missing == extent) {
        taken.insert(taken.begin(), {next.axis, next.step, missing.number()});
        next.step = checked_multiply(next.step, missing.number());
        if (next.size != kRest) next.size /= missing.number();
        missing = 1;
      } else {
        return {};
      }
    }
  }
  if (!rest.empty()) return {};
  return view;
}

std::optional<StridedView> StridedView::expanded(const Dims& source, const Dims& target) const {
  if (target.size() != axes.size() || source.empty()) return {};
  const Dims sizes = shape(source);
  StridedView view = *this;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (sizes[axis] == target[axis]) continue;
    if (!axes[axis].empty() || !target[axis].is_number()) return {};
    view.axes[axis] = {{0, 0, target[axis].number()}};
  }
  return view;
}

std::optional<StridedView> StridedView::narrowed(size_t axis, int64_t start, int64_t size) const {
  if (axes[axis].size() != 1) return {};
  const Factor& factor = axes[axis].front();
  if (start < 0 || size < 1 || start >= factor.size || size > factor.size - start) return {};
  StridedView view = *this;
  view.starts[factor.axis] += start * factor.step;
  view.axes[axis].front().size = size;
  if (size == 1) view.axes[axis].clear();
  return view;
}

bool StridedView::ends_in_matrices() const {
  return axes.size() >= 2 && axes.back().size() <= 1 && axes[axes.size() - 2].size() <= 1;
}

std::vector<int64_t> StridedView::encoded() const {
  std::vector<int64_t> numbers = starts;
  numbers.insert(numbers.begin(), std::ssize(starts));
  for (const Axis& axis : axes) {
    numbers.push_back(std::ssize(axis));
    for (const Factor& factor : axis) numbers.insert(numbers.end(), {factor.axis, factor.step, factor.size});
  }
  return numbers;
}

StridedView StridedView::decode(const std::vector<int64_t>& numbers) {
  auto position = numbers.begin();
  const auto next = [&](int64_t least, int64_t most = std::numeric_limits<int64_t>::max()) {
    require(position != numbers.end() && *position >= least && *position <= most, "{} describes no view",
            numbers);
    return *position++;
  };
  StridedView view;
  view.starts.resize(next(0, kMaxRank));
  for (int64_t& start : view.starts) start = next(0);
  while (position != numbers.end()) {
    for (Factor& factor : view.axes.emplace_back(next(0, kMaxRank))) {
      factor.axis = next(0, std::ssize(view.starts) - 1);
      factor.step = next(0);
      factor.size = next(factor.step == 0 ? 0 : kRest);
    }
  }
  return view;
}

}  // namespace sardonyx
