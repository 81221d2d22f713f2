// The two stateful layers of linear-attention models: LinearAttention and CausalConvWithState.

#include <cmath>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/gemm/matrix_vector.h"
#include "kernels/vector/activation.h"
#include "ops/attention/heads.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

struct LinearAttention {
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kRate };
  enum Output { kResult, kPresent, kStates };
  enum class Rule { kLinear, kGated, kDelta, kGatedDelta };

  int64_t query_heads;
  int64_t key_heads;
  int64_t state_heads;
  float scale;
  Rule rule;

  explicit LinearAttention(const Attributes& attributes)
      : query_heads(attributes.integer("q_num_heads")),
        key_heads(attributes.integer("kv_num_heads")),
        state_heads(attributes.integer("v_num_heads", 0)),
        scale(attributes.real("scale", 0)),
        rule(attributes.choice("update_rule", {"linear", "gated", "delta", "gated_delta"},
                               Rule::kGatedDelta)) {
    require(query_heads > 0 && key_heads > 0 && query_heads % key_heads == 0,
            "q_num_heads must be a positive multiple of kv_num_heads");
    require(state_heads == 0 || (state_heads > 0 && query_heads == key_heads && state_heads % key_heads == 0),
            "v_num_heads must be 0, or a multiple of kv_num_heads, which must then equal q_num_heads");
    if (state_heads == 0) state_heads = key_heads;
  }

  int64_t output_heads() const { return std::max(query_heads, state_heads); }

  void infer(Inference& node) const {
    node.require_type(kQuery, Types<float>{});
    for (const Input input : {kKey, kValue, kDecay, kRate}) node.require_same_type(kQuery, input);
    if (node.has_input(kPast)) {
      node.require_type(kPast, Types<float>{});
      node.set_type(kPresent, node.type(kPast));
      node.set_type(kStates, node.type(kPast));
    }
    require(node.has_input(kDecay) == (rule == Rule::kGated || rule == Rule::kGatedDelta),
            "decay goes with the gated update rules, and with no others");
    require(node.has_input(kRate) == (rule == Rule::kDelta || rule == Rule::kGatedDelta),
            "beta goes with the delta update rules, and with no others");

    const Dims query = head_dims(node.shape(kQuery, 3), query_heads);
    const Dim& batch = query[0];
    const Dim& length = query[2];
    const Dim& depth = query[3];
    const Dim width = head_dims(node.shape(kValue, 3), state_heads)[3];
    require(depth != 0 && width != 0, "the heads are empty");
    node.set_shape(kResult, {batch, length, width * output_heads()});
    node.set_shape(kPresent, {batch, state_heads, depth, width});
    node.set_shape(kStates, {batch, length, state_heads, depth, width});
    require_shape(node, kKey, "key", {batch, length, depth * key_heads});
    require_shape(node, kValue, "value", {batch, length, width * state_heads});
    require_shape(node, kPast, "past_state", {batch, state_heads, depth, width});
    const auto require_per_head = [&](Input input, std::string_view name, const Dim& alternative) {
      if (!node.has_input(input)) return;
      const Dim& size = node.shape(input, 3)[2];
      require_shape(node, input, name, {batch, length, differ(size, alternative) ? Dim(state_heads) : size});
    };
    require_per_head(kDecay, "decay", depth * state_heads);
    require_per_head(kRate, "beta", 1);
  }

  /// Sets how much of each row of the state is kept.
  void read_decay(const Args& args, int64_t token, int64_t head, std::span<float> keep) const {
    if (!args.has_input(kDecay)) return std::fill(keep.begin(), keep.end(), 1.0F);
    const int64_t count = args.input(kDecay).shape()[2] / state_heads;
    const float* decay = args.in<float>(kDecay) + (token * state_heads + head) * count;
    std::transform(decay, decay + count, keep.begin(), [](float x) { return std::exp(x); });
    std::fill(keep.begin() + count, keep.end(), keep.front());
  }

  void run_head(const Args& args, int64_t sequence, int64_t head, Workspace& workspace) const {
    const Heads queries = Heads::of(args.input(kQuery), query_heads);
    const Heads keys = Heads::of(args.input(kKey), key_heads);
    const Heads values = Heads::of(args.input(kValue), state_heads);
    const Heads results = Heads::of(args.output(kResult), output_heads());
    const int64_t depth = keys.size;
    const int64_t width = values.size;
    const int64_t area = depth * width;
    const int64_t readers = output_heads() / state_heads;
    const float factor = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(depth));
    float* keep = workspace.scratch<float>(depth);
    float* weights = workspace.scratch<float>(depth);
    float* update = workspace.scratch<float>(width);
    const int64_t start = (sequence * state_heads + head) * area;
    float* state = args.out<float>(kPresent) + start;
    args.has_input(kPast) ? std::copy_n(args.in<float>(kPast) + start, area, state)
                          : std::fill_n(state, area, 0.0F);
    const kernels::StridedRows rows = {state, width, depth, width};

    StopChecks checks(workspace);
    for (int64_t time = 0; time < keys.length; ++time) {
      checks.count(area * (readers + 1) + 100);
      const int64_t token = sequence * keys.length + time;
      const float* key = keys.floats(sequence, head / (state_heads / key_heads), time);
      read_decay(args, token, head, {keep, static_cast<size_t>(depth)});
      std::copy_n(values.floats(sequence, head, time), width, update);
      float rate = 1;
      if (args.has_input(kRate)) {
        rate = args.in<float>(kRate)[args.input(kRate).shape()[2] == 1 ? token : token * state_heads + head];
        for (int64_t i = 0; i < depth; ++i) weights[i] = -keep[i] * key[i];
        kernels::add_weighted_rows(rows, weights, update);
      }
      for (int64_t i = 0; i < depth; ++i)
        kernels::blend_row(keep[i], rate * key[i], update, state + i * width, width);
      if (args.wants_output(kStates)) {
        std::copy_n(state, area, args.out<float>(kStates) + (token * state_heads + head) * area);
      }
      for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
        const float* query = queries.floats(sequence, reader / (output_heads() / query_heads), time);
        for (int64_t i = 0; i < depth; ++i) weights[i] = factor * query[i];
        float* result = results.floats(sequence, reader, time);
        std::fill_n(result, width, 0.0F);
        kernels::add_weighted_rows(rows, weights, result);
      }
    }
  }

  void run(const Args& args) const {
    const Shape& state = args.output(kPresent).shape();
    const int64_t head_cost = (args.input(kQuery).shape()[1] + 1) * state[2] * state[3] / 2;
    args.workspace().parallel_ranges(state[0] * state_heads, head_cost,
                                     [&](int64_t begin, int64_t end, Workspace& local) {
                                       for (int64_t i = begin; i < end; ++i) {
                                         const ScratchScope scope(local);
                                         run_head(args, i / state_heads, i % state_heads, local);
                                       }
                                     });
  }
};

