// The standard Attention operator.

#include "graph/op.h"
#include "ops/attention/attention_plans.h"
#include "ops/attention/cache.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

enum Input { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output { kResult, kPresentKey, kPresentValue, kScores };

int64_t window_size(const Attributes& attributes, std::string_view name) {
  const int64_t size = attributes.integer(name, -1);
  require(size >= -1, "{} must be at least -1, but is {}", name, size);
  return size < 0 ? kernels::Attention::kUnbounded : std::min(size, kernels::Attention::kUnbounded);
}

/// The softmax has the precision of the queries, and at least that of float, whatever `softmax_precision`
/// says.
struct Attention {
  int64_t query_heads;
  int64_t key_heads;
  std::optional<float> scale;
  float softcap;
  int64_t left_window;
  int64_t right_window;
  int64_t score_stage;
  Presents presents;

  explicit Attention(const Attributes& attributes)
      : query_heads(attributes.integer("q_num_heads", 0)),
        key_heads(attributes.integer("kv_num_heads", 0)),
        softcap(std::max(attributes.real("softcap", 0), 0.0F)),
        left_window(window_size(attributes, "left_window_size")),
        right_window(window_size(attributes, "right_window_size")),
        score_stage(attributes.integer("qk_matmul_output_mode", 0)),
        presents(attributes) {
    if (attributes.has("scale")) scale = attributes.real("scale");
    if (attributes.flag("is_causal")) right_window = 0;
    require(score_stage >= 0 && score_stage <= 3, "qk_matmul_output_mode must be in 0..3, but is {}",
            score_stage);
  }

  void infer(Inference& node) const {
    node.require_type(kQuery, kFloats);
    node.require_type(kValue, kFloats);
    require_cache_type(node, kQuery, kKey);
    require_cache_type(node, kKey, kPastKey);
    require_cache_type(node, kValue, kPastValue);
    if (node.has_input(kMask)) node.require_type(kMask, kNumbers + kBools);
    if (node.has_input(kKeyCounts)) node.require_type(kKeyCounts, Types<int64_t>{});
    node.set_type(kPresentKey, node.type(node.has_input(kPastKey) ? kPastKey : kKey));
    node.set_type(kPresentValue, node.type(node.has_input(kPastValue) ? kPastValue : kValue));
    require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
    require(!node.has_input(kPastKey) || !node.has_input(kKeyCounts),
            "nonpad_kv_seqlen cannot be combined with past_key");

    const int rank = node.rank(kQuery);
    const Dims query = head_dims(node.shape(kQuery), query_heads);
    const Dims key = appended_dims(node, kPastKey, head_dims(node.shape(kKey, rank), key_heads));
    const Dims value = appended_dims(node, kPastValue, head_dims(node.shape(kValue, rank), key_heads));
    require_matching_heads(query, key, value);
    node.set_shape(kResult, rank == 3 ? Dims{query[0], query[2], query[1] * value[3]}
                                      : Dims{query[0], query[1], query[2], value[3]});
    presents.set_shape(node, kPresentKey, key);
    presents.set_shape(node, kPresentValue, value);
    node.set_shape(kScores, {query[0], query[1], query[2], key[2]});
    require_shape(node, kKeyCounts, "nonpad_kv_seqlen", {query[0]});
  }

  static void add_mask(AttentionCall& call, const Tensor& mask, Workspace& workspace) {
    if (!is_integer(mask.type())) return call.add_mask(mask.raw_data(), mask.type(), mask.shape());
    float* terms = workspace.scratch<float>(mask.size());
    std::ranges::copy(to_doubles(mask), terms);
    call.add_mask(terms, ElementType::kFloat, mask.shape());
  }

  AttentionCall call_for(const Args& args, const Heads& query, const Heads& key, const Heads& value) const {
    AttentionCall call(query, key, value, Heads::of(args.output(kResult), query_heads), scale,
                       args.workspace());
    kernels::Attention& settings = call.settings();
    settings.softcap = softcap;
    settings.left_window = left_window;
    settings.right_window = right_window;

    // A mask hides the keys that it does not cover.
    const bool has_columns = args.has_input(kMask) && args.input(kMask).rank() > 0;
    const int64_t covered = has_columns ? args.input(kMask).shape().back() : key.length;
    require(covered <= key.length, "the mask covers {} keys, but there are {}", covered, key.length);
    const int64_t added = Heads::of(args.input(kKey), key_heads).length;
    const int64_t* counts = args.optional_in<int64_t>(kKeyCounts);
    for (int64_t sequence = 0; sequence < query.batch; ++sequence) {
      const int64_t count = counts != nullptr ? counts[sequence] : key.length;
      require(count >= 0 && count <= key.length, "nonpad_kv_seqlen must be in 0..{}, but holds {}",
              key.length, count);
      for (kernels::AttentionHead& head : call.heads_of(sequence)) {
        head.key_count = std::min(count, covered);
        head.position = count - (counts != nullptr ? query.length : added);
      }
    }
    return call;
  }

  void run(const Args& args) const {
    const Heads key = presents.append(args, kPastKey, Heads::of(args.input(kKey), key_heads), kPresentKey);
    const Heads value =
        presents.append(args, kPastValue, Heads::of(args.input(kValue), key_heads), kPresentValue);
    AttentionCall call = call_for(args, Heads::of(args.input(kQuery), query_heads), key, value);
    if (args.has_input(kMask)) add_mask(call, args.input(kMask), args.workspace());
    if (args.wants_output(kScores)) call.settings().scores = args.output(kScores).raw_data();
    call.settings().score_stage = static_cast<kernels::Attention::ScoreStage>(score_stage);
    call.run();
  }
};

}  // namespace

AttentionCall standard_attention_call(const Attributes& attributes, const Args& args, const Heads& query,
                                      const Heads& key, const Heads& value) {
  return Attention(attributes).call_for(args, query, key, value);
}

SARDONYX_OP(onnx, Attention, Attention, .inputs = {3, 7}, .outputs = {1, 4},
            .caches = {kPastKey, kPresentKey, 2});

}  // namespace sardonyx
