// If, Loop and SequenceMap. Their results come out of child programs, with shapes of their own.

#include <algorithm>

#include "graph/op.h"
#include "runtime/body.h"
#include "tensor/device_queues.h"

namespace sardonyx {
namespace {

bool truth_of(const Value& condition) {
  const Tensor& tensor = condition.tensor();
  require(tensor.size() == 1, "a condition must be one value, but has the shape {}", tensor.shape());
  return *tensor.data<bool>();
}

void require_outputs(const std::vector<Type>& outputs, int count) {
  require(std::ssize(outputs) == count, "its subgraph has {} outputs, but must have {}", outputs.size(),
          count);
}

/// What a shape rule has promised of a value must hold, since other steps were optimised for it.
void require_same_element_type(const Type& a, const Type& b, std::string_view what) {
  const bool known = a.element != ElementType::kUndefined && b.element != ElementType::kUndefined;
  require(!known || (a.element == b.element && a.kind == b.kind), "{} must have one type, but has {} and {}",
          what, notation_of(a), notation_of(b));
}

struct If {
  struct State {
    Body::Frame frames[2];
    std::vector<Value> results;
  };
  static constexpr std::string_view kNames[2] = {"else_branch", "then_branch"};
  Body branches[2];

  void infer(Inference& node) const {
    if (!node.sees_subgraphs()) return;
    require(node.input_count() == 1 + node.capture_count(), "it takes one input, the condition");
    const std::vector<Type> otherwise = node.infer_subgraph(kNames[0], {});
    const std::vector<Type> then = node.infer_subgraph(kNames[1], {});
    require_outputs(otherwise, node.output_count());
    require_outputs(then, node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      node.output(i) = either_of(then[i], otherwise[i]);
      // A branch that failed its shape rules may have made up its types.
      if (then[i].shape && otherwise[i].shape)
        require_same_element_type(then[i], otherwise[i], "each output");
      if (!then[i].shape && otherwise[i].shape) node.set_type(i, otherwise[i].element);
    }
  }

  void prepare(Preparation& preparation) {
    for (const int taken : {0, 1}) branches[taken].compile(preparation, kNames[taken]);
  }

  void run(State& state, const Args& args) const {
    const int taken = truth_of(args.input_value(0)) ? 1 : 0;
    branches[taken].run(state.frames[taken], args, {}, state.results);
    for (int i = 0; i < args.output_count(); ++i) args.set_output(i, state.results[i]);
    state.results.clear();
  }
};

struct Loop {
  using State = Body::Frame;
  Body body;

  void infer(Inference& node) const {
    if (!node.sees_subgraphs()) return;
    const int carried = node.input_count() - node.capture_count() - 2;
    require(carried >= 0 && carried <= node.output_count(),
            "it takes a trip count, a condition and an initial value for each carried output");
    // A carried value may change its shape, even its rank, from one iteration to the next.
    std::vector<Type> inputs{Type::tensor(ElementType::kInt64, Dims{}), Type::tensor(ElementType::kBool)};
    for (int i = 0; i < carried; ++i) inputs.push_back(node.input(2 + i).without_shape());
    const std::vector<Type> outputs = node.infer_subgraph("body", inputs);
    require_outputs(outputs, 1 + node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      const Type& result = outputs[1 + i];
      if (i < carried) require_same_element_type(inputs[2 + i], result, "a carried value");
      node.output(i) = i < carried ? either_of(result.without_shape(), inputs[2 + i])
                                   : stacked_type(result, Dim::unknown(), 0);
    }
  }

  void prepare(Preparation& preparation) { body.compile(preparation, "body"); }

  void run(State& frame, const Args& args) const {
    const int carried = body.declared_inputs(args) - 2;
    const int64_t trips = args.has_input(0) ? to_int(args.input(0)) : std::numeric_limits<int64_t>::max();
    std::vector<Value> inputs{Value(),
                              args.has_input(1) ? args.input_value(1) : scalar_tensor(ElementType::kBool, 1)};
    for (int i = 0; i < carried; ++i) inputs.push_back(args.input_value(2 + i));
    std::vector<std::vector<Value>> scans(args.output_count() - carried);
    std::vector<Value> results;
    for (int64_t trip = 0; trip < trips && truth_of(inputs[1]); ++trip) {
      inputs[0] = Tensor::borrow<int64_t>({}, &trip);
      body.run(frame, args, inputs, results);
      std::move(results.begin(), results.begin() + 1 + carried, inputs.begin() + 1);
      for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(std::move(results[1 + carried + i]));
    }
    args.context().devices->finish();  // Without a trip, the initial values may still be in the making.
    for (int i = 0; i < carried; ++i) args.set_output(i, retained(inputs[2 + i]));
    for (int i = carried; i < args.output_count(); ++i)
      args.set_output(i, body.stack(args, 1 + i, scans[i - carried], 0));
  }
};

struct SequenceMap {
  using State = Body::Frame;
  Body body;

  void infer(Inference& node) const {
    if (!node.sees_subgraphs()) return;
    std::vector<Type> inputs(node.input_count() - node.capture_count());
    for (int i = 0; i < std::ssize(inputs); ++i) {
      inputs[i] = node.input(i).is_tensor() ? node.input(i) : Type::tensor(node.type(i));
    }
    const std::vector<Type> outputs = node.infer_subgraph("body", inputs);
    require_outputs(outputs, node.output_count());
    for (int i = 0; i < node.output_count(); ++i) node.output(i) = Type::sequence(outputs[i].element);
  }

  void prepare(Preparation& preparation) { body.compile(preparation, "body"); }

  void run(State& frame, const Args& args) const {
    const size_t length = args.input_value(0).items().size();
    std::vector<Value> inputs(body.declared_inputs(args));
    std::vector<std::vector<Value>> sequences(args.output_count());
    std::vector<Value> results;
    for (size_t position = 0; position < length; ++position) {
      for (int i = 0; i < std::ssize(inputs); ++i) {
        const Value& input = args.input_value(i);
        const bool is_mapped = input.kind() == Value::Kind::kSequence;
        require(!is_mapped || input.items().size() == length, "its sequences must have equal lengths");
        inputs[i] = is_mapped ? input.items()[position] : input;
      }
      body.run(frame, args, inputs, results);
      for (size_t i = 0; i < sequences.size(); ++i) sequences[i].push_back(std::move(results[i]));
    }
    for (int i = 0; i < args.output_count(); ++i)
      args.set_output(i, Value::sequence(std::move(sequences[i])));
  }
};

}  // namespace

SARDONYX_OP(onnx, If, If, .inputs = {1, kVariadic}, .outputs = {1, kVariadic}, .traits = kTakesHalves);
SARDONYX_OP(onnx, Loop, Loop, .inputs = {0, kVariadic}, .outputs = {1, kVariadic}, .traits = kTakesHalves);
SARDONYX_OP(onnx, SequenceMap, SequenceMap, .inputs = {1, kVariadic}, .outputs = {1, kVariadic},
            .traits = kTakesHalves);

}  // namespace sardonyx
