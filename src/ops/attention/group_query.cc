// com.microsoft's GroupQueryAttention: causal attention over a cache in which each sequence has its own
// length.

#include "ops/attention/group_query.h"
#include "graph/op.h"
#include "kernels/vector/normalize.h"
#include "ops/attention/cache.h"
#include "ops/attention/cache_format.h"
#include "ops/attention/rotary.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

using namespace group_query_slots;

/// One sequence in this step. Positions count from its first token.
struct Sequence {
  /// How many tokens it had before, and how many of the new ones are not padding.
  int64_t past;
  int64_t added;
  /// The positions that start the past, the cache that is attended to, and the present.
  int64_t past_start = 0;
  int64_t start = 0;
  int64_t present_start = 0;

  int64_t length() const { return past + added; }
};

/// What is done to each head of the new queries, keys or values on its way.
struct Route {
  Heads from;
  Heads to;
  /// Applied in this order. The first two may be null.
  const float* norm_weights = nullptr;
  float epsilon = 0;
  bool rotates = false;
  /// For each feature of the heads of the cache, each of which serves `sharing` heads here; or null.
  const float* factors = nullptr;
  int64_t sharing = 1;

  bool changes_heads() const { return norm_weights != nullptr || rotates || factors != nullptr; }

  /// `buffers` has room for two heads.
  void send(int64_t sequence, int64_t token, int64_t position, const kernels::Rotation& rotation,
            float* buffers) const {
    const int64_t size = from.size;
    for (int64_t head = 0; head < from.count; ++head) {
      const float* x = from.floats(sequence, head, token);
      float* target = to.floats(sequence, head, position);
      float* changed = to.encoding == Encoding::kFloat ? target : buffers + size;
      if (norm_weights != nullptr) {
        kernels::normalize_rows<float>({false, epsilon, norm_weights, nullptr}, x, buffers, 1, size, nullptr);
        x = buffers;
      }
      if (rotates) kernels::rotate_pairs(rotation, std::exchange(x, changed), changed, size);
      if (factors != nullptr) {
        std::transform(x, x + size, factors + head / sharing * size, changed, std::multiplies());
        x = changed;
      }
      if (x != target) kernels::encode_row(x, to.encoding, target, size);
    }
  }
};

struct GroupQueryAttention : GroupedHeads {
  std::optional<float> scale;
  float softcap;
  int64_t window;
  bool is_causal;
  bool rotates;
  bool interleaved;
  bool smooths;
  /// Whether the cache holds only the latest positions.
  bool slides;
  int64_t score_output;
  float query_epsilon;
  float key_epsilon;
  /// Of the keys, and of the values.
  std::array<CacheFormat, 2> formats;
  Presents presents;

  explicit GroupQueryAttention(const Attributes& attributes)
      : GroupedHeads{attributes.integer("num_heads"), attributes.integer("kv_num_heads")},
        softcap(std::max(attributes.real("softcap", 0), 0.0F)),
        window(attributes.integer("local_window_size", -1)),
        is_causal(attributes.flag("causal", true)),
        rotates(attributes.flag("do_rotary")),
        interleaved(attributes.flag("rotary_interleaved")),
        smooths(attributes.integer("smooth_softmax", 0) == 1),
        slides(attributes.flag("sliding_window_cache")),
        score_output(attributes.integer("qk_output", 0)),
        query_epsilon(attributes.real("q_norm_epsilon", attributes.real("qk_norm_epsilon", 1e-6F))),
        key_epsilon(attributes.real("k_norm_epsilon", attributes.real("qk_norm_epsilon", 1e-6F))),
        formats{CacheFormat(attributes, "k_quant_type", kPastKey, kKeyScale),
                CacheFormat(attributes, "v_quant_type", kPastValue, kValueScale)},
        presents(attributes) {
    require(query_heads > 0 && key_heads > 0, "the numbers of heads must be positive");
    require(window == -1 || (window > 0 && is_causal), "local_window_size must be -1, or positive if causal");
    require(!slides || window > 0, "sliding_window_cache needs a positive local_window_size");
    require(query_epsilon > 0 && key_epsilon > 0, "the norms' epsilons must be positive");
    if (attributes.real("scale", 0) != 0) scale = attributes.real("scale");
  }

