#include "providers/vulkan/region.h"

#include <algorithm>
#include <cstring>

#include "providers/vulkan/executable.h"
#include "providers/vulkan/planner.h"
#include "providers/vulkan/support.h"
#include "tensor/values.h"

namespace sardonyx::vulkan {
namespace {

std::vector<int> numbers_of(const std::vector<Edge*>& edges) {
  return transformed(edges, [](const Edge* edge) { return edge != nullptr ? edge->id : Region::kNone; });
}

struct RegionBinding final : Binding {
  explicit RegionBinding(Device& device) : executable(device) {}

  bool is_planned = false;
  /// The inputs whose elements went into the plan, and what those were.
  std::vector<std::pair<int, Tensor>> deciding_inputs;
  /// The type and shape of each output, and its elements if the host computed them.
  std::vector<Tensor> outputs;
  Executable executable;
};

class RegionKernel final : public Kernel {
 public:
  RegionKernel(Graph& body, Device& device) : region_(body, device) {}

  /// The outputs' shapes come with the plan.
  void infer(Inference& /*node*/) const override {}

  void bind(const Args& /*args*/, std::unique_ptr<Binding>& binding) const override {
    if (!binding) binding = std::make_unique<RegionBinding>(region_.device);
    static_cast<RegionBinding&>(*binding).is_planned = false;
  }

  void run(Binding* binding, const Args& args) const override {
    const DriverUse use;
    auto& state = static_cast<RegionBinding&>(*binding);
    const auto is_unchanged = [&](const auto& input) {
      return identical(args.input(input.first), input.second);
    };
    if (!state.is_planned || !std::ranges::all_of(state.deciding_inputs, is_unchanged)) plan(state, args);
    for (int i = 0; i < args.output_count(); ++i) {
      const Tensor& planned = state.outputs[i];
      Tensor& output = args.allocate(i, planned.type(), planned.shape());
      if (planned.raw_data() != nullptr)
        std::memcpy(output.raw_data(), planned.raw_data(), planned.byte_size());
    }
    state.executable.run(args);
  }

 private:
  void plan(RegionBinding& state, const Args& args) const {
    state.is_planned = false;
    state.deciding_inputs.clear();
    for (int i = 0; i < args.input_count(); ++i) {
      if (region_.values[region_.inputs[i]].host_reads)
        state.deciding_inputs.emplace_back(i, args.input(i).clone());
    }
    state.executable.load(make_plan(region_, args, state.outputs));
    state.is_planned = true;
  }

  Region region_;
};

}  // namespace

Region::Region(Graph& body, Device& target)
    : device(target),
      values(body.edge_count()),
      inputs(numbers_of(body.inputs())),
      outputs(numbers_of(body.outputs())) {
  const HostWork host(body, device.largest_binding());
  for (size_t id = 0; id < values.size(); ++id) values[id].host_reads = host.host_reads[id];
  std::vector<Tensor> uploaded;
  for (Node* node : body.nodes()) {
    for (const Edge* output : node->outputs) values[output->id].wanted = output->is_used();
    for (const Edge* input : node->inputs) {
      if (input == nullptr || !input->constant || values[input->id].constant) continue;
      Value& value = values[input->id];
      value.constant = value.host_reads ? input->constant->clone() : layout_of(*input->constant);
      if (!host.device_reads[input->id]) continue;
      value.weight = static_cast<int>(uploaded.size());
      uploaded.push_back(*input->constant);
    }
    // An attribute's tensor may lie in the model's file.
    Attributes attributes;
    for (const auto& [name, attribute] : node->attributes.entries()) {
      const auto* tensor = std::get_if<Tensor>(&attribute);
      attributes.set(name, tensor != nullptr ? tensor->clone() : attribute);
    }
    operations.push_back({node->op, host.computes[operations.size()] ? nullptr : find_operator(*node->op),
                          std::move(attributes), node->take_kernel(), label_of(*node),
                          numbers_of(node->inputs), numbers_of(node->outputs)});
  }
  weights = upload_weights(device, uploaded);
}

std::unique_ptr<Kernel> compile_region(Graph& body, Device& device) {
  const DriverUse use;
  return std::make_unique<RegionKernel>(body, device);
}

}  // namespace sardonyx::vulkan
