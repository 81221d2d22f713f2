#include "graph/rows/axis_rules.h"

#include <algorithm>

#include "graph/integer_product.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

using Axis = std::optional<int>;

/// An `AxisPath`, with what the rules ask of it.
struct Path : AxisPath {
  const Attributes& attributes() const { return node.attributes; }
  int rank_of(int i) const { return node.inputs[i]->type.rank(); }
  int rank() const { return rank_of(input); }
  int output_rank() const { return node.outputs[output]->type.rank(); }
  /// The attribute `axis`, which counts the axes of input 0.
  int named_axis(int64_t fallback) const {
    return normalize_axis(attributes().integer("axis", fallback), rank_of(0));
  }
  /// Throws `NotKnown` unless input `i` is a constant or left out.
  std::vector<int64_t> ints(int i) const {
    if (node.input(i) == nullptr) return {};
    if (node.constant(i) == nullptr) throw NotKnown{};
    return to_ints(aligned(*node.constant(i)));
  }
  /// The axis's place in the list of axes of input `i`, where a list that is left out has them all.
  std::optional<size_t> place_in_axes(int i) const {
    if (node.input(i) == nullptr) return axis;
    const std::vector<int64_t> axes = ints(i);
    const auto found = std::ranges::find(axes, axis, [&](int64_t a) { return normalize_axis(a, rank()); });
    return found == axes.end() ? std::nullopt : std::optional<size_t>(found - axes.begin());
  }

  Axis same_if(bool condition) const { return condition ? Axis(axis) : std::nullopt; }
  /// The axis as far from the end in the output.
  Axis aligned_if(bool condition) const {
    return condition ? Axis(axis + output_rank() - rank()) : std::nullopt;
  }
};

Axis broadcasting(const Path& p) { return p.aligned_if(true); }
Axis broadcasting_first_input(const Path& p) { return p.aligned_if(p.input == 0); }
Axis keeping_axes(const Path& p) { return p.same_if(p.input == 0); }
Axis matrices(const Path& p) { return p.same_if(p.input == 0 && p.axis < p.rank() - 2); }

/// For operators whose first axis is a batch in these inputs. A vector is one sample, and no batch.
template <int... kInputs>
Axis batch_first(const Path& p) {
  return p.same_if(((p.input == kInputs) || ...) && p.axis == 0 && p.rank() > 1);
}

Axis features(const Path& p) { return p.same_if(p.axis == 0 && p.rank() > 1); }

Axis convolution(const Path& p) {
  constexpr int kResidual = 3;
  return p.input == kResidual ? broadcasting(p) : batch_first<0>(p);
}

Axis integer_convolution(const Path& p) {
  return p.input == integer_product::kResidual ? broadcasting(p) : batch_first<0>(p);
}

/// The indices count through the whole batch.
Axis max_pool(const Path& p) { return p.output == 0 ? batch_first<0>(p) : std::nullopt; }

Axis batch_normalization(const Path& p) {
  const bool trains = p.attributes().flag("training_mode") || p.node.outputs.size() > 1;
  return p.same_if(!trains && p.input == 0 && p.axis == 0);
}

template <int kDefaultAxis>
Axis along_one_axis(const Path& p) {
  const int along = p.named_axis(kDefaultAxis);
  return p.same_if(p.input == 0 && (p.attributes().flag("flatten") ? p.axis < along : p.axis != along));
}

Axis concat(const Path& p) { return p.same_if(p.axis != p.named_axis(0)); }

Axis layer_normalization(const Path& p) {
  return p.aligned_if(p.axis + p.rank_of(0) - p.rank() < p.named_axis(-1));
}

Axis cumulative(const Path& p) { return p.same_if(p.input == 0 && !p.place_in_axes(1)); }

Axis reducing(const Path& p, const std::vector<bool>& reduced) {
  if (p.input != 0 || reduced[p.axis]) return {};
  if (p.output_rank() == p.rank()) return p.axis;
  return static_cast<int>(std::count(reduced.begin(), reduced.begin() + p.axis, false));
}

Axis reduction(const Path& p) {
  const std::vector<int64_t> axes = p.ints(1);
  if (axes.empty()) return p.same_if(p.input == 0 && p.attributes().flag("noop_with_empty_axes"));
  return reducing(p, axis_mask(axes, p.rank_of(0)));
}

