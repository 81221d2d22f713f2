#include "providers/plugin/registered_op.h"

#include "providers/plugin/calls.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/plugin_kernel.h"

namespace sardonyx::plugin {
namespace {

bool is_on_host(const std::map<size_t, OrtMemType>& memory, size_t position) {
  return memory.contains(position) && memory.at(position) != OrtMemType::kDefault;
}

std::unique_ptr<Kernel> create_without_provider(const Attributes& /*attributes*/) {
  fail(ErrorCode::kFail, "only its plugin can make its kernel");
}

}  // namespace

class RegisteredOp::NodeKernel final : public PluginKernel {
 public:
  explicit NodeKernel(const RegisteredOp& op)
      : PluginKernel(op.instance_, op.info_.outputs), op_(op), info_(op.info_) {}

  ~NodeKernel() override {
    const auto lock = instance().exclusive();
    if (kernel_ != nullptr && kernel_->release != nullptr) kernel_->release(kernel_);
  }

  /// The kernel may keep the constants that it is shown now, so runs pass those very copies.
  void prepare(Preparation& preparation) override {
    const Node& node = preparation.node();
    info_.constants = std::make_shared<c_api::ConstantInputs>([&](size_t i) {
      return node.constant(i) != nullptr ? instance().weight(*node.constant(i), op_.reads_on_host(i))
                                         : nullptr;
    });
    const auto lock = instance().exclusive();
    call_plugin("function that creates a kernel",
                [&] { return op_.entry_.create(op_.entry_.state, &info_, &kernel_); });
    if (kernel_ == nullptr || kernel_->compute == nullptr)
      fail(ErrorCode::kProviderFailure, "the plugin made no kernel for {}", label_of(node));
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const c_api::ConstantInputs::Copy constant = info_.constants->find(i);
      if (!constant) continue;
      if (packs(i, *constant)) info_.constants->forget(i);
      constants()[i] = info_.constants->find(i);
      preparation.release(i);
    }
    info_.constants->close();
  }

 private:
  bool packs(int input, const OrtValue& weight) {
    bool is_packed = false;
    if (kernel_->pack == nullptr) return false;
    call_plugin("PrePackWeight", [&] {
      return kernel_->pack(kernel_, &weight, input, &instance().weight_allocator(), nullptr, &is_packed);
    });
    return is_packed;
  }

  OrtStatus* compute(OrtKernelContext& context) const override { return kernel_->compute(kernel_, &context); }

  const RegisteredOp& op_;
  OrtKernelInfo info_;
  OrtKernelImpl* kernel_ = nullptr;
};

RegisteredOp::RegisteredOp(Instance& instance, const OrtKernelRegistry::Entry& entry, const OrtNode& view,
                           Graph& graph)
    : OpDef{{}, {}, {{0, kVariadic}, {1, kVariadic}, kTakesHalves}, create_without_provider},
      instance_(instance),
      entry_(entry),
      info_{instance.host(),    view.name, view.domain,           view.op,
            view.since_version, {},        ports_of(view.inputs), ports_of(view.outputs)} {
  while (!info_.outputs.empty() && info_.outputs.back().name.empty()) info_.outputs.pop_back();
  Node& node = *view.source;
  domain = info_.domain;
  name = info_.op;
  signature.traits |= node.op->signature.traits & kRandom;
  signature.caches = node.op->signature.caches;

  node.op = this;
  graph.set_inputs(&node, transformed(view.inputs, [](const OrtValueInfo* input) {
    return input != nullptr ? input->source : nullptr;
  }));
  node.inferred = true;
  node.attributes = {};
  for (const OrtOpAttr& attribute : view.attributes) node.attributes.set(attribute.name, *attribute.value);
  info_.attributes = std::make_shared<Attributes>(node.attributes);
}

const RegisteredOp* RegisteredOp::of(const Node& node) {
  return node.op->create == create_without_provider ? static_cast<const RegisteredOp*>(node.op) : nullptr;
}

std::unique_ptr<Kernel> RegisteredOp::make_kernel() const { return std::make_unique<NodeKernel>(*this); }

bool RegisteredOp::reads_on_host(size_t input) const {
  return is_on_host(entry_.definition.input_memory, input);
}

bool RegisteredOp::writes_on_host(size_t output) const {
  return is_on_host(entry_.definition.output_memory, output);
}

}  // namespace sardonyx::plugin
