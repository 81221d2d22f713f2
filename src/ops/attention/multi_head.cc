// com.microsoft's Attention, QAttention and MultiHeadAttention, which share their masks and attributes.

#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/gemm/matrix_vector.h"
#include "ops/attention/heads.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

struct MaskedAttention {
  int64_t heads;
  std::optional<float> scale;
  float padding_score;
  bool is_causal;

  explicit MaskedAttention(const Attributes& attributes)
      : heads(attributes.integer("num_heads")),
        padding_score(attributes.real("mask_filter_value", -10000)),
        is_causal(attributes.flag("unidirectional")) {
    require(heads > 0, "num_heads must be positive, but is {}", heads);
    if (attributes.real("scale", 0) != 0) scale = attributes.real("scale");
    for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
      if (attributes.flag(name)) fail(ErrorCode::kNotImplemented, "{} is not supported", name);
    }
  }

  static void check_masks(const Inference& node, int padding, int bias, const Dims& query, const Dim& keys) {
    node.require_same_type(0, bias);
    if (node.has_input(bias))
      unify(node.shape(bias, 4)[3], keys, "the attention bias's last size and the keys'");
    if (!node.has_input(padding)) return;
    node.require_type(padding, Types<int32_t>{});
    const Dims& shape = node.shape(padding);
    if (shape.size() == 1) {
      const Dim& batch = query[0];
      require(!differ(shape[0], batch) || !differ(shape[0], batch * 2) || !differ(shape[0], batch * 3 + 2),
              "{} sequence ends and starts do not suit a batch of {}", shape[0], batch);
    } else if (shape.size() == 2) {
      const auto broadcasts = [](const Dim& size, const Dim& full) { return differ(size, 1) ? full : size; };
      require_shape(node, padding, "the mask", {broadcasts(shape[0], query[0]), broadcasts(shape[1], keys)});
    } else {
      require_shape(node, padding, "the mask", {query[0], query[2], keys});
    }
  }

  /// The mask holds a flag for each key, or the ends of the sequences, perhaps followed by their starts.
  void add_padding(AttentionCall& call, const Tensor& mask, int64_t batch, Workspace& workspace) const {
    const int32_t* entries = mask.data<int32_t>();
    const int64_t keys = call.settings().keys;
    const Shape shape = mask.rank() == 1 ? Shape{batch, 1, 1, keys}
                                         : Shape{mask.shape()[0], 1, mask.rank() == 3 ? mask.shape()[1] : 1,
                                                 mask.shape().back()};
    float* terms = workspace.scratch<float>(element_count(shape));
    if (mask.rank() > 1) {
      std::transform(entries, entries + mask.size(), terms,
                     [&](int32_t flag) { return flag > 0 ? 0 : padding_score; });
    }
    for (int64_t sequence = 0; mask.rank() == 1 && sequence < batch; ++sequence) {
      const int64_t start = mask.size() == 2 * batch ? entries[batch + sequence] : 0;
      for (int64_t key = 0; key < keys; ++key) {
        terms[sequence * keys + key] = key >= start && key < entries[sequence] ? 0 : padding_score;
      }
    }
    call.add_mask(terms, ElementType::kFloat, shape);
  }

  void attend(AttentionCall& call, const Args& args, int padding, int bias, int64_t past_length) const {
    const int64_t batch = args.input(0).shape()[0];
    if (args.has_input(padding)) add_padding(call, args.input(padding), batch, args.workspace());
    if (args.has_input(bias))
      call.add_mask(args.in<float>(bias), ElementType::kFloat, args.input(bias).shape());
    // A single query sees every key, even those of another sequence.
    if (is_causal && call.settings().queries > 1) call.settings().right_window = 0;
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      for (kernels::AttentionHead& head : call.heads_of(sequence)) head.position = past_length;
    }
    call.run();
  }
};

struct MultiHeadAttention : MaskedAttention {
  enum Input { kQuery, kKey, kValue, kBias, kPadding, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  enum Output { kResult, kPresentKey, kPresentValue, kScores };
  using MaskedAttention::MaskedAttention;

