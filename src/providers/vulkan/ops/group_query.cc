// com.microsoft's GroupQueryAttention. The device reads each sequence's length, so while a cache has room,
// every token has the same dispatches.

#include <algorithm>
#include <bit>

#include "ops/attention/group_query.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/ops/heads.h"
#include "providers/vulkan/ops/slices.h"

namespace sardonyx::vulkan {
namespace {

using namespace group_query_slots;

int64_t capacity_of(const Args& args) {
  return args.has_input(kPastKey) ? args.input(kPastKey).shape()[2] : 0;
}

int64_t total_of(const Args& args) { return *args.in<int32_t>(kTotalLength); }

int64_t present_length(Inference& node) {
  const int64_t total = node.integer(kTotalLength);
  require(total >= 0, "total_sequence_length is negative");
  return std::max(node.has_input(kPastKey) ? node.shape(kPastKey)[2].number() : 0, total);
}

class GroupQuery {
 public:
  explicit GroupQuery(const Step& step)
      : step_(step),
        args_(step.args()),
        attributes_(step.attributes()),
        result_(DeviceHeads::of(step.output(), attributes_.integer("num_heads")).layout),
        key_heads_(attributes_.integer("kv_num_heads")),
        brings_keys_(!args_.has_input(kKey) || args_.input(kKey).shape()[1] > 0),
        heads_(step.temporary(ElementType::kInt32, {result_.batch, result_.count, HeadTable::kWordsEach})
                   .buffer),
        progress_(step.temporary(ElementType::kInt32, {result_.batch, 2}).buffer),
        angle_rows_(step.temporary(ElementType::kInt64, {result_.batch, result_.length})) {
    if (!attributes_.flag("do_rotary")) return;
    const DeviceTensor cosines = step.input(kCosines);
    turning_.rotary = Rotary{cosines,          step.input(kSines), attributes_.flag("rotary_interleaved"),
                             cosines.shape[1], code::kEveryRow,    angle_rows_,
                             result_.length};
    require(cosines.shape[0] > 0 || result_.length == 0, "{}", turning_.rotary->describe_outside(0));
  }

  void record() const {
    const DeviceHeads plain_query = normalized(added(kQuery), kQueryNorm, "q_norm_epsilon");
    const DeviceHeads query = turning_.rotary ? plain_query.in_temporary(step_, result_.length) : plain_query;
    const std::array caches = {cache(0), cache(1)};
    read_lengths(query, caches[0].layout);
    for (const int i : {0, 1}) {
      carry_over(step_,
                 args_.has_input(kPastKey) ? std::optional(step_.packed_input(kPastKey + i)) : std::nullopt,
                 caches[i].tensor, progress_);
    }
    if (turning_.rotary) move_heads(step_, plain_query, query, turning_);
    if (brings_keys_) {
      move_heads(step_, normalized(added(kKey), kKeyNorm, "k_norm_epsilon"), caches[0], turning_, progress_);
      move_heads(step_, added(kValue), caches[1], {}, progress_);
    }
    attend_to(query, caches);
  }

 private:
  DeviceHeads added(Input input) const {
    const int64_t count = input == kQuery ? result_.count : key_heads_;
    if (args_.has_input(input)) return DeviceHeads::in_columns(step_.input(input), 0, count, result_.size);
    const int64_t first_head = result_.count + (input == kValue ? key_heads_ : 0);
    return DeviceHeads::in_columns(step_.input(kQuery), first_head * result_.size, count, result_.size);
  }

  DeviceHeads normalized(const DeviceHeads& heads, Input weights, std::string_view epsilon) const {
    if (!args_.has_input(weights)) return heads;
    const DeviceHeads dense = heads.in_temporary(step_, result_.length);
    move_heads(step_, heads, dense, {});
    return DeviceHeads::of(
        rms_normalized(step_, dense.tensor, step_.input(weights),
                       attributes_.real(epsilon, attributes_.real("qk_norm_epsilon", 1e-6F))));
  }

  /// The keys or values to attend to. A layer that shares another's cache reads that where it lies.
  DeviceHeads cache(int i) const {
    if (args_.wants_output(kPresentKey + i)) return DeviceHeads::of(step_.packed_output(kPresentKey + i));
    if (!brings_keys_ && args_.has_input(kPastKey) && capacity_of(args_) >= total_of(args_))
      return DeviceHeads::of(step_.packed_input(kPastKey + i));
    return DeviceHeads::of(step_.temporary(
        ElementType::kFloat,
        {result_.batch, key_heads_, std::max(capacity_of(args_), total_of(args_)), result_.size}));
  }

  int64_t position_stride() const {
    if (!args_.has_input(kPositions) || !turning_.rotary || result_.batch == 0) return 0;
    const int64_t given = args_.input(kPositions).size();
    const int64_t stride = given / result_.batch;
    require(given == 1 || (given % result_.batch == 0 && stride >= result_.length),
            "{} position_ids do not suit {} sequences of {}", given, result_.batch, result_.length);
    const bool is_first_prompt = result_.length == total_of(args_) && !args_.has_input(kAddedCounts);
    return given == 1 || is_first_prompt ? 0 : stride;
  }

