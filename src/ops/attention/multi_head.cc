// com.microsoft's Attention, QAttention and MultiHeadAttention, which share their masks and attributes.

#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/gemm/matrix_vector.h"
#include "ops/attention/cache.h"
#include "ops/attention/padding.h"
#include "ops/attention/rotary.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

/// How many positions a past of fixed `capacity` holds, as input `length` says, if `added` more fit.
int64_t held_positions(Inference& node, int length, const Dim& capacity, const Dim& added) {
  node.require_type(length, Types<int32_t>{});
  const int64_t held = node.integer(length);
  require(held >= 0 && !differ(max(capacity, added + held), capacity),
          "{} positions after a past_sequence_length of {} do not fit a cache of {}", added, held, capacity);
  return held;
}

/// Appends to a past of fixed capacity that holds `held` positions, and returns all that are now in use.
Heads append_within(const Heads& past, int64_t held, const Heads& added, const Heads* present,
                    Workspace& workspace) {
  Heads cache = present != nullptr ? *present : past.in_scratch(held + added.length, workspace);
  fill_cache(past, added, cache, [&](int64_t) { return Progress{held, added.length}; }, workspace);
  cache.length = held + added.length;
  return cache;
}

struct MaskedAttention {
  int64_t heads;
  std::optional<float> scale;
  float padding_score;
  bool is_causal;
  Presents presents;