  /// Of one part of a `batch x positions x heads x parts x features` input.
  Dims packed_dims(const Inference& node, Input input, int64_t parts) const {
    const Dims& shape = node.shape(input, 5);
    require_shape(node, input, "a packed input", {shape[0], shape[1], heads, parts, shape[4]});
    return {shape[0], heads, shape[1], shape[4]};
  }

  void infer(Inference& node) const {
    node.require_type(kQuery, Types<float>{});
    for (const Input input : {kKey, kValue, kBias, kPastKey, kPastValue})
      node.require_same_type(kQuery, input);
    if (node.has_input(kPastLength) || node.has_input(kBeams)) {
      fail(ErrorCode::kNotImplemented, "past_sequence_length and cache_indirection are not supported");
    }
    require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
    require(node.has_input(kKey) || !node.has_input(kValue), "values need keys");
    const Dims query =
        node.has_input(kKey) ? head_dims(node.shape(kQuery, 3), heads) : packed_dims(node, kQuery, 3);
    Dims key = node.has_input(kValue) ? head_dims(node.shape(kKey), heads)
               : node.has_input(kKey) ? packed_dims(node, kKey, 2)
                                      : query;
    Dims value = node.has_input(kValue) ? head_dims(node.shape(kValue, node.rank(kKey)), heads) : key;
    key = appended_dims(node, kPastKey, key);
    value = appended_dims(node, kPastValue, value);
    require_matching_heads(query, key, value);
    node.set_shape(kResult, {query[0], query[2], value[3] * heads});
    node.set_shape(kPresentKey, key);
    node.set_shape(kPresentValue, value);
    node.set_shape(kScores, {query[0], heads, query[2], key[2]});
    unify(key[1], heads, "num_heads and the heads of the keys");
    require_shape(node, kBias, "the bias", {(query[3] * 2 + value[3]) * heads});
    check_masks(node, kPadding, kScoreBias, query, key[2]);
  }

  /// Queries, keys or values, with their bias.
  Heads operand(const Args& args, int part) const {
    int input = part;
    while (!args.has_input(input)) --input;
    const Tensor& tensor = args.input(input);
    // Keys and values of rank 4 come from a cache, and have had their bias.
    if (tensor.rank() == 4) return Heads::of(tensor);
    const int64_t size = tensor.rank() == 5 ? tensor.shape()[4] : tensor.shape()[2] / heads;
    Heads plain = Heads::in_columns(tensor, (part - input) * size, heads, size);
    plain.head_stride = plain.position_stride / heads;
    if (!args.has_input(kBias)) return plain;

    const int64_t first = part == kValue ? args.input(kBias).size() - heads * size : part * heads * size;
    const float* bias = args.in<float>(kBias) + first;
    const Heads biased =
        Heads::dense(args.workspace().scratch<float>(plain.batch * heads * plain.length * size), false,
                     plain.batch, heads, plain.length, size);
    args.workspace().parallel_ranges(
        plain.batch * heads, biased.head_stride, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            copy_positions(plain, biased, i / heads, i % heads, 0, plain.length);
            for (int64_t position = 0; position < plain.length; ++position) {
              kernels::blend_row(1, 1, bias + i % heads * size, biased.floats(i / heads, i % heads, position),
                                 size);
            }
          }
        });
    return biased;
  }

  void run(const Args& args) const {
    const Heads key = append_to_cache(args, kPastKey, operand(args, kKey), kPresentKey);
    const Heads value = append_to_cache(args, kPastValue, operand(args, kValue), kPresentValue);
    AttentionCall call(operand(args, kQuery), key, value, Heads::of(args.output(kResult), heads), scale,
                       args.workspace());
    call.settings().scores = args.optional_out<float>(kScores);
    call.settings().score_stage = kernels::Attention::ScoreStage::kMasked;
    attend(call, args, kPadding, kScoreBias, args.has_input(kPastKey) ? args.input(kPastKey).shape()[2] : 0);
  }
};

/// com.microsoft's Attention after its projection: queries, keys and values lie side by side in one input.
struct ProjectedAttention : MaskedAttention {
  enum Input { kProjected, kPadding, kPast, kScoreBias };
  enum Output { kResult, kPresent };

  std::vector<int64_t> widths;