  void check_types(Inference& node) const {
    for (const int i : {0, 1}) node.set_type(kPresentKey + i, formats[i].checked_type(node, kQuery));
    node.require_type(kQuery, Types<float>{});
    for (const Input input : {kKey, kValue, kScoreBias, kSinks, kQueryNorm, kKeyNorm}) {
      node.require_same_type(kQuery, input);
    }
    node.require_type(kLastPositions, Types<int32_t>{});
    node.require_type(kTotalLength, Types<int32_t>{});
    if (node.has_input(kAddedCounts)) node.require_type(kAddedCounts, Types<int32_t>{});
    if (node.has_input(kPositions)) node.require_type(kPositions, Types<int64_t>{});
    require(node.has_input(kKey) == node.has_input(kValue), "key and value go together");
    require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value go together");
    require(node.has_input(kQueryNorm) == node.has_input(kKeyNorm),
            "q_norm_weight and k_norm_weight go together");
    require(!slides || node.has_input(kPastKey), "sliding_window_cache needs past_key and past_value");
  }

  /// Sizes that follow from total_sequence_length are left open, so that a new token needs no new binding.
  void infer(Inference& node) const {
    check_types(node);
    const Dims query = query_dims(node);
    const Dims keys = {query[0], key_heads, Dim::unknown(), query[3]};
    require_matching_heads(query, keys, keys);
    node.set_shape(kResult, {query[0], query[2], query[3] * query_heads});
    node.set_shape(kScores, {query[0], query_heads, query[2], Dim::unknown()});
    for (const int i : {0, 1}) node.set_shape(kPresentKey + i, formats[i].stored_dims(node, keys));

    // A layer that shares another's cache brings no keys and values of its own.
    const Dim added = node.has_input(kKey) ? node.shape(kKey, 3)[1] : query[2];
    if (slides || differ(added, 0)) unify(added, query[2], "the lengths of query and key");
    for (const Input input : {kKey, kValue}) {
      require_shape(node, input, "key and value", {query[0], added, query[3] * key_heads});
    }
    Dims past = keys;
    past[2] = node.has_input(kPastKey) ? node.shape(kPastKey, 4)[2] : 0;
    for (const int i : {0, 1})
      require_shape(node, kPastKey + i, "the cache", formats[i].stored_dims(node, past));
    unify(product(node.shape(kLastPositions)), query[0], "the size of seqlens_k and that of the batch");
    unify(product(node.shape(kTotalLength)), 1, "the size of total_sequence_length and that of a scalar");
    require_shape(node, kAddedCounts, "query_seqlens", {query[0]});
    require_shape(node, kSinks, "head_sink", {query_heads});
    for (const Input input : {kQueryNorm, kKeyNorm})
      require_shape(node, input, "a norm's weight", {query[3]});
    if (node.has_input(kScoreBias)) node.shape(kScoreBias, 4);
    if (rotates) rotary_table_dims(node, kCosines, 2);
  }

  void run(const Args& args) const;
};

/// One run of the operator.
class Step {
 public:
  Step(const GroupQueryAttention& op, const Args& args)
      : op_(op),
        args_(args),
        workspace_(args.workspace()),
        result_(Heads::of(args.output(kResult), op.query_heads)),
        total_(*args.in<int32_t>(kTotalLength)),
        capacity_(args.has_input(kPastKey) ? args.input(kPastKey).shape()[2] : 0),
        brings_keys_(!args.has_input(kKey) || args.input(kKey).shape()[1] > 0),
        sequences_(workspace_.scratch<Sequence>(result_.batch), result_.batch) {
    require(total_ >= 0, "total_sequence_length is negative");
    for (int64_t i = 0; i < result_.batch; ++i) sequences_[i] = read_sequence(i);
    if (op.slides) plan_windows();
  }

  void run() const {
    const std::array caches = {start_cache(0), start_cache(1)};
    const std::array scales = {scales_of(0), scales_of(1)};
    const Heads query = send_tokens(caches, scales);
    attend(query, caches);
    if (scales[1].scales != nullptr) {
      const Route rescaling = {
          .from = result_, .to = result_, .factors = scales[1].scales, .sharing = sharing()};
      for_each_token([&](int64_t sequence, int64_t token, float* buffers) {
        rescaling.send(sequence, token, token, {}, buffers);
      });
    }
    for (int i = 0; is_staged_ && i < 2; ++i) keep_window(i, caches[i]);
  }

 private:
  int64_t sharing() const { return op_.query_heads / op_.key_heads; }

  Sequence read_sequence(int64_t i) const {
    const int64_t length = int64_t{args_.in<int32_t>(kLastPositions)[i]} + 1;
    const int64_t most = std::min(result_.length, length);
    const int64_t added = args_.has_input(kAddedCounts) ? args_.in<int32_t>(kAddedCounts)[i] : most;
    require(added >= 0 && added <= most && length <= total_ &&
                (op_.slides || length - (brings_keys_ ? added : 0) <= capacity_),
            "a sequence of {} tokens, {} of them new, does not suit a cache of {} and a total length of {}",
            length, added, capacity_, total_);
    return {length - added, added};
  }

