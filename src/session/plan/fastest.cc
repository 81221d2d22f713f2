#include "session/plan/fastest.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include "providers/cpu/cpu_provider.h"
#include "providers/devices/devices.h"
#include "session/config/config.h"
#include "session/run/executable.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kMostRuns = 20;
constexpr Seconds kTimePerCandidate{0.25};
constexpr int64_t kGuessedSize = 64;
/// As a share of an output's largest magnitude. It leaves room for a device that rounds to half precision.
constexpr double kTolerance = 1e-2;

Tensor made_up_input(const ValueInfo& info, int64_t guessed_size, std::minstd_rand& random) {
  require(info.type.starts_with("tensor") && info.shape, "the input '{}' is not a tensor of known rank",
          info.name);
  Shape shape;
  for (const Dimension& axis : *info.shape)
    shape.push_back(axis.size.value_or(shape.empty() ? 1 : guessed_size));
  Tensor tensor(info.element_type, shape);
  if (info.element_type == ElementType::kString) return tensor;
  // One is a valid token, mask, length and flag, where random integers seldom are.
  constexpr int kDistinctValues = 251;
  std::vector<Tensor> values;
  for (int i = 1; i <= (is_float(info.element_type) ? kDistinctValues : 1); ++i)
    values.push_back(scalar_tensor(
        info.element_type, is_float(info.element_type) ? static_cast<double>(i) / kDistinctValues : 1));
  auto* element = static_cast<std::byte*>(tensor.raw_data());
  for (int64_t i = 0; i < tensor.size(); ++i, element += size_of(tensor.type()))
    copy_elements(tensor.type(), values[random() % values.size()].raw_data(), element, 1);
  return tensor;
}

std::vector<Value> made_up_inputs(const Interface& interface, int64_t guessed_size) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): each trial is to be the same.
  std::vector<Value> inputs(interface.input_count());
  for (size_t i = 0; i < interface.inputs.size(); ++i) {
    if (!interface.inputs[i].type.starts_with("optional"))
      inputs[i] = made_up_input(interface.inputs[i], guessed_size, random);
  }
  return inputs;
}

bool agree(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) return false;
  if (!is_float(expected.type())) return identical(actual, expected);
  const std::vector<double> wanted = to_doubles(expected);
  double largest = 0;
  for (const double value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return std::ranges::equal(to_doubles(actual), wanted, [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= kTolerance * largest;
  });
}

bool agree(const Value& actual, const Value& expected) {
  if (actual.kind() != expected.kind()) return false;
  switch (expected.kind()) {
    case Value::Kind::kTensor:
      return agree(actual.tensor(), expected.tensor());
    case Value::Kind::kMap:
      return agree(actual.map_keys(), expected.map_keys()) &&
             agree(actual.map_values(), expected.map_values());
    case Value::Kind::kSequence:
      return std::ranges::equal(actual.items(), expected.items(),
                                [](const Value& a, const Value& b) { return agree(a, b); });
    case Value::Kind::kNone:
      break;
  }
  return true;
}

/// The least time of a run. The executable has run before, so its buffers and shaders are ready.
Seconds time_of(Executable& executable, const Request& request) {
  Seconds least = Seconds::max();
  Seconds total{0};
  for (int run = 0; run < kMostRuns && total < kTimePerCandidate; ++run) {
    const auto start = std::chrono::steady_clock::now();
    executable.run(request);
    const Seconds taken = std::chrono::steady_clock::now() - start;
    least = std::min(least, taken);
    total += taken;
  }
  return least;
}

class Race {
 public:
  Race(ProviderPlan& plan, const ModelFile& model) : plan_(plan), quiet_(plan), model_(model) {
    quiet_.silence();
  }

  void run(std::span<const ProviderDevice> devices) {
    if (!time_cpu()) return;
    const ProviderDevice* winner = nullptr;
    for (const ProviderDevice& device : devices) {
      const std::optional<Seconds> time = try_device(device);
      if (!time || *time >= best_) continue;
      best_ = *time;
      winner = &device;
    }
    plan_.note(
        format("{} is the fastest.", winner != nullptr ? to_text(*winner) : std::string(kCpuProviderName)));
    if (winner != nullptr) plan_.choose(*winner, model_);
  }

 private:
  /// Says whether the model runs on made-up inputs. An error in loading it is the session's.
  bool time_cpu() {
    ProviderPlan trial = quiet_;
    const bool is_forbidden = is_strict(trial.asked());
    trial.asked().config.erase(std::string(keys::kNoCpuFallback.name));
    Executable cpu(model_, trial, Budget(trial.options()));
    std::string problem;
    for (const int64_t guessed_size : {kGuessedSize, int64_t{1}}) {
      try {
        request_.inputs = made_up_inputs(cpu.compiled().interface, guessed_size);
        expected_ = cpu.run(request_);
      } catch (const Error& error) {
        problem = error.what();
        continue;
      }
      const Seconds time = time_of(cpu, request_);
      const auto shapes = transformed(request_.inputs, [](const Value& input) { return to_text(input); });
      plan_.note(
          format("{} takes {:.3f} ms on made-up inputs ({}).", kCpuProviderName, time.count() * 1e3, shapes));
      if (!is_forbidden) best_ = time;
      return true;
    }
    plan_.note(
        format("The CPU is used untimed, because the model does not run on made-up inputs; free-dimension "
               "overrides may help. The error was: {}",
               problem),
        LogLevel::kWarning);
    return false;
  }

  std::optional<Seconds> try_device(const ProviderDevice& device) {
    const auto reject = [&](std::string_view reason) {
      plan_.note(format("{} is out of the race. {}", device, reason), LogLevel::kWarning);
      return std::nullopt;
    };
    try {
      ProviderPlan trial = quiet_;
      trial.choose(device, model_);
      Executable executable(model_, trial, Budget(trial.options()));
      if (std::ranges::none_of(executable.compiled().placement.nodes, &NodePlacement::partition)) {
        plan_.note(format("{} would run none of the nodes.", device));
        return std::nullopt;
      }
      if (!agree(Value::sequence(executable.run(request_)), Value::sequence(expected_)))
        return reject("Its results differ from the CPU's.");
      const Seconds time = time_of(executable, request_);
      plan_.note(format("{} takes {:.3f} ms.", device, time.count() * 1e3));
      return time;
    } catch (const ProviderFailure& failure) {
      return reject(failure.what());
    } catch (const Error& error) {
      return reject(error.what());
    }
  }

  ProviderPlan& plan_;
  ProviderPlan quiet_;
  const ModelFile& model_;
  Request request_;
  std::vector<Value> expected_;
  Seconds best_ = Seconds::max();
};

}  // namespace

void choose_fastest(ProviderPlan& plan, const ModelFile& model) {
  std::vector<ProviderDevice> devices = provider_devices();
  std::erase_if(devices, [](const ProviderDevice& device) { return device.provider == kCpuProviderName; });
  if (devices.empty())
    return plan.note(format("{} is the fastest, as no other provider has a device.", kCpuProviderName));
  Race(plan, model).run(devices);
}

}  // namespace sardonyx
