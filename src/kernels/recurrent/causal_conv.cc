// Vectors run along the channels, whatever the layout, since a decoder brings one token at a time.

#include "kernels/recurrent/causal_conv.h"

#include "base/stop_checks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent/causal_conv.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/recurrent/copy_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kChannelsInTile = 64;
constexpr int64_t kTokensInTile = 48;

/// Where a token and a channel lie in a matrix of `tokens`.
struct Layout {
  Layout(bool tokens_are_rows, int64_t tokens, int64_t channels)
      : token_stride(tokens_are_rows ? channels : 1), channel_stride(tokens_are_rows ? 1 : tokens) {}

  Matrix<float> from(const float* data, int64_t token, int64_t channel) const {
    return {data != nullptr ? data + offset(token, channel) : nullptr, token_stride, channel_stride};
  }
  WritableMatrix into(float* data, int64_t token, int64_t channel) const {
    return {data + offset(token, channel), token_stride, channel_stride};
  }
  int64_t offset(int64_t token, int64_t channel) const {
    return token * token_stride + channel * channel_stride;
  }

  int64_t token_stride;
  int64_t channel_stride;
};

void convolve_channels(const CausalConv& conv, const TokenRun& run, int64_t channel, const float* x, float* y,
                       Workspace& workspace) {
  const int64_t width = std::min(kChannelsInTile, conv.channels - channel);
  const int64_t history = conv.history();
  const Layout tokens(conv.tokens_are_rows, run.count, conv.channels);
  const Layout state(conv.state_has_rows, history, conv.channels);
  const ScratchScope scope(workspace);
  float* weights = workspace.scratch<float>(conv.taps * width);
  float* window = workspace.scratch<float>((history + kTokensInTile) * width);
  float* results = workspace.scratch<float>(kTokensInTile * width);
  copy_matrix({conv.weights + channel * conv.taps, 1, conv.taps}, {weights, width}, conv.taps, width);
  copy_matrix(state.from(run.past, 0, channel), {window, width}, history, width);
  StopChecks checks(workspace);
  for (int64_t first = 0; first < run.count; first += kTokensInTile) {
    const int64_t count = std::min(kTokensInTile, run.count - first);
    copy_matrix(tokens.from(x, first, channel), {window + history * width, width}, count, width);
    for (int64_t token = 0; token < count; ++token) {
      checks.count(conv.taps * (width / kLanes + 4));
      for_each_span(width, [&](auto span) HWY_ATTR {
        Floats sum = conv.bias != nullptr ? span.load(conv.bias + channel) : splat(0);
        for (int64_t tap = 0; tap < conv.taps; ++tap) {
          sum = hn::MulAdd(span.load(weights + tap * width),
                           span.load(window + (token + tap * conv.dilation) * width), sum);
        }
        span.store(sum, results + token * width);
      });
    }
    kernels::activate(conv.activation, results, results, count * width);
    copy_matrix({results, width}, tokens.into(y, first, channel), count, width);
    std::copy(window + count * width, window + (count + history) * width, window);
  }
  copy_matrix({window, width}, state.into(run.present, 0, channel), history, width);
}

}  // namespace

void convolve_causally(const CausalConv& conv, std::span<const TokenRun> runs, const float* x, float* y,
                       Workspace& workspace) {
  const int64_t tiles = ceil_div(conv.channels, kChannelsInTile);
  int64_t longest = 0;
  for (const TokenRun& run : runs) longest = std::max(longest, run.count);
  const int64_t cost =
      kChannelsInTile * (conv.taps + 2 * conv.history() + longest * (conv.taps / kLanes + 3));
  workspace.parallel_ranges(
      std::ssize(runs) * tiles, cost, [&](int64_t begin, int64_t end, Workspace& local) HWY_ATTR {
        for (int64_t i = begin; i < end; ++i) {
          const TokenRun& run = runs[i / tiles];
          const int64_t start = run.first * conv.channels;
          convolve_channels(conv, run, i % tiles * kChannelsInTile, x + start, y + start, local);
        }
      });
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void convolve_causally(const CausalConv& conv, std::span<const TokenRun> runs, const float* x, float* y,
                       Workspace& workspace) {
  SARDONYX_DISPATCH(convolve_causally)(conv, runs, x, y, workspace);
}

}  // namespace sardonyx::kernels
#endif
