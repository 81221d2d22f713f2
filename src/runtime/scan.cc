#include <algorithm>

#include "graph/op.h"
#include "runtime/body.h"

namespace sardonyx {
namespace {

int64_t entry_or_zero(const std::vector<int64_t>& list, size_t i) { return i < list.size() ? list[i] : 0; }

struct Scan {
  using State = Body::Frame;

  int64_t scanned;
  /// Opset 8: input 0 holds sequence lengths, and every other value has a batch axis in front.
  bool batched;
  std::vector<int64_t> input_axes, input_directions, output_axes, output_directions;
  Body body;

  explicit Scan(const Attributes& attributes)
      : scanned(attributes.integer("num_scan_inputs")),
        batched(attributes.flag("batched")),
        input_axes(attributes.integers("scan_input_axes")),
        input_directions(attributes.integers(batched ? "directions" : "scan_input_directions")),
        output_axes(attributes.integers("scan_output_axes")),
        output_directions(attributes.integers("scan_output_directions")) {}

  int first_input() const { return batched ? 1 : 0; }

  void infer(Inference& node) const {
    if (!node.sees_subgraphs()) return;
    const int count = node.input_count() - node.capture_count() - first_input();
    require(scanned >= 1 && scanned <= count && count - scanned <= node.output_count(),
            "num_scan_inputs is {}, which does not fit its {} inputs and {} outputs", scanned, count,
            node.output_count());
    const int states = count - static_cast<int>(scanned);
    std::vector<Type> inputs;
    Dim length;
    for (int i = 0; i < count; ++i) {
      const Type& outer = node.input(first_input() + i);
      Type& type = inputs.emplace_back(Type::tensor(outer.element, batched ? std::nullopt : outer.shape));
      if (i < states || !type.shape) continue;
      const auto axis =
          type.shape->begin() + normalize_axis(entry_or_zero(input_axes, i - states), type.shape->size());
      length = unify(length, *axis, "the lengths of the scanned inputs");
      type.shape->erase(axis);
    }
    const std::vector<Type> outputs = node.infer_subgraph("body", inputs);
    require(std::ssize(outputs) == node.output_count(), "its body has {} outputs, but must have {}",
            outputs.size(), node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      node.output(i) = i < states ? inputs[i]
                       : batched  ? Type::tensor(outputs[i].element)
                                  : stacked_type(outputs[i], length, entry_or_zero(output_axes, i - states));
    }
  }

  void prepare(Preparation& preparation) { body.compile(preparation, "body"); }

  void run(State& frame, const Args& args) const {
    std::vector<Value> values;
    for (int i = first_input(); i < body.declared_inputs(args); ++i) values.push_back(args.input_value(i));
    const std::vector<Value> results =
        batched ? scan_batch(frame, args, values) : scan(frame, args, values, -1);
    for (int i = 0; i < args.output_count(); ++i) args.set_output(i, retained(results[i]));
  }

  /// Scans the first `used` positions, or all if that is negative. Outputs are padded with zeros past them.
  std::vector<Value> scan(State& frame, const Args& args, const std::vector<Value>& values,
                          int64_t used) const {
    const size_t states = values.size() - scanned;
    const auto length_of = [&](size_t i) {
      return view_around(values[states + i].tensor().shape(), entry_or_zero(input_axes, i)).length;
    };
    const int64_t length = length_of(0);
    for (int64_t i = 1; i < scanned; ++i) unify(length, length_of(i), "the lengths of the scanned inputs");
    require(used <= length, "a sequence length of {} exceeds the input's {}", used, length);
    if (used < 0) used = length;

    std::vector<Value> inputs = values;
    std::vector<Value> results;
    std::vector<std::vector<Value>> slices(args.output_count());
    for (int64_t step = 0; step < used; ++step) {
      for (int64_t i = 0; i < scanned; ++i) {
        const int64_t position = entry_or_zero(input_directions, i) != 0 ? used - 1 - step : step;
        inputs[states + i] = take_slice(values[states + i].tensor(), entry_or_zero(input_axes, i), position);
      }
      body.run(frame, args, inputs, results);
      for (size_t i = 0; i < results.size(); ++i) {
        if (i < states && Type::of(results[i]) != Type::of(values[i])) {
          fail("a state must keep its type and shape, but changed from {} to {}", values[i], results[i]);
        }
        (i < states ? inputs[i] : slices[i].emplace_back()) = std::move(results[i]);
      }
    }
    inputs.resize(slices.size());
    for (size_t i = states; i < slices.size(); ++i) {
      if (entry_or_zero(output_directions, i - states) != 0) std::ranges::reverse(slices[i]);
      if (used > 0)
        slices[i].resize(length, zeros(slices[i][0].tensor().type(), slices[i][0].tensor().shape()));
      inputs[i] = body.stack(args, i, slices[i], entry_or_zero(output_axes, i - states));
    }
    return inputs;
  }

  std::vector<Value> scan_batch(State& frame, const Args& args, const std::vector<Value>& values) const {
    const int64_t batch = view_around(values[0].tensor().shape(), 0).length;
    const std::vector<int64_t> lengths = args.has_input(0) ? to_ints(args.input(0)) : std::vector<int64_t>{};
    require(!args.has_input(0) || std::ssize(lengths) == batch,
            "it needs a sequence length for each of {} samples", batch);
    std::vector<std::vector<Value>> samples(args.output_count());
    for (int64_t sample = 0; sample < batch; ++sample) {
      args.workspace().check_stop();
      std::vector<Value> inputs;
      for (const Value& value : values) {
        unify(batch, view_around(value.tensor().shape(), 0).length, "the batch sizes");
        inputs.emplace_back(take_slice(value.tensor(), 0, sample));
      }
      std::vector<Value> results = scan(frame, args, inputs, lengths.empty() ? -1 : lengths[sample]);
      for (size_t i = 0; i < samples.size(); ++i) samples[i].push_back(std::move(results[i]));
    }
    const auto stacked = [&](int64_t i) { return Value(body.stack(args, i, samples[i], 0)); };
    return transformed(numbers_below(samples.size()), stacked);
  }
};

}  // namespace

SARDONYX_OP(onnx, Scan, Scan, .inputs = {0, kVariadic}, .outputs = {1, kVariadic}, .traits = kTakesHalves);

}  // namespace sardonyx