  Shape bias_strides() const {
    if (!args_.has_input(kScoreBias)) return {0, 0};
    const Shape& shape = args_.input(kScoreBias).shape();
    require(shape[3] == total_of(args_), "attention_bias has {} columns, but the total length is {}",
            shape[3], total_of(args_));
    return broadcast_strides(shape, {result_.batch, result_.count, result_.length, shape[3]});
  }

  /// How long a sequence may be. Single tokens go by the capacity, so that their dispatches stay the same. A
  /// short prompt that did so would be cut into many submissions of few workgroups.
  int64_t most_keys(const Heads& cache) const {
    if (args_.has_input(kScoreBias)) return total_of(args_);
    if (result_.length <= 1) return cache.length;
    return std::min(cache.length, static_cast<int64_t>(std::bit_ceil<uint64_t>(total_of(args_))));
  }

  /// Fills `heads_`, `progress_` and `angle_rows_`.
  void read_lengths(const DeviceHeads& query, const Heads& cache) const {
    const int64_t capacity = capacity_of(args_);
    const int64_t most = most_keys(cache);
    const std::optional<Rotary>& rotary = turning_.rotary;
    const BufferId fault = step_.fault([=](const Fault& raised) {
      if (raised.detail == code::kUnfitPosition) return rotary->describe_outside(raised.value);
      return format("a sequence of {} tokens does not suit a cache of {} that may grow to {}", raised.value,
                    capacity, most);
    });
    const Shape bias = bias_strides();
    const auto optional = [&](Input input) {
      return step_.input(args_.has_input(input) ? input : kLastPositions).buffer;
    };
    step_.dispatch(
        {shaders::sequences,
         {},
         {result_.batch,
          result_.count,
          result_.length,
          capacity,
          most,
          brings_keys_,
          args_.has_input(kAddedCounts),
          rotary ? rotary->table_rows() : 0,
          args_.has_input(kPositions),
          position_stride(),
          result_.count / key_heads_,
          query.start,
          query.layout.head_stride,
          query.layout.batch_stride,
          cache.head_stride,
          cache.batch_stride,
          result_.head_stride,
          result_.batch_stride,
          bias[1],
          bias[0],
          args_.has_input(kSinks),
          attributes_.integer("smooth_softmax", 0) == 1 ? 0.0F : kernels::kMaskedScore},
         {optional(kLastPositions), optional(kAddedCounts), optional(kPositions), optional(kSinks)},
         {heads_, progress_, angle_rows_.buffer, fault},
         groups_for(result_.batch * (result_.count + result_.length))});
  }

  void attend_to(const DeviceHeads& query, const std::array<DeviceHeads, 2>& caches) const {
    const float scale = attributes_.real("scale", 0);
    AttentionCall call(query.layout, caches[0].layout, caches[1].layout, result_,
                       scale != 0 ? std::optional(scale) : std::nullopt, args_.workspace());
    kernels::Attention& settings = call.settings();
    settings.softcap = std::max(attributes_.real("softcap", 0), 0.0F);
    if (attributes_.flag("causal", true)) settings.right_window = 0;
    // The window counts the query's own position.
    if (const int64_t window = attributes_.integer("local_window_size", -1); window > 0)
      settings.left_window = window - 1;
    std::vector<DeviceTensor> sources = {query.tensor, caches[0].tensor, caches[1].tensor};
    if (args_.has_input(kScoreBias)) {
      sources.push_back(step_.input(kScoreBias));
      call.add_mask(nullptr, ElementType::kFloat, sources.back().shape);
    }
    settings.keys = most_keys(caches[0].layout);
    // Heads start at multiples of their size.
    attend(step_, settings,
           {heads_, result_.batch * result_.count, result_.count / key_heads_, {true, true, true}}, sources);
  }

  const Step& step_;
  const Args& args_;
  const Attributes& attributes_;
  Heads result_;
  int64_t key_heads_;
  bool brings_keys_;
  BufferId heads_;
  Progress progress_;
  DeviceTensor angle_rows_;
  Changes turning_;
};

void record(const Step& step) { GroupQuery(step).record(); }

Objection object(const Node& node) {
  if (node.attributes.integer("kv_cache_bit_width", 0) != 0)
    return "its shader does not read a quantised cache";
  if (node.attributes.flag("sliding_window_cache")) return "its shader does not take sliding_window_cache";
  return if_output_is_used(node, kScores, "the scores");
}

constexpr Operator kOperators[] = {
    {.name = "microsoft.GroupQueryAttention",
     .record = record,
     .object = object,
     .host_inputs = 1U << kTotalLength,
     .open_size = present_length},
};

}  // namespace

std::span<const Operator> group_query_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
