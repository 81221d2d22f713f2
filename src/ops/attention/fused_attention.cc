// What AttentionFusion leaves of MatMul(Softmax(masks(MatMul(Q, K'))), V).
//
// Inputs: the sources of Q, K and V, then the masks. All leading axes broadcast as in those operators.
// K and V may be growing caches, and halves. The CPU may add the set of rows whose results are needed.
// Attributes:
//   query, key, value        each an encoded `StridedView` of its input, ending in positions and features
//   scale, softcap           as in `kernels::Attention`
//   mask_kinds, mask_fills   for each mask, as in `kernels::ScoreMask`
//   masks_fit                the masks must not broadcast the scores to a larger shape
//   zero_nan_rows            rows of the softmax that are NaN become zeros
//   zero_masked_rows         those do that are fully masked
//   perm                     transposes the result
//   leading                  or reshapes its leading axes, which must be the queries'; one size may be -1

#include <numeric>

#include "graph/op.h"
#include "graph/strided_view.h"
#include "ops/attention/attention_plans.h"
#include "ops/attention/padding.h"

namespace sardonyx {
namespace {

constexpr int kFirstMask = 3;

Dims with_matrix(Dims shape, const Dim& rows, const Dim& columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

/// A view of a tensor whose shape is known.
class BoundView {
 public:
  BoundView(const StridedView& view, const Tensor& source)
      : view_(view), source_(source.shape()), strides_(source.strides()) {}

  /// The last axis is 1 from the end.
  int64_t size(size_t from_end) const {
    int64_t size = 1;
    for (const auto& factor : axis(from_end)) size *= factor.extent(source_);
    return size;
  }

  /// Of an axis of one factor. It is 0 where the axis may be broadcast.
  int64_t stride(size_t from_end, int64_t if_single = 0) const {
    if (size(from_end) == 1) return if_single;
    return axis(from_end).front().step * strides_[axis(from_end).front().axis];
  }

  /// Where the matrix at this index into the broadcast leading axes starts.
  int64_t offset(const Shape& index) const {
    int64_t offset = std::inner_product(strides_.begin(), strides_.end(), view_.starts.begin(), int64_t{0});
    for (size_t i = 0; i < index.size(); ++i) {
      const StridedView::Axis& factors = axis(index.size() - i + 2);
      int64_t rest = index[i];
      for (auto factor = factors.rbegin(); rest != 0 && factor != factors.rend(); ++factor) {
        const int64_t extent = std::max<int64_t>(factor->extent(source_), 1);
        offset += rest % extent * factor->step * strides_[factor->axis];
        rest /= extent;
      }
    }
    return offset;
  }

 private:
  const StridedView::Axis& axis(size_t from_end) const {
    static const StridedView::Axis absent;
    return from_end <= view_.axes.size() ? view_.axes[view_.axes.size() - from_end] : absent;
  }

  const StridedView& view_;
  const Shape& source_;
  Shape strides_;
};

struct FusedAttention {
  using Plan = FusedAttentionPlan;

  std::array<StridedView, 3> views;
  kernels::Attention settings;
  bool masks_fit;
  Shape permutation;
  Shape leading;

  explicit FusedAttention(const Attributes& attributes)
      : views{StridedView::decode(attributes.integers("query")),
              StridedView::decode(attributes.integers("key")),
              StridedView::decode(attributes.integers("value"))},
        masks_fit(attributes.flag("masks_fit")),
        permutation(attributes.integers("perm")),
        leading(attributes.integers("leading")) {
    require(permutation.empty() || leading.empty(), "perm and leading exclude each other");
    require(std::ranges::all_of(views, &StridedView::ends_in_matrices), "each view must end in matrices");
    settings.scale = attributes.real("scale", 1);
    settings.softcap = attributes.real("softcap", 0);
    if (attributes.flag("zero_masked_rows")) settings.zero_rows = kernels::Attention::ZeroRows::kFullyMasked;
    if (attributes.flag("zero_nan_rows")) settings.zero_rows = kernels::Attention::ZeroRows::kAllNan;
    const std::vector<int64_t>& kinds = attributes.integers("mask_kinds");
    const std::vector<float>& fills = attributes.reals("mask_fills");
    require(kinds.size() == fills.size() && kinds.size() <= settings.masks.size(),
            "there are {} kinds of mask and {} fills", kinds.size(), fills.size());
    for (size_t i = 0; i < kinds.size(); ++i) {
      require(kinds[i] >= 0 && kinds[i] <= static_cast<int>(kernels::ScoreMask::Kind::kAtMost),
              "{} is no kind of mask", kinds[i]);
      settings.masks[settings.mask_count++] = {static_cast<kernels::ScoreMask::Kind>(kinds[i]), {}, fills[i]};
    }
  }

  void infer(Inference& node) const {
    for (int i = 0; i < kFirstMask; ++i) node.require_type(i, Types<float>{});
    const Dims query = views[0].shape(node.shape(0));
    const Dims key = views[1].shape(node.shape(1));
    const Dims value = views[2].shape(node.shape(2));
    unify(query.back(), key.back(), "the head sizes of the queries and the keys");
    Dims scores = broadcast(with_matrix(query, query.end()[-2], 1), with_matrix(key, 1, key.end()[-2]));
    for (int i = 0; i < settings.mask_count; ++i) {
      if (settings.masks[i].holds_bools()) {
        node.require_type(kFirstMask + i, kBools);
      } else {
        node.require_type(kFirstMask + i, Types<float>{});
      }
      const Dims& mask = node.shape(kFirstMask + i);
      Dims masked = broadcast(scores, mask);
      require(!masks_fit || std::ranges::equal(masked, scores, std::not_fn(differ)),
              "a mask of the shape {} does not fit scores of the shape {}", mask, scores);
      if (!masks_fit) scores = std::move(masked);
    }
    unify(scores.back(), value.end()[-2], "the numbers of keys and of values");
    const Dims result =
        broadcast(with_matrix(scores, scores.end()[-2], 1), with_matrix(value, 1, value.back()));
    node.set_shape(0, leading.empty() ? transposed(result) : regrouped(result, query));
  }

  Dims regrouped(const Dims& result, const Dims& query) const {
    require(std::ranges::equal(with_matrix(result, 1, 1), with_matrix(query, 1, 1), std::not_fn(differ)),
            "queries of the shape {} cannot be broadcast", query);
    const Dim count = product(query, 0, query.size() - 2);
    Dims shape = to_dims(leading);
    if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
      *open = 1;
      *open = floor_div(count, product(shape));
    }
    unify(product(shape), count, "the numbers of heads before and after reshaping");
    shape.insert(shape.end(), result.end() - 2, result.end());
    return shape;
  }

  Dims transposed(const Dims& result) const {
    require(permutation.empty() || permutation.size() == result.size(), "perm must list {} axes",
            result.size());
    axis_mask(permutation, result.size());
    Dims shape = result;
    for (size_t i = 0; i < permutation.size(); ++i)
      shape[i] = result[normalize_axis(permutation[i], shape.size())];
    return shape;
  }

  Plan bind(const Args& args) const {
    const BoundView query(views[0], args.input(0));
    const BoundView key(views[1], args.input(1));
    const BoundView value(views[2], args.input(2));

    // The sizes and strides of the result before it is transposed or reshaped.
    Shape shape = args.output(0).shape();
    if (!leading.empty()) {
      shape.erase(shape.begin(), shape.end() - 2);
      while (shape.size() < views[0].axes.size()) shape.insert(shape.begin(), query.size(shape.size() + 1));
    }
    const Shape output_strides = strides_of(shape);
    Shape strides = output_strides;
    for (size_t i = 0; i < permutation.size(); ++i) {
      const int axis = normalize_axis(permutation[i], shape.size());
      shape[axis] = args.output(0).shape()[i];
      strides[axis] = output_strides[i];
    }

    Plan plan = {settings, {}};
    kernels::Attention& attention = plan.attention;
    attention.queries = shape.end()[-2];
    attention.keys = value.size(2);
    attention.depth = query.size(1);
    attention.value_depth = shape.back();
    attention.query = {nullptr, query.stride(2), query.stride(1, 1)};
    attention.key = {nullptr, key.stride(2), key.stride(1, 1), encoding_of(args.input(1).type())};
    attention.value = {nullptr, value.stride(2), value.stride(1, 1), encoding_of(args.input(2).type())};
    attention.output = {nullptr, strides.end()[-2], strides.back()};

    shape.back() = attention.keys;
    std::array<Shape, kernels::kMostScoreMasks> mask_strides;
    for (int i = 0; i < attention.mask_count; ++i) {
      mask_strides[i] = broadcast_strides(args.input(kFirstMask + i).shape(), shape);
      attention.masks[i].values = {nullptr, mask_strides[i].end()[-2], mask_strides[i].back()};
    }

    shape.resize(shape.size() - 2);
    Shape index(shape.size());
    const auto offset_under = [&](const Shape& steps) {
      return std::inner_product(index.begin(), index.end(), steps.begin(), int64_t{0});
    };
    plan.heads.resize(element_count(shape));
    for (kernels::AttentionHead& head : plan.heads) {
      head = {query.offset(index), key.offset(index), value.offset(index), offset_under(strides), {},
              attention.keys};
      for (int i = 0; i < attention.mask_count; ++i) head.masks[i] = offset_under(mask_strides[i]);
      next_index(index, shape);
    }
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    kernels::Attention attention = plan.attention;
    attention.heads = heads_of(plan, args);
    attention.query.data = args.in<float>(0);
    attention.key.data = args.input(1).raw_data();
    attention.value.data = args.input(2).raw_data();
    attention.output.data = args.out<float>(0);
    for (int i = 0; i < attention.mask_count; ++i) {
      attention.masks[i].values.data = args.input(kFirstMask + i).raw_data();
    }
    kernels::attend(attention, args.workspace());
  }

  /// With the queries that this run needs.
  std::span<const kernels::AttentionHead> heads_of(const Plan& plan, const Args& args) const {
    const int rows = kFirstMask + settings.mask_count;
    if (!args.has_input(rows) || args.input(rows).size() == 0) return plan.heads;
    const std::span heads(args.workspace().scratch<kernels::AttentionHead>(std::ssize(plan.heads)),
                          plan.heads.size());
    std::ranges::copy(plan.heads, heads.begin());
    limit_queries(heads, args.input(rows));
    return heads;
  }

  double flops(const Args& args) const {
    if (args.output(0).size() == 0) return 0;
    const ScratchScope scope(args.workspace());
    Plan plan = bind(args);
    plan.attention.heads = heads_of(plan, args);
    return plan.attention.flops();
  }
};

}  // namespace

SARDONYX_OP(sardonyx, FusedAttention, FusedAttention,
            .inputs = {3, kFirstMask + kernels::kMostScoreMasks + 1});

}  // namespace sardonyx
