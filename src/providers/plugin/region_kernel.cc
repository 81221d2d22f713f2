#include "providers/plugin/region_kernel.h"

#include <algorithm>

#include "c_api/hosting/kernel_context.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/slots.h"

struct OrtNodeComputeContext {
  std::string node_name;
};

namespace sardonyx::plugin {
namespace {

bool admits(const OrtTensorTypeAndShapeInfo& inferred, const Shape& shape) {
  const auto fits = [](int64_t expected, int64_t size) { return expected < 0 || expected == size; };
  return !inferred.has_shape || std::ranges::equal(inferred.sizes, shape, fits);
}

/// The node that stands for the whole body.
OrtNode fused_node_of(const OrtGraph& body, std::string provider) {
  OrtNode node;
  node.name = node.op = body.name;
  node.domain = provider;
  node.provider = std::move(provider);
  node.inputs = body.inputs;
  node.outputs = body.outputs;
  return node;
}

class RegionKernel final : public Kernel {
 public:
  RegionKernel(Instance& instance, OrtGraph& body, bool drops_constants)
      : instance_(instance), compute_context_{body.name}, compiled_(nullptr, {&instance.provider()}) {
    for (const OrtValueInfo* output : body.outputs) {
      if (output->type.kind != ONNXType::kTensor)
        fail(ErrorCode::kProviderFailure, "a plugin can return only tensors, and '{}' is none", output->name);
      output_names_.push_back(output->name);
      output_types_.push_back(output->type.tensor);
      output_elements_.push_back(output->type.tensor.element);
    }
    if (!drops_constants) constants_ = body.pass_constants_as_inputs();
    compile(body);
    if (compiled_->create_state == nullptr) return;
    call_plugin("CreateState",
                [&] { return compiled_->create_state(compiled_.get(), &compute_context_, &state_); });
  }

  ~RegionKernel() override {
    if (compiled_->release_state != nullptr) compiled_->release_state(compiled_.get(), state_);
  }

  void infer(Inference& node) const override {
    for (int i = 0; i < node.output_count(); ++i) node.output(i) = Type::tensor(output_elements_[i]);
  }

  void run(Binding* /*binding*/, const Args& args) const override {
    OrtKernelContext context(args, instance_.logger(), output_elements_, constants_);
    context.compute([&] { instance_.compute(*compiled_, state_, context); });
    for (int i = 0; i < args.output_count(); ++i) {
      const Shape* shape = context.shape_of_output(i);
      if (shape == nullptr)
        fail(ErrorCode::kProviderFailure, "the plugin did not make '{}'", output_names_[i]);
      if (admits(output_types_[i], *shape)) continue;
      fail(ErrorCode::kProviderFailure, "the plugin gave '{}' the shape {}, but it has the shape {}",
           output_names_[i], *shape, output_types_[i].sizes);
    }
  }

 private:
  struct Releaser {
    OrtEp* provider;
    void operator()(OrtNodeComputeInfo* compiled) const {
      provider->release_compiled(provider, &compiled, 1);
    }
  };

  void compile(const OrtGraph& body) {
    OrtEp& provider = instance_.provider();
    const char* name = provider.name != nullptr ? provider.name(&provider) : nullptr;
    const OrtNode fused = fused_node_of(body, name != nullptr ? name : "");
    const OrtGraph* graphs[] = {&body};
    const OrtNode* nodes[] = {&fused};
    OrtNodeComputeInfo* compiled = nullptr;
    OrtNode* context_node = nullptr;
    call_plugin("Compile",
                [&] { return provider.compile(&provider, graphs, nodes, 1, &compiled, &context_node); });
    compiled_.reset(compiled);
    if (compiled == nullptr || compiled->compute == nullptr)
      fail(ErrorCode::kProviderFailure, "the plugin's Compile gave nothing to run");
  }

  Instance& instance_;
  OrtNodeComputeContext compute_context_;
  std::vector<OrtValue> constants_;
  std::vector<std::string> output_names_;
  std::vector<OrtTensorTypeAndShapeInfo> output_types_;
  std::vector<ElementType> output_elements_;
  std::unique_ptr<OrtNodeComputeInfo, Releaser> compiled_;
  void* state_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> compile_region(Instance& instance, OrtGraph& body, bool drops_constants) {
  return std::make_unique<RegionKernel>(instance, body, drops_constants);
}

void set_compute_context_slots(c_api::Table& ep_api) {
  ep_api.set<ep_slot::NodeComputeContext_NodeName>(
      [](const OrtNodeComputeContext& context) { return context.node_name.c_str(); });
}

}  // namespace sardonyx::plugin
