#include "runtime/body.h"

#include <algorithm>

#include "tensor/device_queues.h"
#include "tensor/shapes.h"
#include "tensor/strides.h"
#include "tensor/values.h"

namespace sardonyx {

namespace {

/// Even after an error, a runner must forget its destinations.
struct Releaser {
  void operator()(Runner* runner) const { runner->release(); }
};

}  // namespace

void Body::compile(Preparation& preparation, std::string_view name) {
  const Node& node = preparation.node();
  capture_count_ = node.capture_count;
  for (const Edge* output : node.subgraph(name).outputs()) {
    const std::string hint = format("declared_output_{}", empty_slices_.size());
    const bool uses_hint = !output->type.has_fixed_shape() && node.attributes.has(hint);
    const Type& type = uses_hint ? node.attributes.type(hint) : output->type;
    EmptySlice& slice = empty_slices_.emplace_back(EmptySlice{output->type.element, {}});
    // Sizes that inference has promised must hold, whatever the file declares.
    const bool same_rank = type.rank() == output->type.rank();
    const Dims sizes = (output->type.shape ? output->type : type).shape.value_or(Dims{});
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Dim& size = !sizes[axis].is_number() && same_rank ? (*type.shape)[axis] : sizes[axis];
      slice.shape.push_back(size.is_number() ? size.number() : 0);
      for (int i = 0; i < std::ssize(node.inputs) && !sizes[axis].is_number(); ++i) {
        const Edge* input = node.inputs[i];
        if (input == nullptr || !input->type.is_tensor() || !input->type.shape) continue;
        const Dims& outer = *input->type.shape;
        const size_t position = std::ranges::find(outer, sizes[axis]) - outer.begin();
        if (position < outer.size()) slice.shared_axes.push_back({axis, i, position});
      }
    }
  }
  program_ = preparation.compile(name);
}

void Body::run(Frame& frame, const Args& args, std::span<Value> inputs, std::vector<Value>& results,
               bool appends_in_place) const {
  require(program_ != nullptr, "its subgraph is missing");
  if (!frame) frame = std::make_unique<Runner>(*program_, args.context());
  Runner& runner = *frame;
  size_t position = 0;
  for (Value& input : inputs) {
    runner.set_input(position++, input);
    if (input.kind() == Value::Kind::kSequence) input = Value();
  }
  for (int i = declared_inputs(args); i < args.input_count(); ++i)
    runner.set_input(position++, args.input_value(i));
  args.workspace().check_stop();  // A body without steps would never check.
  results.resize(runner.output_count());
  const auto cache_of = [&](size_t output) {
    const int input = appends_in_place ? program_->output_plans[output].cache_input : Program::kNone;
    return input != Program::kNone && input < std::ssize(inputs) ? &inputs[input].tensor() : nullptr;
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (const Tensor* cache = cache_of(i)) runner.set_destination(i, *cache);
  }
  const std::unique_ptr<Runner, Releaser> releasing(&runner);
  runner.run();
  args.context().devices->finish();
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor* cache = cache_of(i);
    const Value& result = runner.output(i);
    const bool is_in_place = cache != nullptr && result.tensor().raw_data() == cache->raw_data();
    results[i] = is_in_place ? Value(cache->reshaped(result.tensor().shape())) : retained(result);
  }
}

Shape Body::EmptySlice::shape_for(const Args& args) const {
  Shape sizes = shape;
  for (const auto& [axis, input, input_axis] : shared_axes)
    sizes[axis] = args.input(input).shape().at(input_axis);
  return sizes;
}

Tensor Body::stack(const Args& args, size_t i, std::span<const Value> slices, int64_t axis) const {
  const ElementType type = slices.empty() ? empty_slices_[i].type : slices[0].tensor().type();
  const Shape slice_shape = slices.empty() ? empty_slices_[i].shape_for(args) : slices[0].tensor().shape();
  Shape shape = slice_shape;
  shape.insert(shape.begin() + normalize_axis(axis, shape.size() + 1), std::ssize(slices));
  Tensor stacked(type, shape);
  const AxisView view = view_around(shape, axis);
  for (int64_t position = 0; position < view.length; ++position) {
    const Tensor& slice = slices[position].tensor();
    require(slice.type() == type && slice.shape() == slice_shape,
            "a scan output must keep its shape, but changed from {} to {}", slices[0], slices[position]);
    copy_runs(slice, {0, view.inner}, stacked, {position * view.inner, view.length * view.inner}, view.outer,
              view.inner);
  }
  return stacked;
}

Type stacked_type(const Type& slice, const Dim& count, int64_t axis) {
  Type type = Type::tensor(slice.element, slice.shape);
  if (!type.shape) return type;
  for (Dim& size : *type.shape) size = size.is_number() ? size : Dim::unknown();
  type.shape->insert(type.shape->begin() + normalize_axis(axis, type.shape->size() + 1), count);
  return type;
}

Tensor take_slice(const Tensor& tensor, int64_t axis, int64_t position) {
  const AxisView view = view_around(tensor.shape(), axis);
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + normalize_axis(axis, shape.size()));
  Tensor slice(tensor.type(), std::move(shape));
  copy_runs(tensor, {position * view.inner, view.length * view.inner}, slice, {0, view.inner}, view.outer,
            view.inner);
  return slice;
}

}  // namespace sardonyx
