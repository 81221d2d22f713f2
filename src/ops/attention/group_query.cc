// com.microsoft's GroupQueryAttention: causal attention over a cache in which each sequence has its own
// length.

#include "graph/op.h"
#include "ops/attention/rotary.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

enum Input {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kAddedCounts,
};
enum Output { kResult, kPresentKey, kPresentValue, kScores };

struct GroupQueryAttention {
  int64_t query_heads;
  int64_t key_heads;
  std::optional<float> scale;
  float softcap;
  int64_t window;
  bool is_causal;
  bool rotates;
  bool interleaved;
  bool smooths;
  int64_t score_output;

  explicit GroupQueryAttention(const Attributes& attributes)
      : query_heads(attributes.integer("num_heads")),
        key_heads(attributes.integer("kv_num_heads")),
        softcap(std::max(attributes.real("softcap", 0), 0.0F)),
        window(attributes.integer("local_window_size", -1)),
        is_causal(attributes.flag("causal", true)),
        rotates(attributes.flag("do_rotary")),
        interleaved(attributes.flag("rotary_interleaved")),
        smooths(attributes.integer("smooth_softmax", 0) == 1),
        score_output(attributes.integer("qk_output", 0)) {
    require(query_heads > 0 && key_heads > 0, "the numbers of heads must be positive");
    require(window == -1 || (window > 0 && is_causal), "local_window_size must be -1, or positive if causal");
    if (attributes.real("scale", 0) != 0) scale = attributes.real("scale");
    if (attributes.flag("sliding_window_cache")) {
      fail(ErrorCode::kNotImplemented, "sliding_window_cache is not supported");
    }
    for (const char* name : {"k_quant_type", "v_quant_type"}) {
      if (attributes.text(name, "NONE") != "NONE")
        fail(ErrorCode::kNotImplemented, "quantised caches ({}) are not supported", name);
    }
  }

  void check_types(const Inference& node) const {
    for (const Input input : {kKeyScale, kValueScale, kQueryNorm, kKeyNorm}) {
      if (!node.has_input(input)) continue;
      fail(ErrorCode::kNotImplemented, "quantised caches and norms of queries and keys are not supported");
    }
    node.require_type(kQuery, Types<float>{});
    for (const Input input : {kKey, kValue, kPastKey, kPastValue, kScoreBias, kSinks}) {
      node.require_same_type(kQuery, input);
    }
    node.require_type(kLastPositions, Types<int32_t>{});
    node.require_type(kTotalLength, Types<int32_t>{});
    if (node.has_input(kAddedCounts)) node.require_type(kAddedCounts, Types<int32_t>{});
    if (node.has_input(kPositions)) node.require_type(kPositions, Types<int64_t>{});
    require(node.has_input(kKey) == node.has_input(kValue), "key and value go together");
    require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
  }

  void infer(Inference& node) const {
    check_types(node);
    const int64_t heads_in_query =
        node.has_input(kKey) ? query_heads : checked_add(query_heads, checked_multiply(2, key_heads));
    Dims query = head_dims(node.shape(kQuery, 3), heads_in_query);
    query[1] = query_heads;
    Dims cache = {query[0], key_heads, Dim::unknown(), query[3]};
    require_matching_heads(query, cache, cache);
    node.set_shape(kResult, {query[0], query[2], query[3] * query_heads});
    node.set_shape(kPresentKey, cache);
    node.set_shape(kPresentValue, cache);

    // A layer that shares another's cache brings no keys and values of its own.
    const Dim added = node.has_input(kKey) ? node.shape(kKey, 3)[1] : query[2];
    if (differ(added, 0)) unify(added, query[2], "the lengths of query and key");
    for (const Input input : {kKey, kValue}) {
      require_shape(node, input, "key and value", {query[0], added, query[3] * key_heads});
    }
    cache[2] = node.has_input(kPastKey) ? node.shape(kPastKey, 4)[2] : 0;
    for (const Input input : {kPastKey, kPastValue}) require_shape(node, input, "the cache", cache);
    unify(product(node.shape(kLastPositions)), query[0], "the size of seqlens_k and that of the batch");
    require_shape(node, kAddedCounts, "query_seqlens", {query[0]});
    require_shape(node, kSinks, "head_sink", {query_heads});
    if (rotates) rotary_table_dims(node, kCosines, 2);

    const int64_t total = node.integer(kTotalLength);
    require(total >= 0, "total_sequence_length is negative");
    cache[2] = max(cache[2], total);
    node.set_shape(kPresentKey, cache);
    node.set_shape(kPresentValue, cache);
    node.set_shape(kScores, {query[0], query_heads, query[2], total});
    require_shape(node, kScoreBias, "attention_bias",
                  {Dim::unknown(), Dim::unknown(), Dim::unknown(), total});
  }