  /// A full cache drops at once all the positions that the window has left.
  void plan_windows() {
    require(capacity_ >= op_.window, "a cache of {} positions cannot hold a window of {}", capacity_,
            op_.window);
    const auto start_at = [&](int64_t length) {
      return round_up(std::max<int64_t>(length - capacity_, 0), capacity_ - op_.window + 1);
    };
    for (Sequence& sequence : sequences_) {
      sequence.past_start = start_at(sequence.past);
      sequence.present_start = start_at(sequence.length());
      sequence.start = std::min(sequence.present_start, std::max<int64_t>(sequence.past - op_.window + 1, 0));
      is_staged_ = is_staged_ || sequence.start < sequence.present_start;
      moves_past_ = moves_past_ || (sequence.past > 0 && sequence.past_start < sequence.present_start);
    }
  }

  Heads heads_in(int index, const Tensor& cache) const { return op_.formats[index].heads_in(cache); }

  Heads make_present(int index) const {
    const int output = kPresentKey + index;
    const auto only_appends = [&](const Sequence& sequence) { return sequence.past == capacity_; };
    if (op_.presents.grow && !op_.slides && brings_keys_ && total_ > capacity_ &&
        std::ranges::all_of(sequences_, only_appends))
      return heads_in(index, op_.presents.make(args_, kPastKey + index, total_ - capacity_, output));

    // Positions never move within the caller's cache, since a run that fails may be repeated on it.
    if (moves_past_) args_.output_cells()[output]->use_destination(nullptr);
    const CacheFormat& format = op_.formats[index];
    const Shape shape = {result_.batch, op_.key_heads, op_.slides ? capacity_ : std::max(capacity_, total_),
                         format.stored_size(result_.size)};
    return heads_in(index, args_.allocate(output, format.type(args_), shape));
  }

  /// The keys or values to attend to, with room for the new ones.
  Heads start_cache(int index) const {
    const bool has_past = args_.has_input(kPastKey);
    const bool is_wanted = args_.wants_output(kPresentKey + index);
    const Heads past = has_past ? heads_in(index, args_.input(kPastKey + index))
                                : Heads::dense(nullptr, op_.formats[index].encoding(args_), result_.batch,
                                               op_.key_heads, 0, result_.size);
    if (!brings_keys_ && !is_wanted) return past;
    int64_t longest = args_.wants_output(kScores) ? total_ : 0;
    for (const Sequence& sequence : sequences_)
      longest = std::max(longest, sequence.length() - sequence.start);
    const Heads cache = is_wanted && !is_staged_ ? make_present(index) : past.in_scratch(longest, workspace_);
    const auto progress = [&](int64_t i) {
      const Sequence& sequence = sequences_[i];
      const int64_t added = brings_keys_ ? sequence.added : 0;
      return Progress{sequence.length() - added - sequence.start, added,
                      sequence.start - sequence.past_start};
    };
    carry_over(past, cache, progress, workspace_);
    return cache;
  }

  void keep_window(int index, const Heads& staged) const {
    if (!args_.wants_output(kPresentKey + index)) return;
    const auto progress = [&](int64_t i) {
      const Sequence& sequence = sequences_[i];
      return Progress{sequence.length() - sequence.present_start, 0, sequence.present_start - sequence.start};
    };
    carry_over(staged, make_present(index), progress, workspace_);
  }

  CacheScales scales_of(int index) const {
    return op_.formats[index].scales(args_, op_.key_heads * result_.size);
  }

  Heads added(Input input) const { return op_.operand(args_, input, result_.size); }

  void for_each_token(FunctionRef<void(int64_t sequence, int64_t token, float* buffers)> body) const {
    workspace_.parallel_ranges(result_.batch * result_.length, result_.count * result_.size,
                               [&](int64_t begin, int64_t end, Workspace& local) {
                                 float* buffers = local.scratch<float>(2 * result_.size);
                                 for (int64_t i = begin; i < end; ++i)
                                   body(i / result_.length, i % result_.length, buffers);
                               });
  }

  /// The row of the rotary tables for a new token.
  int64_t angle_row(int64_t sequence, int64_t token) const {
    if (!args_.has_input(kPositions))
      return token < sequences_[sequence].added ? sequences_[sequence].past + token : 0;
    const int64_t* positions = args_.in<int64_t>(kPositions);
    const int64_t given = args_.input(kPositions).size();
    const int64_t stride = given / result_.batch;
    require(given == 1 || (given % result_.batch == 0 && stride >= result_.length),
            "{} position_ids do not suit {} sequences of {}", given, result_.batch, result_.length);
    const bool is_first_prompt = result_.length == total_ && !args_.has_input(kAddedCounts);
    return given == 1 || is_first_prompt ? checked_add(*positions, token)
                                         : positions[sequence * stride + token];
  }

