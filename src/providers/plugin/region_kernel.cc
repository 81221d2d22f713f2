#include "providers/plugin/region_kernel.h"

#include <deque>

#include "providers/plugin/calls.h"
#include "providers/plugin/plugin_kernel.h"
#include "providers/plugin/slots.h"

struct OrtNodeComputeContext {
  std::string node_name;
};

namespace sardonyx::plugin {
namespace {

struct Releaser {
  OrtEp* provider;
  void operator()(OrtNodeComputeInfo* compiled) const { provider->release_compiled(provider, &compiled, 1); }
};
using Compiled = std::unique_ptr<OrtNodeComputeInfo, Releaser>;

/// The node that stands for the whole body.
OrtNode fused_node_of(const OrtGraph& body, const OrtEp& provider) {
  for (const OrtValueInfo* output : body.outputs) {
    if (output->type.kind != ONNXType::kTensor)
      fail(ErrorCode::kProviderFailure, "a plugin can return only tensors, and '{}' is none", output->name);
  }
  const char* name = provider.name != nullptr ? provider.name(&provider) : nullptr;
  OrtNode node;
  node.name = node.op = body.name;
  node.provider = node.domain = name != nullptr ? name : "";
  node.inputs = body.inputs;
  node.outputs = body.outputs;
  return node;
}

class RegionKernel final : public PluginKernel {
 public:
  RegionKernel(Instance& instance, const OrtGraph& body, Compiled compiled)
      : PluginKernel(instance, ports_of(body.outputs)),
        compute_context_{body.name},
        compiled_(std::move(compiled)) {
    if (!compiled_ || compiled_->compute == nullptr)
      fail(ErrorCode::kProviderFailure, "the plugin's Compile gave nothing to run");
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      if (body.inputs[i]->constant) constants()[i] = instance.weight(*body.inputs[i]->constant, false);
    }
    if (compiled_->create_state == nullptr) return;
    call_plugin("CreateState",
                [&] { return compiled_->create_state(compiled_.get(), &compute_context_, &state_); });
  }

  ~RegionKernel() override {
    const auto lock = instance().exclusive();
    if (compiled_->release_state != nullptr) compiled_->release_state(compiled_.get(), state_);
    compiled_.reset();
  }

 private:
  OrtStatus* compute(OrtKernelContext& context) const override {
    return compiled_->compute(compiled_.get(), state_, &context);
  }

  OrtNodeComputeContext compute_context_;
  Compiled compiled_;
  void* state_ = nullptr;
};

}  // namespace

void compile_regions(Instance& instance, ViewedModel& model, std::span<FusedRegion> regions) {
  OrtEp& provider = instance.provider();
  std::deque<OrtGraph> bodies;
  std::deque<OrtNode> fused;
  std::vector<const OrtGraph*> graphs;
  std::vector<const OrtNode*> nodes;
  for (const FusedRegion& region : regions) {
    OrtGraph& body = bodies.emplace_back(model, region.name, *region.body);
    for (OrtValueInfo* constant : body.initializers) {
      if (!region.drops_constants) body.inputs.push_back(constant);
    }
    graphs.push_back(&body);
    nodes.push_back(&fused.emplace_back(fused_node_of(body, provider)));
  }
  std::vector<OrtNodeComputeInfo*> made(regions.size());
  std::vector<OrtNode*> contexts(regions.size());
  const auto lock = instance.exclusive();
  call_plugin("Compile", [&] {
    return provider.compile(&provider, graphs.data(), nodes.data(), regions.size(), made.data(),
                            contexts.data());
  });
  std::vector<Compiled> compiled;
  for (size_t i = 0; i < regions.size(); ++i) {
    compiled.emplace_back(made[i], Releaser{&provider});
    regions[i].context.reset(contexts[i]);
  }
  for (size_t i = 0; i < regions.size(); ++i)
    regions[i].kernel = std::make_unique<RegionKernel>(instance, bodies[i], std::move(compiled[i]));
}

void set_compute_context_slots(c_api::Table& ep_api) {
  ep_api.set<ep_slot::NodeComputeContext_NodeName>(
      [](const OrtNodeComputeContext& context) { return context.node_name.c_str(); });
}

}  // namespace sardonyx::plugin
