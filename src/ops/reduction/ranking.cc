// Operators that pick the best elements: TopK and NonMaxSuppression.

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/simd/plain_loops.h"
#include "kernels/vector/reduce.h"
#include "ops/kept_types.h"
#include "ops/reduction/slicing.h"

namespace sardonyx {
namespace {

/// An unsigned number in the same order as `value`. NaN is above all numbers.
template <class T>
uint64_t rank_of(T value) {
  constexpr uint64_t kTopBit = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // The sum makes -0 equal to 0.
    return value < 0 ? ~bits : bits | kTopBit;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTopBit : 0);
  }
}

struct Candidate {
  uint64_t rank;
  int64_t index;

  /// The better comes first, and of equals the earlier.
  bool operator<(const Candidate& other) const {
    return rank != other.rank ? rank > other.rank : index < other.index;
  }
};

/// Keeps the best `k` of the candidates that it is offered in the order of their indices.
class Shortlist {
 public:
  Shortlist(int64_t k, int64_t length, Workspace& workspace)
      : k_(k),
        capacity_(k <= kFew ? k + 1 : std::min(length, 2 * k + 16) + 1),
        entries_(workspace.scratch<Candidate>(capacity_)),
        checks_(workspace) {}

  /// `flip` is all ones to prefer the smallest.
  template <class T>
  void fill(const T* x, int64_t length, int64_t stride, uint64_t flip) {
    int64_t size = 0;
    bool pruned = false;
    T bar{};
    for (int64_t i = 0; i < length; ++i) {
      // Most elements fail here, at the cost of one comparison.
      if (pruned && flip == 0) {
        while (i < length && x[i * stride] <= bar) ++i;
      } else if (pruned) {
        while (i < length && x[i * stride] >= bar) ++i;
      }
      if (i == length) break;
      checks_.count(20);
      append({rank_of(x[i * stride]) ^ flip, i}, size++);
      if (size < capacity_) continue;
      prune(size);
      size = k_;
      bar = x[entries_[k_ - 1].index * stride];
      pruned = true;
    }
    prune(size);
  }

  const Candidate* sorted() {
    if (k_ > kFew) std::sort(entries_, entries_ + k_, checks_.counting(std::less{}));
    return entries_;
  }

 private:
  /// A list this short is kept sorted as it grows.
  static constexpr int64_t kFew = 8;

  void append(Candidate candidate, int64_t size) {
    for (; k_ <= kFew && size > 0 && entries_[size - 1].rank < candidate.rank; --size)
      entries_[size] = entries_[size - 1];
    entries_[size] = candidate;
  }

  void prune(int64_t size) {
    if (k_ > kFew)
      std::nth_element(entries_, entries_ + k_ - 1, entries_ + size, checks_.counting(std::less{}));
  }

  int64_t k_;
  int64_t capacity_;
  Candidate* entries_;
  StopChecks checks_;
};

struct TopK {
  int64_t axis;
  bool largest;
  explicit TopK(const Attributes& attributes)
      : axis(attributes.integer("axis", -1)), largest(attributes.flag("largest", true)) {}

