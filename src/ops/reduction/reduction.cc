#include "ops/reduction/reduction.h"

#include <cmath>
#include <limits>

#include "kernels/vector/reduce.h"
#include "kernels/vector/softmax.h"
#include "ops/kept_types.h"
#include "ops/real_elements.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

constexpr kernels::Fold fold_of(Reducer reducer) {
  switch (reducer) {
    case Reducer::kL1:
      return kernels::Fold::kSumOfMagnitudes;
    case Reducer::kL2:
    case Reducer::kSumSquare:
      return kernels::Fold::kSumOfSquares;
    case Reducer::kProduct:
      return kernels::Fold::kProduct;
    case Reducer::kMax:
      return kernels::Fold::kMax;
    case Reducer::kMin:
      return kernels::Fold::kMin;
    default:
      return kernels::Fold::kSum;
  }
}

/// Whether a kernel has this reduction of `T`. The mean of integers needs a wider sum than theirs.
template <class T>
constexpr bool has_kernel(Reducer reducer) {
  if (std::is_same_v<T, float>) return true;
  if (std::is_same_v<T, double>) return reducer != Reducer::kProduct && reducer != Reducer::kLogSumExp;
  if (reducer == Reducer::kSum) return sizeof(T) > 1;
  return (reducer == Reducer::kMax || reducer == Reducer::kMin) && (std::is_signed_v<T> || sizeof(T) == 1);
}

template <kernels::Fold kFold, class T>
kernels::FoldLoops loops_of() {
  if constexpr (std::is_same_v<T, float>) {
    return kernels::float_fold_loops<kFold>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return kernels::fold_loops<kFold, uint8_t>();
  } else {
    return kernels::fold_loops<kFold, std::conditional_t<kFold == kernels::Fold::kSum, Unsigned<T>, T>>();
  }
}

/// Turns sums into results, in place. False if some sum may have left the range of `T`.
template <Reducer kReducer, class T>
bool finish(T* y, int64_t outputs, int64_t count) {
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  if constexpr (kIsFloat && kReducer == Reducer::kMean)
    return kernels::divide_sums(y, outputs, static_cast<float>(count));
  if constexpr (kIsFloat && kReducer == Reducer::kL2) return kernels::take_roots(y, outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    if constexpr (kReducer == Reducer::kMean) y[i] /= static_cast<T>(count);
    if constexpr (kReducer == Reducer::kL2) y[i] = std::sqrt(y[i]);
    if constexpr (kReducer == Reducer::kLogSum) y[i] = std::log(y[i]);
  }
  return kReducer != Reducer::kL2 && kReducer != Reducer::kLogSumExp;
}

}  // namespace

Reduction::Reduction(const Shape& shape, const std::vector<bool>& reduced) {
  const Shape strides = strides_of(shape);
  const Axes* previous = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    Axes& axes = reduced[axis] ? reduced_ : kept_;
    if (&axes != previous) {
      axes.sizes.push_back(1);
      axes.strides.push_back(0);
    }
    axes.sizes.back() *= shape[axis];
    axes.strides.back() = strides[axis];
    previous = &axes;
  }
  if (reduced_.sizes.empty()) reduced_ = {{1}, {1}};
  count_ = product(reduced_.sizes, 0, reduced_.sizes.size());
  int64_t left = element_count(shape);
  for (size_t i = 0; i < reduced_.sizes.size() && left > 0; ++i) {
    left /= reduced_.sizes[i];
    passes_.push_back({left / reduced_.strides[i], reduced_.sizes[i], reduced_.strides[i]});
  }
}

template <class Total, class T, class Step>
Total Reduction::accumulate(const T* x, Total total, const Step& step, StopChecks& checks) const {
  constexpr int64_t kPiece = 1 << 16;
  const int64_t length = reduced_.sizes.back();
  const int64_t stride = reduced_.strides.back();
  for (int64_t done = 0; done < count_; done += length) {
    const T* run = x + offset_of(done, reduced_.sizes, reduced_.strides);
    for (int64_t i = 0; i < length;) {
      const int64_t end = std::min(length, i + kPiece);
      checks.count(10 * (end - i));
      for (; i < end; ++i) total = step(total, run[i * stride]);
    }
  }
  return total;
}