Axis arg_extreme(const Path& p) { return reducing(p, axis_mask(Shape{p.named_axis(0)}, p.rank())); }

Axis transpose(const Path& p) {
  const std::vector<int64_t>& order = p.attributes().integers("perm");
  if (order.empty()) return p.rank() - 1 - p.axis;
  const auto found = std::ranges::find(order, p.axis, [&](int64_t a) { return normalize_axis(a, p.rank()); });
  return static_cast<int>(found - order.begin());
}

Axis slice(const Path& p) {
  if (p.input != 0) return {};
  const std::vector<int64_t> steps = p.ints(4);
  const std::optional<size_t> place = p.place_in_axes(3);
  return p.same_if(!place || *place >= steps.size() || steps[*place] == 1);
}

Axis pad(const Path& p) {
  if (p.input != 0) return {};
  const std::optional<size_t> place = p.place_in_axes(3);
  const std::optional<Dims>& pads = p.node.inputs[1]->type.content;
  return p.same_if(!place || (pads && *place < pads->size() && (*pads)[*place] == 0));
}

Axis resize(const Path& p) {
  const bool crops = p.attributes().text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  return p.same_if(p.input == 0 && !crops);
}

Axis gather(const Path& p) {
  const int along = p.named_axis(0);
  if (p.input == 1) return along + p.axis;
  return p.axis < along ? p.axis : p.aligned_if(p.axis != along);
}

Axis gather_elements(const Path& p) { return p.same_if(p.input == 1 || p.axis != p.named_axis(0)); }

Axis gather_nd(const Path& p) {
  if (p.input == 1) return p.same_if(p.axis < p.rank() - 1);
  const int64_t batch_axes = p.attributes().integer("batch_dims", 0);
  if (p.axis < batch_axes) return p.axis;
  return p.aligned_if(p.axis >= batch_axes + p.node.inputs[1]->type.shape->back().number());
}

Axis lookup(const Path& p) { return p.same_if(p.input == 1); }

Axis feature_extractor(const Path& p) {
  if (p.input == 0) return p.same_if(p.axis < p.rank() - 1);
  return p.axis == 0 ? Axis(p.output_rank() - 1) : std::nullopt;
}

Axis one_hot(const Path& p) {
  const int added = normalize_axis(p.attributes().integer("axis", -1), p.output_rank());
  return p.input == 0 ? Axis(p.axis + (p.axis >= added ? 1 : 0)) : std::nullopt;
}

Axis product(const Path& p) {
  if (p.input > 1 || p.rank() < 2) return {};
  const bool is_left = p.input == 0;
  const bool other_is_vector = p.rank_of(1 - p.input) == 1;
  if (p.axis < p.rank() - 2) return other_is_vector ? p.axis : p.aligned_if(true);
  const bool is_last = p.axis == p.rank() - 1;
  const bool summed_is_last = is_left != p.attributes().flag(is_left ? "transA" : "transB");
  if (is_last == summed_is_last) return {};
  return p.output_rank() - (is_left && !other_is_vector ? 2 : 1);
}

Axis integer_product_of(const Path& p) { return p.input > 1 ? broadcasting(p) : product(p); }

Axis product_with_weights(const Path& p) { return p.same_if(p.input == 0 && p.axis < p.rank() - 1); }

Axis linear(const Path& p) {
  constexpr int kResidual = 3;
  return p.input == kResidual ? broadcasting(p) : p.aligned_if(p.input == 0 && p.axis < p.rank() - 1);
}

/// Scales and zero points are one for all, one for each position along an axis, or one for each block.
Axis quantization(const Path& p) {
  if (p.input == 0) return p.same_if(!p.attributes().flag("block_size") || p.axis != p.named_axis(1));
  if (p.node.inputs[p.input]->type.shape->at(p.axis) == 1) return {};
  return p.rank() == 1 ? p.named_axis(1) : p.axis;
}

Axis recurrent(const Path& p) {
  enum { kX = 0, kLengths = 4, kInitialHidden = 5, kInitialCell = 6 };
  const bool batch_is_first = p.attributes().flag("layout");
  const bool is_state = p.input == kX || p.input == kInitialHidden || p.input == kInitialCell;
  if (p.input != kLengths && !(is_state && p.axis == (batch_is_first ? 0 : 1))) return {};
  return batch_is_first ? 0 : p.output_rank() - 2;
}