  void infer(Inference& node) const {
    node.set_type(1, ElementType::kInt64);
    node.require_type(0, kNumbers);
    node.require_type(1, kIndices);
    Dims shape = node.shape(0);
    Dim& size = shape[normalize_axis(axis, shape.size())];
    const Dim length = std::exchange(size, Dim::unknown());
    for (const int i : {0, 1}) node.set_shape(i, shape);
    const Dims k = node.dims(1);
    require(k.size() == 1, "k must be one number, but is {}", k);
    if (k[0].is_number()) {
      require(k[0].number() >= 0 && (!length.is_number() || k[0].number() <= length.number()),
              "k must be between 0 and the axis' size {}, but is {}", length, k[0]);
    }
    if (k[0].is_nonnegative()) size = k[0];
    for (const int i : {0, 1}) node.set_shape(i, shape);
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    const kernels::Slices slices = slices_along(x.shape(), axis);
    const int64_t k = args.output(0).shape()[normalize_axis(axis, x.rank())];
    if (k == 1 && largest && x.type() == ElementType::kFloat && slices.length < (1 << 24))
      return take_largest(slices, args);
    auto* indices = args.optional_out<int64_t>(1);
    args.workspace().parallel_ranges(
        slices.outer * slices.inner, 2 * slices.length + 100 * k,
        [&](int64_t begin, int64_t end, Workspace& local) {
          Shortlist shortlist(k, slices.length, local);
          StopChecks checks(local);
          for (int64_t slice = begin; slice < end; ++slice) {
            const int64_t outer = slice / slices.inner * slices.inner;
            const int64_t first = outer * k + slice - outer;
            dispatch_kept(kNumbers, x.type(), [&]<class T>() {
              const T* from = x.data<T>() + outer * slices.length + slice - outer;
              shortlist.fill(from, slices.length, slices.inner, largest ? 0 : ~uint64_t{0});
              const Candidate* best = shortlist.sorted();
              T* values = args.out<T>(0);
              for (int64_t i = 0; i < k; ++i) {
                checks.count(50);
                values[first + i * slices.inner] = from[best[i].index * slices.inner];
                if (indices != nullptr) indices[first + i * slices.inner] = best[i].index;
              }
            });
          }
        });
  }

  static void take_largest(const kernels::Slices& slices, const Args& args) {
    const float* x = args.in<float>(0);
    auto* y = args.out<float>(0);
    auto* positions = args.output_count() > 1
                          ? args.out<int64_t>(1)
                          : args.workspace().scratch<int64_t>(slices.outer * slices.inner);
    kernels::find_extremes({}, slices, x, positions, args.workspace());
    for (int64_t block = 0; block < slices.outer; ++block, x += slices.length * slices.inner) {
      for (int64_t i = 0; i < slices.inner; ++i) *y++ = x[*positions++ * slices.inner + i];
    }
  }
};

struct Box {
  float low[2];
  float high[2];

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

/// Boxes with each coordinate in a list of its own, so that one box meets a vector of them.
class BoxList {
 public:
  BoxList(int64_t capacity, Workspace& workspace)
      : numbers_(workspace.scratch<float>(5 * capacity)), capacity_(capacity) {}

  int64_t size() const { return size_; }

  void add(const Box& box) {
    const float numbers[] = {box.low[0], box.low[1], box.high[0], box.high[1], box.area()};
    for (int i = 0; i < 5; ++i) numbers_[i * capacity_ + size_] = numbers[i];
    ++size_;
  }

  bool any_overlaps(const Box& box, float threshold) const {
    const auto overlaps = [box, threshold, area = box.area(), numbers = numbers_,
                           step = capacity_](int64_t i) {
      const auto shared = [&](int axis) {
        const float low = numbers[axis * step + i];
        const float high = numbers[(2 + axis) * step + i];
        return (high < box.high[axis] ? high : box.high[axis]) - (low > box.low[axis] ? low : box.low[axis]);
      };
      const float intersection = shared(0) * shared(1);
      const float ratio = intersection / (area + numbers[4 * step + i] - intersection);
      // NOLINTNEXTLINE(readability-implicit-bool-conversion): without branches, it can be vectorised.
      return (shared(0) > 0) & (intersection > 0) & (ratio > threshold);
    };
    return kernels::find_index(0, size_, overlaps) < size_;
  }

