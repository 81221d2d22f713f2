#include "graph/kernel.h"

#include <algorithm>

#include "tensor/device_memory.h"

namespace sardonyx {

NumericShapes infer_numerically(const Kernel& kernel, const Args& args) {
  std::vector<Type> types(args.input_count());
  std::vector<Inference::Input> inputs(args.input_count());
  for (int i = 0; i < args.input_count(); ++i) {
    if (!args.has_input(i)) continue;
    const Value& value = args.input_value(i);
    types[i] = Type::of(value);
    const bool is_readable = value.kind() == Value::Kind::kTensor && value.tensor().space().is_host();
    inputs[i] = {&types[i], is_readable ? &value.tensor() : nullptr};
  }
  Inference inference(std::move(inputs), args.output_count());
  try {
    kernel.infer(inference);
  } catch (const NotKnown&) {
    const auto is_out_of_reach = [](const Cell* cell) {
      return cell != nullptr && is_on_device(cell->value());
    };
    if (kHasDevices && std::ranges::any_of(args.input_cells(), is_out_of_reach))
      fail(ErrorCode::kProviderFailure, "its shape depends on a value that only the device has");
    // With every tensor at hand, only an empty optional can be missing a fact.
    fail("an input that must be a tensor holds no value");
  }

  NumericShapes shapes;
  shapes.all_empty = true;
  for (int i = 0; i < args.output_count(); ++i) {
    const Type& type = inference.output(i);
    Cell* cell = args.output_cells()[i];
    const bool shaped = type.is_tensor() && type.shape && all_numbers(*type.shape);
    if (shaped) {
      cell->reshape(type.element, to_numbers(*type.shape));
      shapes.shaped_outputs.push_back(cell);
    }
    shapes.all_empty = shapes.all_empty && shaped && cell->tensor().size() == 0;
  }
  for (int i = 0; i < args.input_count(); ++i) {
    if (inference.value_was_read(i)) shapes.deciding_inputs.push_back(i);
  }
  return shapes;
}

}  // namespace sardonyx