  explicit MaskedAttention(const Attributes& attributes)
      : heads(attributes.integer("num_heads")),
        padding_score(attributes.real("mask_filter_value", -10000)),
        is_causal(attributes.flag("unidirectional")),
        presents(attributes) {
    require(heads > 0, "num_heads must be positive, but is {}", heads);
    if (attributes.real("scale", 0) != 0) scale = attributes.real("scale");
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

  void attend(AttentionCall& call, const Args& args, int padding, int bias, int64_t past_length) const {
    const int64_t batch = args.input(0).shape()[0];
    if (args.has_input(padding)) {
      const auto [terms, shape] =
          padding_terms(args.input(padding), batch, call.settings().keys, padding_score, args.workspace());
      call.add_mask(terms, ElementType::kFloat, shape);
    }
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

  /// Of an `Inference` or of `Args`.
  static bool has_fixed_capacity(const auto& node) {
    return node.has_input(kPastKey) && node.has_input(kPastLength);
  }

  static void check_beams(const Inference& node, const Dim& batch, const Dim& held) {
    node.require_type(kBeams, Types<int32_t>{});
    const Dims& shape = node.shape(kBeams, 3);
    require(!differ(shape[0] * shape[1], batch) && !differ(max(shape[2], held), shape[2]),
            "a cache_indirection of the shape {} does not suit {} sequences of {}", shape, batch, held);
  }

  void infer(Inference& node) const {
    node.require_type(kQuery, Types<float>{});
    node.require_same_type(kQuery, kBias);
    for (const Input input : {kKey, kValue}) {
      const bool is_cache =
          node.has_input(input) && node.input(input).rank() == 4 && !node.has_input(kPastKey);
      is_cache ? require_cache_type(node, kQuery, input) : node.require_same_type(kQuery, input);
    }
    for (const int i : {0, 1}) {
      require_cache_type(node, kQuery, kPastKey + i);
      if (node.has_input(kPastKey + i)) node.set_type(kPresentKey + i, node.type(kPastKey + i));
    }
    require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
    require(node.has_input(kKey) || !node.has_input(kValue), "values need keys");
    const Dims query =
        node.has_input(kKey) ? head_dims(node.shape(kQuery, 3), heads) : packed_dims(node, kQuery, 3);
    Dims key = node.has_input(kValue) ? head_dims(node.shape(kKey), heads)
               : node.has_input(kKey) ? packed_dims(node, kKey, 2)
                                      : query;
    Dims value = node.has_input(kValue) ? head_dims(node.shape(kValue, node.rank(kKey)), heads) : key;
    const Dim added = key[2];
    key = appended_dims(node, kPastKey, key);
    value = appended_dims(node, kPastValue, value);
    require_matching_heads(query, key, value);
    node.set_shape(kResult, {query[0], query[2], value[3] * heads});
    if (has_fixed_capacity(node)) {
      for (const int i : {0, 1}) node.set_shape(kPresentKey + i, node.shape(kPastKey + i));
      key[2] = added + held_positions(node, kPastLength, node.shape(kPastKey)[2], added);
      if (node.has_input(kBeams)) check_beams(node, query[0], key[2] - added);
    } else {
      presents.set_shape(node, kPresentKey, key);
      presents.set_shape(node, kPresentValue, value);
    }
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
    const Heads biased = plain.in_scratch(plain.length, args.workspace());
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

  /// Each sequence with the history of the beams that it stems from. The last position is its own.
  static Heads along_beams(const Heads& cache, const Tensor& sources, Workspace& workspace) {
    const int64_t beams = sources.shape()[1];
    const Heads traced = cache.in_scratch(cache.length, workspace);
    workspace.parallel_ranges(
        cache.batch, cache.count * cache.length * cache.size, [&](int64_t begin, int64_t end) {
          for (int64_t sequence = begin; sequence < end; ++sequence) {
            const int32_t* history = sources.data<int32_t>() + sequence * sources.shape()[2];
            for (int64_t position = 0; position < cache.length; ++position) {
              const int64_t beam = position + 1 < cache.length ? history[position] : sequence % beams;
              require(beam >= 0 && beam < beams, "cache_indirection names beam {}, but there are {}", beam,
                      beams);
              for (int64_t head = 0; head < cache.count; ++head) {
                std::copy_n(cache.address(sequence - sequence % beams + beam, head, position),
                            bytes_of(cache.encoding, cache.size), traced.address(sequence, head, position));
              }
            }
          }
        });
    return traced;
  }

  /// The keys or the values to attend to.
  Heads cached(const Args& args, int index, int64_t held) const {
    const Heads added = operand(args, kKey + index);
    if (!has_fixed_capacity(args)) return presents.append(args, kPastKey + index, added, kPresentKey + index);
    const bool is_wanted = args.wants_output(kPresentKey + index);
    const Heads present = is_wanted ? Heads::of(args.output(kPresentKey + index)) : Heads{};
    const Heads cache = append_within(Heads::of(args.input(kPastKey + index)), held, added,
                                      is_wanted ? &present : nullptr, args.workspace());
    // As in ONNX Runtime, only a step of one token follows the beams.
    return args.has_input(kBeams) && args.input(kBeams).shape()[1] > 1 && added.length == 1
               ? along_beams(cache, args.input(kBeams), args.workspace())
               : cache;
  }

  void run(const Args& args) const {
    int64_t held = args.has_input(kPastKey) ? args.input(kPastKey).shape()[2] : 0;
    if (has_fixed_capacity(args)) held = *args.in<int32_t>(kPastLength);
    const Heads key = cached(args, 0, held);
    const Heads value = cached(args, 1, held);
    AttentionCall call(operand(args, kQuery), key, value, Heads::of(args.output(kResult), heads), scale,
                       args.workspace());
    call.settings().scores = args.optional_out<float>(kScores);
    call.settings().score_stage = kernels::Attention::ScoreStage::kMasked;
    attend(call, args, kPadding, kScoreBias, held);
  }
};

/// com.microsoft's Attention after its projection: queries, keys and values lie side by side in one input.
/// The CPU may add the set of rows whose results are needed.
struct ProjectedAttention : MaskedAttention {
  enum Input { kProjected, kPadding, kPast, kScoreBias, kPastLength, kNeededRows };
  enum Output { kResult, kPresent };

  std::vector<int64_t> widths;
  bool has_fixed_capacity;
  bool rotates;
  /// 0 stands for the whole head.
  int64_t turned_size;

  explicit ProjectedAttention(const Attributes& attributes)
      : MaskedAttention(attributes),
        widths(attributes.integers("qkv_hidden_sizes")),
        has_fixed_capacity(attributes.flag("past_present_share_buffer")),
        rotates(attributes.flag("do_rotary")),
        turned_size(attributes.integer("rotary_embedding_dim", 0)) {
    require(turned_size >= 0 && turned_size % 2 == 0, "rotary_embedding_dim must be even, but is {}",
            turned_size);
    require(
        widths.empty() || (widths.size() == 3 && widths[0] == widths[1] && widths[0] > 0 && widths[2] > 0),
        "qkv_hidden_sizes must list three positive sizes, the first two equal, but is {}", widths);
  }

  void infer(Inference& node) const {
    node.require_type(kProjected, Types<float>{});
    require_cache_type(node, kProjected, kPast);
    if (node.has_input(kPast)) node.set_type(kPresent, node.type(kPast));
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
    require(!differ(max(query[3], turned_size), query[3]), "{} features cannot be turned in heads of {}",
            turned_size, query[3]);
    Dim past_length = node.has_input(kPast) ? node.shape(kPast, 5)[3] : 0;
    require_shape(node, kPast, "past", {2, shape[0], heads, past_length, query[3]});
    if (has_fixed_capacity && node.has_input(kPast)) {
      require(node.has_input(kPastLength), "past_present_share_buffer needs past_sequence_length");
      node.set_shape(kPresent, node.shape(kPast));
      past_length = held_positions(node, kPastLength, past_length, shape[1]);
    } else {
      presents.set_shape(node, kPresent, {2, shape[0], heads, past_length + shape[1], query[3]});
    }
    check_masks(node, kPadding, kScoreBias, query, past_length + shape[1]);
  }

  Heads rotated(const Heads& plain, int64_t first_position, Workspace& workspace) const {
    if (!rotates) return plain;
    const int64_t pairs = (turned_size != 0 ? turned_size : plain.size) / 2;
    const auto [cosines, sines] = neox_tables(first_position, plain.length, pairs);
    const Heads turned = plain.in_scratch(plain.length, workspace);
    RotaryTables{cosines, sines, false, pairs}.rotate(
        plain, turned, [](int64_t, int64_t token) { return token; }, workspace);
    return turned;
  }

  /// The keys and the values are the two halves of the past and of the present.
  static std::optional<Heads> half_of(const Tensor* cache, int64_t half) {
    if (cache == nullptr) return {};
    Heads heads = Heads::of(*cache);
    heads.data = heads.address(half * heads.batch, 0, 0);
    return heads;
  }

  void run(const Args& args) const {
    Workspace& workspace = args.workspace();
    const Tensor& projected = args.input(kProjected);
    const Heads result = Heads::of(args.output(kResult), heads);
    const int64_t key_width = (projected.shape()[2] - heads * result.size) / 2;
    const Tensor* past = args.has_input(kPast) ? &args.input(kPast) : nullptr;
    const bool appends_within = has_fixed_capacity && past != nullptr;
    const Tensor* present = nullptr;
    if (args.wants_output(kPresent))
      present =
          appends_within ? &args.output(kPresent) : &presents.make(args, kPast, result.length, kPresent);
    int64_t held = past != nullptr ? past->shape()[3] : 0;
    if (appends_within) held = *args.in<int32_t>(kPastLength);

    const auto part = [&](int64_t index, int64_t size) {
      return Heads::in_columns(projected, index * key_width, heads, size);
    };
    const auto cached = [&](int64_t half, const Heads& added) {
      const std::optional<Heads> old = half_of(past, half);
      const std::optional<Heads> next = half_of(present, half);
      if (old) return append_within(*old, held, added, next ? &*next : nullptr, workspace);
      return append_to_cache(nullptr, added, next ? &*next : nullptr, workspace);
    };
    const Heads key = cached(0, rotated(part(1, key_width / heads), held, workspace));
    const Heads value = cached(1, part(2, result.size));
    AttentionCall call(rotated(part(0, key_width / heads), held, workspace), key, value, result, scale,
                       workspace);
    if (args.has_input(kNeededRows)) limit_queries(call.heads(), args.input(kNeededRows));
    attend(call, args, kPadding, kScoreBias, held);
  }
};

struct SelfAttention {
  std::vector<Edge*> expand(Builder& graph, const Node& node) const {
    Edge* projected = graph.emit("MatMul", {node.input(0), node.input(1)});
    if (node.input(2) != nullptr) projected = graph.emit("Add", {projected, node.input(2)});
    return graph.emit_many("sardonyx.ProjectedAttention",
                           {projected, node.input(3), node.input(4), node.input(5), node.input(6)},
                           node.outputs.size(), node.attributes);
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

SARDONYX_OP(microsoft, MultiHeadAttention, MultiHeadAttention, .inputs = {1, 10}, .outputs = {1, 4},
            .caches = {MultiHeadAttention::kPastKey, MultiHeadAttention::kPresentKey, 2});
SARDONYX_OP(microsoft, Attention, SelfAttention, .inputs = {2, 7}, .outputs = {1, 2});
SARDONYX_OP(microsoft, QAttention, QuantizedSelfAttention, .inputs = {5, 9}, .outputs = {1, 2});
SARDONYX_OP(sardonyx, ProjectedAttention, ProjectedAttention, .inputs = {1, 6}, .outputs = {1, 2},
            .caches = {ProjectedAttention::kPast, ProjectedAttention::kPresent, 1});

}  // namespace sardonyx