  explicit ProjectedAttention(const Attributes& attributes)
      : MaskedAttention(attributes), widths(attributes.integers("qkv_hidden_sizes")) {
    require(
        widths.empty() || (widths.size() == 3 && widths[0] == widths[1] && widths[0] > 0 && widths[2] > 0),
        "qkv_hidden_sizes must list three positive sizes, the first two equal, but is {}", widths);
  }

  void infer(Inference& node) const {
    node.require_type(kProjected, Types<float>{});
    node.require_same_type(kProjected, kPast);
    const Dims& shape = node.shape(kProjected, 3);
    const Dim key_width = widths.empty() ? floor_div(shape[2], 3) : widths[0];
    const Dim value_width = widths.empty() ? key_width : widths[2];
    unify(key_width * 2 + value_width, shape[2], "the hidden sizes together and the columns of the weights");
    const Dims query = head_dims({shape[0], shape[1], key_width}, heads);
    const Dims value = head_dims({shape[0], shape[1], value_width}, heads);
    node.set_shape(kResult, {shape[0], shape[1], value_width});
    if (node.has_input(kPast) || node.output_count() > kPresent) {
      unify(query[3], value[3], "the head sizes of cached keys and values");
    }
    const Dim past_length = node.has_input(kPast) ? node.shape(kPast, 5)[3] : 0;
    require_shape(node, kPast, "past", {2, shape[0], heads, past_length, query[3]});
    node.set_shape(kPresent, {2, shape[0], heads, past_length + shape[1], query[3]});
    check_masks(node, kPadding, kScoreBias, query, past_length + shape[1]);
  }

  void run(const Args& args) const {
    const Tensor& projected = args.input(kProjected);
    const Heads result = Heads::of(args.output(kResult), heads);
    const int64_t key_width = (projected.shape()[2] - heads * result.size) / 2;
    const int64_t past_length = args.has_input(kPast) ? args.input(kPast).shape()[3] : 0;
    // The keys and the values are the two halves of `past` and of `present`.
    const auto cached = [&](int64_t half, int64_t size) {
      const Heads added = Heads::in_columns(projected, (half + 1) * key_width, heads, size);
      float* present = args.optional_out<float>(kPresent);
      if (present != nullptr) present += half * args.output(kPresent).size() / 2;
      if (past_length == 0) return append_to_cache(nullptr, added, present, args.workspace());
      const Heads past = Heads::dense(args.in<float>(kPast) + half * args.input(kPast).size() / 2, false,
                                      added.batch, heads, past_length, size);
      return append_to_cache(&past, added, present, args.workspace());
    };
    AttentionCall call(Heads::in_columns(projected, 0, heads, key_width / heads),
                       cached(0, key_width / heads), cached(1, result.size), result, scale, args.workspace());
    attend(call, args, kPadding, kScoreBias, past_length);
  }
};

struct SelfAttention {
  std::vector<Edge*> expand(Builder& graph, const Node& node) const {
    Edge* projected = graph.emit("MatMul", {node.input(0), node.input(1)});
    if (node.input(2) != nullptr) projected = graph.emit("Add", {projected, node.input(2)});
    return graph.emit_many("sardonyx.ProjectedAttention",
                           {projected, node.input(3), node.input(4), node.input(5)}, node.outputs.size(),
                           node.attributes);
  }
};

struct QuantizedSelfAttention {
  std::vector<Edge*> expand(Builder& graph, const Node& node) const {
    Edge* projected = graph.emit("microsoft.MatMulIntegerToFloat",
                                 {node.input(0), node.input(1), node.input(3), node.input(4), node.input(6),
                                  node.input(7), node.input(2)});
    return graph.emit_many("sardonyx.ProjectedAttention", {projected, node.input(5), node.input(8)},
                           node.outputs.size(), node.attributes);
  }
};

}  // namespace

SARDONYX_OP(microsoft, MultiHeadAttention, MultiHeadAttention, .inputs = {1, 10}, .outputs = {1, 4});
SARDONYX_OP(microsoft, Attention, SelfAttention, .inputs = {2, 7}, .outputs = {1, 2});
SARDONYX_OP(microsoft, QAttention, QuantizedSelfAttention, .inputs = {5, 9}, .outputs = {1, 2});
SARDONYX_OP(sardonyx, ProjectedAttention, ProjectedAttention, .inputs = {1, 4}, .outputs = {1, 2});

}  // namespace sardonyx