  static std::span<Progress> read_progress(const Args& args, const Heads& query, int64_t total) {
    const std::span progress(args.workspace().scratch<Progress>(query.batch), query.batch);
    const int64_t cached = args.has_input(kPastKey) ? args.input(kPastKey).shape()[2] : 0;
    const bool shares_cache = args.has_input(kKey) && args.input(kKey).shape()[1] == 0;
    for (int64_t i = 0; i < query.batch; ++i) {
      const int64_t length = int64_t{args.in<int32_t>(kLastPositions)[i]} + 1;
      const int64_t most = std::min(query.length, length);
      const int64_t added = args.has_input(kAddedCounts) ? args.in<int32_t>(kAddedCounts)[i] : most;
      require(added >= 0 && added <= most && length <= total && length - (shares_cache ? 0 : added) <= cached,
              "a sequence of {} tokens, {} of them new, does not suit a cache of {} and a total length of {}",
              length, added, cached, total);
      progress[i] = {length - added, added};
    }
    return progress;
  }

  Heads rotated(const Args& args, const Heads& heads, std::span<const Progress> progress) const {
    if (!rotates || heads.length == 0) return heads;
    const int64_t* positions = args.optional_in<int64_t>(kPositions);
    const int64_t given = positions != nullptr ? args.input(kPositions).size() : 0;
    const int64_t stride = given / heads.batch;
    require(positions == nullptr || given == 1 || (given % heads.batch == 0 && stride >= heads.length),
            "{} position_ids do not suit {} sequences of {}", given, heads.batch, heads.length);
    const bool is_first_prompt =
        heads.length == *args.in<int32_t>(kTotalLength) && !args.has_input(kAddedCounts);
    const auto row_of = [&](int64_t sequence, int64_t position) {
      if (given == 1 || (given > 1 && is_first_prompt)) return checked_add(*positions, position);
      if (given > 1) return positions[sequence * stride + position];
      return position < progress[sequence].added ? progress[sequence].past + position : 0;
    };
    float* memory = args.workspace().scratch<float>(heads.batch * heads.count * heads.length * heads.size);
    const Heads result = Heads::dense(memory, false, heads.batch, heads.count, heads.length, heads.size);
    const RotaryTables tables = {args.input(kCosines), args.input(kSines), interleaved,
                                 args.input(kCosines).shape()[1]};
    tables.rotate(heads, result, row_of, args.workspace());
    return result;
  }

  /// Returns the first `total` positions.
  static Heads update_cache(const Args& args, Input past_input, const Heads& added, Output present_output,
                            std::span<const Progress> progress, int64_t total) {
    const Heads past = args.has_input(past_input) ? Heads::of(args.input(past_input)) : Heads{};
    Heads cache =
        Heads::dense(nullptr, false, added.batch, added.count, std::max(past.length, total), added.size);
    cache.data =
        args.wants_output(present_output)
            ? args.out<float>(present_output)
            : args.workspace().scratch<float>(element_count(std::array{cache.batch, cache.batch_stride}));
    // A layer that shares another's cache brings no keys of its own.
    const auto own_progress = [&](int64_t sequence) {
      const int64_t count = std::min(progress[sequence].added, added.length);
      return Progress{progress[sequence].past + progress[sequence].added - count, count};
    };
    fill_cache(past, added, cache, own_progress, args.workspace());
    cache.length = total;
    return cache;
  }

  void run(const Args& args) const {
    const Heads result = Heads::of(args.output(kResult), query_heads);
    const auto added = [&](Input input) {
      if (args.has_input(input)) return Heads::of(args.input(input), key_heads);
      const int64_t first_head = query_heads + (input == kValue ? key_heads : 0);
      return Heads::in_columns(args.input(kQuery), first_head * result.size, key_heads, result.size);
    };
    const int64_t total = *args.in<int32_t>(kTotalLength);
    const Heads query = Heads::in_columns(args.input(kQuery), 0, query_heads, result.size);
    const std::span<const Progress> progress = read_progress(args, query, total);
    const Heads key =
        update_cache(args, kPastKey, rotated(args, added(kKey), progress), kPresentKey, progress, total);
    const Heads value = update_cache(args, kPastValue, added(kValue), kPresentValue, progress, total);

    AttentionCall call(rotated(args, query, progress), key, value, result, scale, args.workspace());
    kernels::Attention& settings = call.settings();
    settings.softcap = softcap;
    if (is_causal) settings.right_window = 0;
    // The window counts the query's own position.
    if (window > 0) settings.left_window = std::min(window - 1, total);
    settings.scores = args.optional_out<float>(kScores);
    using Stage = kernels::Attention::ScoreStage;
    settings.score_stage = score_output == 2 ? Stage::kNormalized : Stage::kMasked;
    if (args.has_input(kScoreBias)) {
      call.add_mask(args.in<float>(kScoreBias), ElementType::kFloat, args.input(kScoreBias).shape());
    }
    const float* sinks = args.optional_in<float>(kSinks);
    for (int64_t sequence = 0; sequence < query.batch; ++sequence) {
      for (int64_t i = 0; i < query_heads; ++i) {
        kernels::AttentionHead& head = call.heads_of(sequence)[i];
        head.position = progress[sequence].past;
        head.key_count = head.position + progress[sequence].added;
        if (sinks != nullptr || smooths) head.sink = sinks != nullptr ? sinks[i] : 0;
      }
    }
    call.run();
  }
};

}  // namespace

SARDONYX_OP(microsoft, GroupQueryAttention, GroupQueryAttention, .inputs = {1, 17}, .outputs = {1, 4},
            .caches = {kPastKey, kPresentKey, 2});

}  // namespace sardonyx
