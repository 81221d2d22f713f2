#include "providers/vulkan/planner.h"

#include "graph/evaluate.h"
#include "providers/vulkan/step.h"
#include "providers/vulkan/storage.h"

namespace sardonyx::vulkan {
namespace {

constexpr int kNone = Region::kNone;

/// Each value is a cell with a type and a shape, which has elements only if the host knows them.
class Planner final : public Values {
 public:
  Planner(const Region& region, const Args& args)
      : region_(region),
        args_(args),
        cells_(region.values.size()),
        buffers_(cells_.size(), kNone),
        inputs_(cells_.size(), kNone) {
    for (size_t i = 0; i < cells_.size(); ++i) {
      cells_[i].wanted = region.values[i].wanted;
      if (region.values[i].constant) cells_[i].assign(*region.values[i].constant);
    }
    for (int i = 0; i < args.input_count(); ++i) {
      const int value = region.inputs[i];
      inputs_[value] = i;
      cells_[value].assign(region.values[value].host_reads ? args.input(i) : layout_of(args.input(i)));
    }
  }

  Plan run(std::vector<Tensor>& outputs) {
    for (const Region::Operation& operation : region_.operations) add(operation);
    outputs.clear();
    for (const int value : region_.outputs) {
      const Tensor& tensor = cells_[value].tensor();
      const bool from_host = tensor.raw_data() != nullptr;
      if (!from_host && tensor.size() > 0) {
        plan_.downloads.push_back({on_device(cells_[value]).buffer, static_cast<int>(outputs.size())});
      }
      outputs.push_back(from_host ? tensor.clone() : tensor);
    }
    return std::move(plan_);
  }

  DeviceTensor on_device(const Cell& cell) override {
    const size_t value = &cell - cells_.data();
    const Tensor& tensor = cell.value().tensor();
    BufferId& buffer = buffers_[value];
    if (buffer == kNone) {
      buffer = add_tensor_buffer(plan_, region_.device, tensor.type(), tensor.shape());
      if (const int weight = region_.values[value].weight; weight != kNone) {
        plan_.buffers[buffer].resident = region_.weights[weight].span();
      } else if (inputs_[value] != kNone || tensor.raw_data() != nullptr) {
        plan_.uploads.push_back({buffer, inputs_[value], inputs_[value] == kNone ? tensor : Tensor()});
      }
    }
    return {tensor.type(), tensor.shape(), buffer};
  }

  void share_buffer(const Cell& cell, BufferId buffer) override { buffers_[&cell - cells_.data()] = buffer; }

 private:
  std::vector<Cell*> cells_of(const std::vector<int>& values) {
    return transformed(values, [&](int value) { return value != kNone ? &cells_[value] : nullptr; });
  }

  void add(const Region::Operation& operation) {
    const std::vector<Cell*> inputs = cells_of(operation.inputs);
    const std::vector<Cell*> outputs = cells_of(operation.outputs);
    const Args args(inputs, outputs, args_.workspace());
    try {
      const ScratchScope scope(args.workspace());
      if (operation.on_device == nullptr) {
        compute_on_host(operation, args);
      } else if (infer(operation, args)) {
        const Step::Source source{operation.op->name, operation.attributes, *operation.kernel,
                                  operation.label};
        operation.on_device->record(Step(source, args, *this, plan_, region_.device));
      }
    } catch (const Error& error) {
      const auto type_of = [](const Cell* cell) { return cell != nullptr ? to_text(cell->value()) : "none"; };
      fail(error.code(), "{} with inputs ({}): {}", operation.label, transformed(inputs, type_of),
           error.what());
    }
  }

  static void compute_on_host(const Region::Operation& operation, const Args& args) {
    std::vector<Value> inputs;
    for (const Cell* cell : args.input_cells()) inputs.push_back(cell != nullptr ? cell->value() : Value());
    const std::vector<Value> results =
        evaluate(*operation.op, *operation.kernel, inputs, args.output_count());
    for (int i = 0; i < args.output_count(); ++i) args.set_output(i, results[i]);
  }

  /// Shapes the outputs, and says whether any has elements. Unlike `infer_numerically`, it shows the rule
  /// only the values that the host has.
  static bool infer(const Region::Operation& operation, const Args& args) {
    std::vector<Type> types(args.input_count());
    std::vector<Inference::Input> inputs(args.input_count());
    for (int i = 0; i < args.input_count(); ++i) {
      if (!args.has_input(i)) continue;
      types[i] = Type::of(args.input_value(i));
      inputs[i] = {&types[i], operation.on_device->reads_on_host(i) ? &args.input(i) : nullptr};
    }
    Inference inference(std::move(inputs), args.output_count());
    bool has_elements = false;
    try {
      operation.kernel->infer(inference);
      for (int i = 0; i < args.output_count(); ++i) {
        const Type& type = inference.output(i);
        if (!type.shape) throw NotKnown{};
        args.output_cells()[i]->reshape(type.element, to_numbers(*type.shape));
        has_elements = has_elements || args.output(i).size() > 0;
      }
    } catch (const NotKnown&) {
      fail(ErrorCode::kProviderFailure, "its shape depends on a value that only the device has");
    }
    return has_elements;
  }

  const Region& region_;
  const Args& args_;
  std::vector<Cell> cells_;
  // By value.
  std::vector<BufferId> buffers_;
  std::vector<int> inputs_;
  Plan plan_;
};

}  // namespace

Tensor layout_of(const Tensor& tensor) {
  Tensor layout;
  TensorAccess::set_layout(layout, tensor.type(), tensor.shape(), tensor.size());
  return layout;
}

Plan make_plan(const Region& region, const Args& args, std::vector<Tensor>& outputs) {
  return Planner(region, args).run(outputs);
}

}  // namespace sardonyx::vulkan