template <Reducer kReducer, class T>
T Reduction::reduce_one(const T* x, int64_t output, StopChecks& checks) const {
  using Limits = std::numeric_limits<T>;
  constexpr bool kReal = std::is_floating_point_v<T>;
  // Integers are added and multiplied as unsigned ones, which wrap around.
  using Wide = std::conditional_t<kReal, double, uint64_t>;
  if (count_ > 0) x += offset_of(output, kept_.sizes, kept_.strides);

  const auto extreme = [&](bool largest) {
    const T low = kReal ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
    const T high = kReal ? Limits::infinity() : Limits::max();
    return accumulate(
        x, largest ? low : high,
        [&](T best, T value) {
          if constexpr (kReal) {
            if (std::isnan(value)) return value;
          }
          return (largest ? value > best : value < best) ? value : best;
        },
        checks);
  };
  if (kReducer == Reducer::kMax || kReducer == Reducer::kMin) return extreme(kReducer == Reducer::kMax);
  if constexpr (sizeof(T) == 1) {
    fail("only the largest or smallest of {} elements can be taken", kElementTypeOf<T>);
  } else {
    const auto sum = [&](const auto& term) {
      return accumulate(
          x, decltype(term(T{})){}, [&](auto total, T value) { return total + term(value); }, checks);
    };
    switch (kReducer) {
      case Reducer::kProduct:
        return static_cast<T>(accumulate(
            x, Wide{1}, [](Wide total, T value) { return total * static_cast<Wide>(value); }, checks));
      case Reducer::kL1:
        return static_cast<T>(
            sum([](T value) { return value > 0 ? static_cast<Wide>(value) : 0 - static_cast<Wide>(value); }));
      case Reducer::kSumSquare:
        return static_cast<T>(
            sum([](T value) { return static_cast<Wide>(value) * static_cast<Wide>(value); }));
      case Reducer::kL2: {
        const double root = std::sqrt(sum([](double value) { return value * value; }));
        if (sizeof(T) < 8 || !kReal || std::isnan(root) || (root > 1e-150 && root < 1e150))
          return real_to_element<T>(root);
        return real_to_element<T>(
            accumulate(x, 0.0, [](double total, double value) { return std::hypot(total, value); }, checks));
      }
      case Reducer::kLogSumExp: {
        const auto largest = static_cast<double>(extreme(true));
        if (!std::isfinite(largest)) return real_to_element<T>(largest);
        return real_to_element<T>(largest +
                                  std::log(sum([&](double value) { return std::exp(value - largest); })));
      }
      default:
        break;
    }
    const Wide total = sum([](T value) { return static_cast<Wide>(value); });
    if (kReducer == Reducer::kSum) return static_cast<T>(total);
    using Exact = std::conditional_t<kReal, double, std::conditional_t<Limits::is_signed, int64_t, uint64_t>>;
    const auto exact = static_cast<Exact>(total);
    if (kReducer == Reducer::kLogSum) return real_to_element<T>(std::log(static_cast<double>(exact)));
    // The mean of nothing is 0 in ONNX Runtime, which PyTorch's EmbeddingBag relies on for an empty bag.
    return count_ == 0 ? T{0} : static_cast<T>(exact / static_cast<Exact>(count_));
  }
}

void Reduction::run_passes(const Tensor& x, Tensor& y, Workspace& workspace, Pass reduce) const {
  const void* from = x.raw_data();
  const auto bytes = static_cast<int64_t>(size_of(x.type()));
  for (const kernels::Slices& pass : passes_) {
    void* to = &pass == &passes_.back() ? y.raw_data()
                                        : workspace.scratch<std::byte>(pass.outer * pass.inner * bytes);
    reduce(pass, &pass == passes_.data(), from, to);
    from = to;
  }
}

template <Reducer kReducer, class T>
void Reduction::run_vectorized(const Tensor& x, Tensor& y, Workspace& workspace) const {
  run_passes(
      x, y, workspace,
      [&](const kernels::Slices& slices, [[maybe_unused]] bool is_first, const void* from, void* to) {
        if constexpr (kReducer == Reducer::kLogSumExp) {
          kernels::log_sum_exp(slices, static_cast<const float*>(from), static_cast<float*>(to), workspace);
        } else {
          constexpr kernels::Fold kFold = fold_of(kReducer);
          const kernels::FoldLoops joiner = loops_of<kernels::joining(kFold), T>();
          kernels::fold_slices(is_first ? loops_of<kFold, T>() : joiner, joiner, slices, from, to, workspace);
        }
      });
  if constexpr (std::is_floating_point_v<T>) {
    T* results = y.data<T>();
    if (finish<kReducer>(results, y.size(), count_)) return;
    constexpr T kSmallestRoot = std::is_same_v<T, float> ? kernels::kSmallestSafeRoot : 1e-150;
    StopChecks checks(workspace);
    for (int64_t i = 0; i < y.size(); ++i) {
      const bool tiny = kReducer == Reducer::kL2 && results[i] < kSmallestRoot;
      if (tiny || !std::isfinite(results[i])) results[i] = reduce_one<kReducer>(x.data<T>(), i, checks);
    }
  }
}

template <Reducer kReducer>
void Reduction::run(const Tensor& x, Tensor& y, Workspace& workspace) const {
  constexpr auto kTypes = kFloats + kIndices + Types<uint32_t, uint64_t, int8_t, uint8_t, bool>{};
  bool is_done = false;
  dispatch_kept(kTypes, x.type(), [&]<class T>() {
    if constexpr (has_kernel<T>(kReducer)) {
      is_done = count_ > 0;
      if (is_done) run_vectorized<kReducer, T>(x, y, workspace);
    }
  });
  if (is_done) return;
  workspace.parallel_ranges(y.size(), 2 * count_ + 30, [&](int64_t begin, int64_t end, Workspace& local) {
    StopChecks checks(local);
    dispatch_kept(kTypes, x.type(), [&]<class T>() {
      for (int64_t i = begin; i < end; ++i) y.data<T>()[i] = reduce_one<kReducer>(x.data<T>(), i, checks);
    });
  });
}

template void Reduction::run<Reducer::kSum>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kMean>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kL1>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kL2>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kSumSquare>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kLogSum>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kLogSumExp>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kProduct>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kMax>(const Tensor&, Tensor&, Workspace&) const;
template void Reduction::run<Reducer::kMin>(const Tensor&, Tensor&, Workspace&) const;

}  // namespace sardonyx