struct CausalConvWithState {
  enum Input { kX, kWeights, kBias, kPast };
  enum Output { kResult, kPresent };
  enum class Function { kNone, kSilu, kSwish };
  /// A long row is convolved in pieces, between which the run can stop.
  static constexpr int64_t kPiece = 256;

  int64_t dilation;
  Function function;

  explicit CausalConvWithState(const Attributes& attributes)
      : dilation(attributes.integer("dilation", 1)),
        function(attributes.choice("activation", {"none", "silu", "swish"}, Function::kNone)) {
    require(dilation > 0, "dilation must be positive, but is {}", dilation);
  }

  void infer(Inference& node) const {
    node.require_type(kX, Types<float>{});
    for (const Input input : {kWeights, kBias, kPast}) node.require_same_type(kX, input);
    const Dims& x = node.shape(kX, 3);
    node.set_shape(kResult, x);
    const Dim& taps = node.shape(kWeights, 3)[2];
    require(taps != 0, "the kernel is empty");
    const Dims state = {x[0], x[1], (taps - 1) * dilation};
    node.set_shape(kPresent, state);
    require_shape(node, kWeights, "weight", {x[1], 1, taps});
    require_shape(node, kBias, "bias", {x[1]});
    require_shape(node, kPast, "past_state", state);
  }

  void run(const Args& args) const {
    const Shape& shape = args.input(kX).shape();
    const int64_t length = shape[2];
    const int64_t taps = args.input(kWeights).shape()[2];
    const int64_t history = (taps - 1) * dilation;
    const float* past = args.optional_in<float>(kPast);
    const float* bias = args.optional_in<float>(kBias);
    const auto convolve = [&](int64_t begin, int64_t end, Workspace& local) {
      float* joined = local.scratch<float>(history + length);
      float* results = args.out<float>(kResult);
      StopChecks checks(local);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t channel = row % shape[1];
        past != nullptr ? std::copy_n(past + row * history, history, joined)
                        : std::fill_n(joined, history, 0.0F);
        std::copy_n(args.in<float>(kX) + row * length, length, joined + history);
        std::copy_n(joined + length, history, args.out<float>(kPresent) + row * history);
        std::fill_n(results + row * length, length, bias != nullptr ? bias[channel] : 0);
        for (int64_t first = 0; first < length; first += kPiece) {
          const int64_t count = std::min(kPiece, length - first);
          checks.count(count * taps);
          kernels::add_weighted_rows({joined + first, dilation, taps, count},
                                     args.in<float>(kWeights) + channel * taps,
                                     results + row * length + first);
        }
      }
      if (function == Function::kNone) return;
      kernels::activate({kernels::Activation::Kind::kSwish, 1}, results + begin * length,
                        results + begin * length, (end - begin) * length);
    };
    args.workspace().parallel_ranges(shape[0] * shape[1], 40 + history + length * (taps + 8) / 4, convolve);
  }
};

}  // namespace

SARDONYX_OP(onnx, LinearAttention, LinearAttention, .inputs = {3, 6}, .outputs = {2, 3});
SARDONYX_OP(onnx, CausalConvWithState, CausalConvWithState, .inputs = {2, 4}, .outputs = {2, 2});

}  // namespace sardonyx
