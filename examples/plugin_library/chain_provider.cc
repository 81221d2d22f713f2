// An execution provider plugin that runs each chain of Neg, Relu, Sigmoid and Tanh in one pass over memory.
// It is written against ONNX Runtime's headers, and loads in Sardonyx and in ONNX Runtime alike.

#include "chains.h"

namespace example {
namespace {

struct Chain : CompiledChain<Chain> {
  static constexpr const char* kProviderName = "ChainExecutionProvider";

  explicit Chain(Ort::ConstGraph graph) : CompiledChain(graph) {}

  void run(Ort::KernelContext context) const {
    const Ort::ConstValue input = context.GetInput(0);
    const Ort::TensorTypeAndShapeInfo layout = input.GetTensorTypeAndShapeInfo();
    auto* y = context.GetOutput(0, layout.GetShape()).GetTensorMutableData<float>();
    apply(input.GetTensorData<float>(), y, layout.GetElementCount());
  }
};

using Factory = CpuFactory<ChainProvider<Chain>>;

}  // namespace
}  // namespace example

#pragma GCC visibility push(default)

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger*, OrtEpFactory** factories, size_t /*room*/,
                                        size_t* count) {
  return example::create_factory<example::Factory>(base, factories, count);
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<example::Factory*>(factory);
  return nullptr;
}

#pragma GCC visibility pop
