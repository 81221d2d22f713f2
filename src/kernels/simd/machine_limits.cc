#include "kernels/simd/machine_limits.h"

#include <chrono>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/machine_limits.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// Returns the number of operations done. `sink` keeps the compiler from dropping them.
double multiply_add(int64_t rounds, volatile float* sink) {
  constexpr int kChains = 12;  // Enough to hide the latency of two to four units.
  Floats sums[kChains];
  for (Floats& sum : sums) sum = splat(*sink);
  const Floats factor = splat(*sink);
  const Floats term = splat(*sink + 1);
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(12)
    for (Floats& sum : sums) sum = hn::MulAdd(factor, term, sum);
  }
  for (const Floats& sum : sums) *sink = sum_of(sum);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

void read_streams(const float* data, int64_t count, volatile float* sink) {
  constexpr int kStreams = 4;
  constexpr int64_t kLine = 16;
  // Not a power of two apart, which would make the streams compete for the same cache sets.
  const int64_t length = count / kStreams / kLine * kLine - 17 * kLine;
  Floats sums[kStreams];
  for (Floats& sum : sums) sum = splat(0);
  for (int64_t i = 0; i < length; i += kLine) {
    HWY_UNROLL(4)
    for (int stream = 0; stream < kStreams; ++stream)
      sums[stream] = hn::Add(sums[stream], load(data + stream * length + i));
  }
  for (const Floats& sum : sums) *sink = sum_of(sum);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

/// The shortest time in which every thread does one task.
double best_seconds(int tries, Workspace& workspace, FunctionRef<void(int64_t, Workspace&)> task) {
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    workspace.parallel_for(workspace.threads(), task);
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

double measure_peak_flops(Workspace& workspace) {
  double flops = 0;
  const double seconds = best_seconds(30, workspace, [&](int64_t task, Workspace&) {
    volatile float sink = 0;
    const double done = SARDONYX_DISPATCH(multiply_add)(4'000'000, &sink);
    if (task == 0) flops = done;
  });
  return flops * workspace.threads() / seconds;
}

double measure_read_bandwidth(Workspace& workspace) {
  const Block buffer(size_t{512} << 20);
  std::memset(buffer.data(), 0, buffer.size());
  const int64_t share = static_cast<int64_t>(buffer.size() / sizeof(float)) / workspace.threads();
  const double seconds = best_seconds(10, workspace, [&](int64_t task, Workspace&) {
    volatile float sink = 0;
    SARDONYX_DISPATCH(read_streams)(reinterpret_cast<const float*>(buffer.data()) + task * share, share,
                                    &sink);
  });
  return static_cast<double>(buffer.size()) / seconds;
}

}  // namespace sardonyx::kernels
#endif
