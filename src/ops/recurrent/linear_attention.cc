// LinearAttention, whose heads lie side by side in tensors of `batch x tokens x features`.

#include "graph/op.h"
#include "ops/attention/heads.h"
#include "ops/recurrent/token_runs.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

/// The standard's `kv_num_heads` counts the keys, and com.microsoft's the values.
template <bool kIsStandard>
struct LinearAttention {
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kRate };
  enum Output { kResult, kPresent, kStates };

  int64_t query_heads;
  int64_t named_heads;
  int64_t state_heads;
  float scale;
  UpdateRule rule;

  explicit LinearAttention(const Attributes& attributes)
      : query_heads(attributes.integer("q_num_heads")),
        named_heads(attributes.integer("kv_num_heads")),
        state_heads(attributes.integer("v_num_heads", 0)),
        scale(attributes.real("scale", 0)),
        rule(attributes) {
    refuse_gpu_attributes(attributes, {"state_window"});
    require(query_heads > 0 && named_heads > 0 &&
                (query_heads % named_heads == 0 || (!kIsStandard && named_heads % query_heads == 0)),
            "{} heads of queries do not go with a kv_num_heads of {}", query_heads, named_heads);
    require(
        state_heads == 0 || (state_heads > 0 && query_heads == named_heads && state_heads % named_heads == 0),
        "v_num_heads must be 0, or a multiple of kv_num_heads, which must then equal q_num_heads");
    if (state_heads == 0) state_heads = named_heads;
  }

  void infer(Inference& node) const {
    node.require_type(kQuery, Types<float>{});
    for (const Input input : {kKey, kValue, kDecay, kRate}) node.require_same_type(kQuery, input);
    if (node.has_input(kPast)) {
      node.require_type(kPast, Types<float>{});
      node.set_type(kPresent, node.type(kPast));
      node.set_type(kStates, node.type(kPast));
    }
    rule.check_inputs(node, kDecay, kRate);

    const Dims query = head_dims(node.shape(kQuery, 3), query_heads);
    const Dim& batch = query[0];
    const Dim& length = query[2];
    const Dim& depth = query[3];
    const Dim width = head_dims(node.shape(kValue, 3), state_heads)[3];
    require(depth != 0 && width != 0, "the heads are empty");
    node.set_shape(kResult, {batch, length, width * std::max(query_heads, state_heads)});
    node.set_shape(kPresent, {batch, state_heads, depth, width});
    node.set_shape(kStates, {batch, length, state_heads, depth, width});
    require_shape(node, kValue, "value", {batch, length, width * state_heads});
    require_shape(node, kPast, "past_state", {batch, state_heads, depth, width});
    const auto require_per_head = [&](Input input, std::string_view name, const Dim& alternative) {
      if (!node.has_input(input)) return;
      const Dim& size = node.shape(input, 3)[2];
      require_shape(node, input, name, {batch, length, differ(size, alternative) ? Dim(state_heads) : size});
    };
    require_per_head(kDecay, "decay", depth * state_heads);
    require_per_head(kRate, "beta", 1);
    const int64_t key_heads = kIsStandard ? named_heads : floor_div(node.shape(kKey, 3)[2], depth).number();
    require(key_heads > 0 && state_heads % key_heads == 0, "{} heads of values cannot share {} heads of keys",
            state_heads, key_heads);
    require_shape(node, kKey, "key", {batch, length, depth * key_heads});
  }

  void run(const Args& args) const {
    Workspace& workspace = args.workspace();
    const Shape& state = args.output(kPresent).shape();
    const int64_t batch = state[0];
    const int64_t length = args.input(kQuery).shape()[1];
    const auto in_heads = [&](Input input, int64_t heads) {
      return kernels::TokenHeads{args.in<float>(input), heads, args.input(input).shape()[2] / heads};
    };
    kernels::LinearAttention attention = {.queries = in_heads(kQuery, query_heads),
                                          .keys = in_heads(kKey, args.input(kKey).shape()[2] / state[2]),
                                          .values = in_heads(kValue, state_heads),
                                          .scale = scale,
                                          .results = args.out<float>(kResult)};
    if (rule.decays) attention.keeps = keeps_of(in_heads(kDecay, state_heads), batch * length, workspace);
    if (rule.has_rates) attention.rates = in_heads(kRate, args.input(kRate).shape()[2]);
    const int64_t state_size = product(state, 1, 4);
    const std::span runs = token_runs(batch, batch * length, nullptr, state_size,
                                      args.optional_in<float>(kPast), args.out<float>(kPresent), workspace);
    // Token by token, if each one's state is wanted. What follows then only copies the last.
    for (int64_t time = 0; time < length && args.wants_output(kStates); ++time) {
      for (kernels::TokenRun& run : runs) {
        const kernels::TokenRun step = {run.first, 1, run.past,
                                        args.out<float>(kStates) + run.first * state_size};
        kernels::attend_linearly(attention, {&step, 1}, workspace);
        run = {run.first + 1, run.count - 1, step.present, run.present};
      }
      workspace.check_stop();
    }
    kernels::attend_linearly(attention, runs, workspace);
  }
};

}  // namespace

SARDONYX_OP(onnx, LinearAttention, LinearAttention<true>, .inputs = {3, 6}, .outputs = {2, 3});
SARDONYX_OP(microsoft, LinearAttention, LinearAttention<false>, .inputs = {3, 6}, .outputs = {2, 2});

}  // namespace sardonyx