 private:
  float* numbers_;
  int64_t capacity_;
  int64_t size_ = 0;
};

class NonMaxSuppression {
 public:
  explicit NonMaxSuppression(const Attributes& attributes) : centered_(attributes.flag("center_point_box")) {}

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kInt64, Dims{Dim::unknown(), 3});
    for (const int i : {0, 1}) node.require_type(i, Types<float>{});
    const Dims& boxes = node.shape(0, 3);
    const Dims& scores = node.shape(1, 3);
    require(!differ(boxes[2], 4), "a box has 4 coordinates, but the boxes have the shape {}", boxes);
    unify(boxes[0], scores[0], "the batch sizes of boxes and scores");
    unify(boxes[1], scores[2], "the numbers of boxes and scores");
  }

  void run(const Args& args) const {
    const auto parameter = [&](int i) {
      return args.has_input(i) && args.input(i).size() > 0 ? std::optional(to_double(args.input(i)))
                                                           : std::nullopt;
    };
    const Shape& shape = args.input(1).shape();
    const int64_t count = shape[2];
    const Limits limits{
        static_cast<int64_t>(std::min(std::max(0.0, parameter(2).value_or(0)), static_cast<double>(count))),
        static_cast<float>(parameter(3).value_or(0)), std::optional<float>(parameter(4))};
    require(limits.overlap >= 0 && limits.overlap <= 1, "iou_threshold must be between 0 and 1, but is {}",
            limits.overlap);
    const int64_t lists = limits.most > 0 ? shape[0] * shape[1] : 0;
    auto* chosen = args.workspace().scratch<int64_t>(lists * limits.most);
    auto* sizes = args.workspace().scratch<int64_t>(lists);
    args.workspace().parallel_ranges(lists, 20 * count, [&](int64_t begin, int64_t end, Workspace& local) {
      for (int64_t list = begin; list < end; ++list) {
        sizes[list] =
            choose(args.in<float>(0) + list / shape[1] * count * 4, args.in<float>(1) + list * count, count,
                   limits, chosen + list * limits.most, local);
      }
    });
    int64_t total = 0;
    for (int64_t list = 0; list < lists; ++list) total += sizes[list];
    auto* y = args.allocate(0, ElementType::kInt64, {total, 3}).data<int64_t>();
    for (int64_t list = 0; list < lists; ++list) {
      for (int64_t i = 0; i < sizes[list]; ++i) {
        *y++ = list / shape[1];
        *y++ = list % shape[1];
        *y++ = chosen[list * limits.most + i];
      }
    }
  }

 private:
  struct Limits {
    int64_t most;
    float overlap;
    std::optional<float> score;
  };

  Box box_at(const float* p) const {
    if (centered_) return {{p[0] - p[2] / 2, p[1] - p[3] / 2}, {p[0] + p[2] / 2, p[1] + p[3] / 2}};
    return {{std::min(p[0], p[2]), std::min(p[1], p[3])}, {std::max(p[0], p[2]), std::max(p[1], p[3])}};
  }

  /// Writes the indices of the boxes that one class keeps, and returns how many they are.
  int64_t choose(const float* boxes, const float* scores, int64_t count, const Limits& limits,
                 int64_t* chosen, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    auto* next = workspace.scratch<Candidate>(count);
    Candidate* end = next;
    const auto next_candidate = [&](int64_t i) {
      if (!limits.score || (i < count && scores[i] > *limits.score)) return i;
      return kernels::find_index(i, count,
                                 [scores, bar = *limits.score](int64_t at) { return scores[at] > bar; });
    };
    for (int64_t i = next_candidate(0); i < count; i = next_candidate(i + 1))
      *end++ = {rank_of(scores[i]), i};
    BoxList kept(limits.most, workspace);
    StopChecks checks(workspace);
    // Candidates are sorted in growing batches, since the first few often fill the list.
    for (int64_t batch = 2 * limits.most; next < end && kept.size() < limits.most; batch *= 2) {
      Candidate* sorted_end = next + std::min<int64_t>(batch, end - next);
      std::nth_element(next, sorted_end - 1, end, checks.counting(std::less{}));
      std::sort(next, sorted_end, checks.counting(std::less{}));
      for (; next < sorted_end && kept.size() < limits.most; ++next) {
        checks.count(4 * kept.size());
        const Box box = box_at(boxes + 4 * next->index);
        if (kept.any_overlaps(box, limits.overlap)) continue;
        chosen[kept.size()] = next->index;
        kept.add(box);
      }
    }
    return kept.size();
  }

  bool centered_;
};

}  // namespace

SARDONYX_OP(onnx, TopK, TopK, .inputs = {2, 2}, .outputs = {1, 2});
SARDONYX_OP(onnx, NonMaxSuppression, NonMaxSuppression, .inputs = {2, 5});

}  // namespace sardonyx