/// A mask of lower rank is broadcast from the right.
Axis attention(const Path& p) {
  enum { kMask = 3 };
  return p.same_if(p.axis == 0 && (p.input != kMask || p.rank() == 4));
}

Axis multi_head_attention(const Path& p) { return batch_first<0, 1, 2, 4, 5, 6, 7>(p); }

/// A padding of rank 1 holds a length for each sample; a past has its batch on another axis.
Axis projected_attention(const Path& p) {
  enum { kPast = 2 };
  return p.same_if(p.output == 0 && p.axis == 0 && p.node.input(kPast) == nullptr);
}

struct AxisRule {
  Axis (*follow)(const Path&);
  /// Short names, each between spaces.
  std::string_view operators;
};

constexpr AxisRule kRules[] = {
    {broadcasting, " StringConcat "},
    {broadcasting_first_input, " Expand "},
    {keeping_axes,
     " Bernoulli Dropout RandomNormalLike RandomUniformLike RegexFullMatch Tile microsoft.MurmurHash3"
     " ml.Binarizer ml.CategoryMapper ml.LabelEncoder ml.OneHotEncoder "},
    {matrices, " Det Trilu microsoft.Inverse "},
    {batch_first<0>,
     " AffineGrid AveragePool ConvInteger ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool"
     " GlobalMaxPool GroupNormalization InstanceNormalization LpPool Multinomial STFT SpaceToDepth"
     " TfIdfVectorizer microsoft.CDist sardonyx.FusedConvTranspose "},
    {batch_first<0, 1>, " GridSample sardonyx.ConvChain "},
    {features,
     " ml.FeatureVectorizer ml.Imputer ml.LinearClassifier ml.LinearRegressor ml.Normalizer ml.SVMClassifier"
     " ml.SVMRegressor ml.Scaler ml.TreeEnsemble ml.TreeEnsembleClassifier ml.TreeEnsembleRegressor "},
    {convolution, " Conv microsoft.FusedConv sardonyx.FusedConv "},
    {integer_convolution, " sardonyx.IntegerConv "},
    {max_pool, " MaxPool "},
    {batch_normalization, " BatchNormalization "},
    {along_one_axis<-1>, " Hardmax LogSoftmax Softmax TopK sardonyx.AxisNormalization "},
    {along_one_axis<0>, " LogCumSumExp Split "},
    {concat, " Concat "},
    {layer_normalization, " LayerNormalization RMSNormalization "},
    {cumulative, " CumProd CumSum "},
    {reduction,
     " ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"
     " ReduceSumSquare "},
    {arg_extreme, " ArgMax ArgMin "},
    {transpose, " Transpose "},
    {slice, " Slice "},
    {pad, " Pad "},
    {resize, " Resize "},
    {gather, " Gather "},
    {gather_elements, " GatherElements "},
    {gather_nd, " GatherND "},
    {lookup, " sardonyx.RowLookup "},
    {feature_extractor, " ml.ArrayFeatureExtractor "},
    {one_hot, " OneHot "},
    {product, " MatMul sardonyx.TransposedMatMul "},
    {integer_product_of, " MatMulInteger sardonyx.IntegerMatMul "},
    {product_with_weights, " microsoft.MatMulBnb4 microsoft.MatMulNBits sardonyx.FusedMatMulNBits "},
    {linear, " sardonyx.Linear "},
    {quantization, " DequantizeLinear QuantizeLinear "},
    {recurrent, " GRU LSTM RNN "},
    {attention, " Attention "},
    {multi_head_attention, " microsoft.MultiHeadAttention "},
    {projected_attention, " sardonyx.ProjectedAttention "},
};

}  // namespace

std::optional<int> follow_axis(const AxisPath& path) {
  const Path p{path};
  if (path.node.op->has(kElementwise)) return broadcasting(p);
  const std::string word = ' ' + short_name(*path.node.op) + ' ';
  for (const AxisRule& rule : kRules) {
    if (rule.operators.find(word) != std::string_view::npos) return rule.follow(p);
  }
  return {};
}

}  // namespace sardonyx