  /// Writes the new keys and values to the caches, and returns the queries. If those are changed, they wait
  /// in the result's memory. They take the keys' scales, so that they can meet the codes as they are.
  Heads send_tokens(const std::array<Heads, 2>& caches, const std::array<CacheScales, 2>& scales) const {
    const Route queries = {added(kQuery),     result_,     args_.optional_in<float>(kQueryNorm),
                           op_.query_epsilon, op_.rotates, scales[0].scales,
                           sharing()};
    const Route keys = {added(kKey),     caches[0],   args_.optional_in<float>(kKeyNorm),
                        op_.key_epsilon, op_.rotates, scales[0].inverses};
    const Route values = {.from = added(kValue), .to = caches[1], .factors = scales[1].inverses};
    for_each_token([&](int64_t i, int64_t token, float* buffers) {
      kernels::Rotation rotation = {};
      if (op_.rotates) {
        const RotaryTables tables = {args_.input(kCosines), args_.input(kSines), op_.interleaved,
                                     args_.input(kCosines).shape()[1]};
        rotation = tables.rotation(angle_row(i, token), result_.size);
      }
      if (queries.changes_heads()) queries.send(i, token, token, rotation, buffers);
      const Sequence& sequence = sequences_[i];
      if (!brings_keys_ || token >= sequence.added) return;
      for (const Route* route : {&keys, &values})
        route->send(i, token, sequence.past - sequence.start + token, rotation, buffers);
    });
    return queries.changes_heads() ? queries.to : queries.from;
  }

  void attend(const Heads& query, const std::array<Heads, 2>& caches) const {
    AttentionCall call(query, caches[0], caches[1], result_, op_.scale, workspace_);
    kernels::Attention& settings = call.settings();
    settings.softcap = op_.softcap;
    if (op_.is_causal) settings.right_window = 0;
    // The window counts the query's own position.
    if (op_.window > 0) settings.left_window = std::min(op_.window - 1, total_);
    if (args_.wants_output(kScores)) {
      if (op_.slides)
        fail(ErrorCode::kNotImplemented, "qk_output cannot be combined with sliding_window_cache");
      require(caches[0].length >= total_, "a shared cache of {} is shorter than the total length, {}",
              caches[0].length, total_);
      using Stage = kernels::Attention::ScoreStage;
      settings.keys = total_;
      settings.scores =
          args_.allocate(kScores, ElementType::kFloat, {query.batch, query.count, query.length, total_})
              .raw_data();
      settings.score_stage = op_.score_output == 2 ? Stage::kNormalized : Stage::kMasked;
    }
    if (args_.has_input(kScoreBias)) {
      const Shape& shape = args_.input(kScoreBias).shape();
      require(shape[3] == total_, "attention_bias has {} columns, but the total length is {}", shape[3],
              total_);
      call.add_mask(args_.in<float>(kScoreBias), ElementType::kFloat, shape);
    }
    const float* sinks = args_.optional_in<float>(kSinks);
    for (int64_t i = 0; i < query.batch; ++i) {
      const Sequence& sequence = sequences_[i];
      for (int64_t j = 0; j < query.count; ++j) {
        kernels::AttentionHead& head = call.heads_of(i)[j];
        head.position = sequence.past - sequence.start;
        head.key_count = head.position + sequence.added;
        head.masks[0] += sequence.start;
        if (sinks != nullptr || op_.smooths) head.sink = sinks != nullptr ? sinks[j] : 0;
      }
    }
    call.run();
  }

  const GroupQueryAttention& op_;
  const Args& args_;
  Workspace& workspace_;
  Heads result_;
  int64_t total_;
  /// Positions in the past's memory.
  int64_t capacity_;
  bool brings_keys_;
  std::span<Sequence> sequences_;
  /// Whether some query sees positions that the present drops.
  bool is_staged_ = false;
  bool moves_past_ = false;
};

void GroupQueryAttention::run(const Args& args) const { Step(*this, args).run(); }

}  // namespace

SARDONYX_OP(microsoft, GroupQueryAttention, GroupQueryAttention, .inputs = {1, 17}, .outputs = {1, 4},
            .caches = {kPastKey, kPresentKey, 2});

}  // namespace sardonyx
