// A libFuzzer target that loads and runs a model. A result or a refusal is right; all else is a finding.
//
// An input is an ordinary ONNX or .ort file. The seeds carry their feeds as defaults, which are not
// constants.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "sardonyx/sardonyx.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr int64_t kMostInputElements = 1 << 16;

/// Ones, with `size` on each axis that the model leaves open.
Tensor made_up_tensor(const ValueInfo& info, int64_t size) {
  Shape shape;
  for (const Dimension& axis : info.shape.value_or(std::vector<Dimension>(2)))
    shape.push_back(axis.size.value_or(size));
  require(element_count(shape) <= kMostInputElements, "the input is too large to be worth running");
  Tensor tensor = zeros(info.element_type, shape);
  if (kNumbers.contains(info.element_type))
    dispatch(kNumbers, info.element_type,
             [&]<class T>() { std::fill_n(tensor.data<T>(), tensor.size(), 1); });
  return tensor;
}

NamedValue made_up_input(const ValueInfo& info, int64_t size) {
  if (info.type.starts_with("optional") && size == 0) return {info.name, {}};
  if (info.type.starts_with("map")) {
    const ElementType key = info.type.starts_with("map(string") ? ElementType::kString : ElementType::kInt64;
    return {info.name, Value::map(zeros(key, {size}), zeros(info.element_type, {size}))};
  }
  const Value tensor = made_up_tensor(info, size);
  const bool is_sequence = info.type.find("seq") != std::string::npos;
  return {info.name, is_sequence ? Value::sequence(std::vector(size, tensor)) : tensor};
}

/// Reading a result shows whether its memory is as large and as alive as its shape says.
void read(const Value& value) {
  if (value.kind() == Value::Kind::kTensor) value.tensor().clone();
  if (value.kind() == Value::Kind::kSequence) std::ranges::for_each(value.items(), read);
}

template <class Body>
void allowing_refusal(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    // Apart from a stop, this code stands for the engine's own faults.
    if (error.code() != ErrorCode::kFail || std::string_view(error.what()).ends_with("deadline")) return;
    std::fprintf(stderr, "%s\n", error.what());
    std::abort();
  }
}

/// With the model's defaults, or else with made-up values of `size` in their place.
void run(const Session& session, int64_t size, bool keeps_defaults) {
  allowing_refusal([&] {
    std::vector<NamedValue> inputs;
    for (const ValueInfo& info : session.inputs()) inputs.push_back(made_up_input(info, size));
    for (const ValueInfo& info : session.overridable_initializers()) {
      if (!keeps_defaults) inputs.push_back(made_up_input(info, size));
    }
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(30);
    std::ranges::for_each(session.run(inputs, {}, {.deadline = deadline}), read);
  });
}

void load_and_run(std::span<const std::byte> model, OptimizationLevel level) {
  allowing_refusal([&] {
    const Session session =
        Session::from_bytes(model, {.intra_threads = 1,
                                    .optimization = level,
                                    .config = {{"session.memory_limit_bytes", "16000000"}},
                                    .log_level = LogLevel::kFatal});
    // The later runs meet the bindings and buffers that the earlier ones left.
    run(session, 2, true);
    run(session, std::ssize(model) % 4, false);
    run(session, 3, true);
  });
}

}  // namespace
}  // namespace sardonyx

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto level : {sardonyx::OptimizationLevel::kNone, sardonyx::OptimizationLevel::kAll})
    sardonyx::load_and_run(std::as_bytes(std::span(data, size)), level);
  return 0;
}
