#include "ops/recurrent/token_runs.h"

#include "kernels/vector/elementwise.h"
#include "ops/required_shape.h"

namespace sardonyx {

std::span<kernels::TokenRun> token_runs(int64_t sequences, int64_t tokens, const int32_t* starts,
                                        int64_t state_size, const float* past, float* present,
                                        Workspace& workspace) {
  const int64_t length = sequences > 0 ? tokens / sequences : 0;
  const auto start = [&](int64_t i) { return starts != nullptr ? starts[i] : i * length; };
  require(start(0) == 0 && start(sequences) == tokens,
          "the {} sequences hold tokens {} to {}, but there are {}", sequences, start(0), start(sequences),
          tokens);
  const std::span runs(workspace.scratch<kernels::TokenRun>(sequences), sequences);
  for (int64_t i = 0; i < sequences; ++i) {
    require(start(i) <= start(i + 1), "the cumulative lengths fall from {} to {}", start(i), start(i + 1));
    runs[i] = {start(i), start(i + 1) - start(i), past != nullptr ? past + i * state_size : nullptr,
               present + i * state_size};
  }
  return runs;
}

void refuse_gpu_attributes(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (attributes.integer(name, 0) > 0)
      fail(ErrorCode::kNotImplemented, "{} is for GPUs; export the model for the CPU", name);
  }
}

UpdateCapture::UpdateCapture(const Attributes& attributes)
    : capacity(attributes.integer("state_update_capacity", 0)) {
  require(capacity >= 0 && capacity <= 8, "state_update_capacity must be 0 to 8, but is {}", capacity);
}

void UpdateCapture::check_counts(const Inference& node, int input, const Dim& sequences) const {
  require(node.has_input(input) == (capacity > 0),
          "capture_count goes with a positive state_update_capacity");
  if (capacity > 0) node.require_type(input, Types<int32_t>{});
  require_shape(node, input, "capture_count", {sequences});
}

int64_t UpdateCapture::count(const Args& args, int input, int64_t sequence,
                             const kernels::TokenRun& run) const {
  return std::clamp<int64_t>(args.in<int32_t>(input)[sequence], 0, std::min(capacity, run.count));
}

UpdateRule::UpdateRule(const Attributes& attributes) {
  enum class Name { kLinear, kGated, kDelta, kGatedDelta };
  const Name name =
      attributes.choice("update_rule", {"linear", "gated", "delta", "gated_delta"}, Name::kGatedDelta);
  decays = name == Name::kGated || name == Name::kGatedDelta;
  has_rates = name == Name::kDelta || name == Name::kGatedDelta;
}

void UpdateRule::check_inputs(const Inference& node, int decay, int rate) const {
  require(node.has_input(decay) == decays, "decay goes with the gated update rules, and with no others");
  require(node.has_input(rate) == has_rates, "beta goes with the delta update rules, and with no others");
}

kernels::TokenHeads keeps_of(kernels::TokenHeads decays, int64_t tokens, Workspace& workspace) {
  const int64_t count = tokens * decays.token_stride;
  float* keeps = workspace.scratch<float>(count);
  workspace.parallel_ranges(count, 2, [&](int64_t begin, int64_t end) {
    kernels::float_loop<kernels::FloatFunction::kExp>()(
        {{{{decays.data + begin}}}, keeps + begin, end - begin});
  });
  decays.data = keeps;
  return decays;
}

}  // namespace sardonyx
