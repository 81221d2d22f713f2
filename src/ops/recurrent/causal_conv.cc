// The short convolutions of linear-attention and state-space models, which carry their last inputs as a
// state.

#include "kernels/recurrent/causal_conv.h"

#include "graph/op.h"
#include "ops/recurrent/token_runs.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

constexpr int kX = 0;
constexpr int kWeights = 1;
enum Output { kResult, kPresent, kUpdates };

struct Filters {
  enum class Function { kNone, kSilu, kSwish };

  int64_t dilation;
  Function function;

  explicit Filters(const Attributes& attributes)
      : dilation(attributes.integer("dilation", 1)),
        function(attributes.choice("activation", {"none", "silu", "swish"}, Function::kNone)) {
    require(dilation > 0, "dilation must be positive, but is {}", dilation);
  }

  /// Returns how many tokens the state holds.
  Dim check(const Inference& node, int bias, int past, const Dim& channels) const {
    node.require_type(kX, Types<float>{});
    for (const int input : {kWeights, bias, past}) node.require_same_type(kX, input);
    const Dim& taps = node.shape(kWeights, 3)[2];
    require(taps != 0, "the kernel is empty");
    require_shape(node, kWeights, "weight", {channels, 1, taps});
    require_shape(node, bias, "bias", {channels});
    return (taps - 1) * dilation;
  }

  kernels::CausalConv conv(const Args& args, int bias, bool tokens_are_rows, bool state_has_rows) const {
    const Shape& weights = args.input(kWeights).shape();
    const kernels::Activation activation = function == Function::kNone
                                               ? kernels::Activation{}
                                               : kernels::Activation{kernels::Activation::Kind::kSwish, 1};
    return {
        weights[0], weights[2],      dilation,      args.in<float>(kWeights), args.optional_in<float>(bias),
        activation, tokens_are_rows, state_has_rows};
  }
};

struct CausalConvWithState {
  enum Input { kBias = 2, kPast };

  Filters filters;
  bool channels_last;

  explicit CausalConvWithState(const Attributes& attributes)
      : filters(attributes), channels_last(attributes.flag("channels_last")) {
    refuse_gpu_attributes(attributes, {"input_channel_offset", "input_channels", "state_length",
                                       "state_update_capacity", "state_window"});
    const int64_t state_layout = attributes.integer("state_channels_last", -1);
    if (attributes.integer("ndim", 1) != 1 || (state_layout != -1 && (state_layout != 0) != channels_last))
      fail(ErrorCode::kNotImplemented, "ndim must be 1, and the state must be laid out as the input is");
  }

  void infer(Inference& node) const {
    const Dims& x = channels_last && node.rank(kX) > 3 ? node.shape(kX) : node.shape(kX, 3);
    node.set_shape(kResult, x);
    Dims state = x;
    state[channels_last ? 1 : 2] =
        filters.check(node, kBias, kPast, channels_last ? product(x, 2, x.size()) : x[1]);
    node.set_shape(kPresent, state);
    require_shape(node, kPast, "past_state", state);
  }

  void run(const Args& args) const {
    const Shape& x = args.input(kX).shape();
    const kernels::CausalConv conv = filters.conv(args, kBias, channels_last, channels_last);
    const auto runs =
        token_runs(x[0], x[0] * x[channels_last ? 1 : 2], nullptr, conv.channels * conv.history(),
                   args.optional_in<float>(kPast), args.out<float>(kPresent), args.workspace());
    kernels::convolve_causally(conv, runs, args.in<float>(kX), args.out<float>(kResult), args.workspace());
  }
};

/// For sequences of any lengths, one after the other.
struct VarlenCausalConvWithState {
  enum Input { kStarts = 2, kBias, kPast, kCaptureCounts, kWeightChanges, kPreviousMask };

  Filters filters;
  UpdateCapture capture;

  explicit VarlenCausalConvWithState(const Attributes& attributes)
      : filters(attributes), capture(attributes) {}

  void infer(Inference& node) const {
    if (node.has_input(kWeightChanges) || node.has_input(kPreviousMask))
      fail(ErrorCode::kNotImplemented, "{} is for GPUs; export the model for the CPU", "kernel_delta");
    node.require_type(kStarts, Types<int32_t>{});
    const Dims& x = node.shape(kX, 2);
    node.set_shape(kResult, x);
    const Dim& sequences = node.shape(kPast, 3)[0];
    const Dims state = {sequences, x[1], filters.check(node, kBias, kPast, x[1])};
    node.set_shape(kPresent, state);
    node.set_shape(kUpdates, {sequences, capture.capacity, x[1]});
    require_shape(node, kPast, "initial_state", state);
    require_shape(node, kStarts, "cumulative_sequence_length", {sequences + 1});
    capture.check_counts(node, kCaptureCounts, sequences);
  }

  void run(const Args& args) const {
    const kernels::CausalConv conv = filters.conv(args, kBias, true, false);
    const float* x = args.in<float>(kX);
    const auto runs = token_runs(args.input(kPast).shape()[0], args.input(kX).shape()[0],
                                 args.in<int32_t>(kStarts), conv.channels * conv.history(),
                                 args.in<float>(kPast), args.out<float>(kPresent), args.workspace());
    kernels::convolve_causally(conv, runs, x, args.out<float>(kResult), args.workspace());
    if (capture.capacity == 0 || !args.wants_output(kUpdates)) return;
    float* updates = args.out<float>(kUpdates);
    std::fill_n(updates, args.output(kUpdates).size(), 0.0F);
    for (int64_t i = 0; i < std::ssize(runs); ++i) {
      std::copy_n(x + runs[i].first * conv.channels,
                  capture.count(args, kCaptureCounts, i, runs[i]) * conv.channels,
                  updates + i * capture.capacity * conv.channels);
    }
  }
};

}  // namespace

SARDONYX_OP(onnx, CausalConvWithState, CausalConvWithState, .inputs = {2, 4}, .outputs = {2, 2});
SARDONYX_OP(microsoft, CausalConvWithState, CausalConvWithState, .inputs = {2, 4}, .outputs = {2, 2});
SARDONYX_OP(microsoft, VarlenCausalConvWithState, VarlenCausalConvWithState, .inputs = {3, 8},
            .outputs = {2, 3});

}  // namespace sardonyx
