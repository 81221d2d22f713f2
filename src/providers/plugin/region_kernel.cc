#include "providers/plugin/region_kernel.h"

#include <algorithm>

#include "c_api/arguments.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/slots.h"
#include "tensor/element_types.h"

struct OrtSyncStream;

struct OrtNodeComputeContext {
  std::string node_name;
};

struct OrtKernelContext {
  const sardonyx::Args& args;
  const OrtLogger& logger;
  std::span<const OrtValue> constants;
  std::span<const std::string> output_names;
  std::span<const OrtTensorTypeAndShapeInfo> output_types;
  std::vector<OrtValue> inputs = {};
  std::vector<std::optional<OrtValue>> outputs = {};
  /// A plugin may ask for outputs from several threads.
  mutable std::mutex mutex = {};
  /// An error of the host's, such as a stopped run, which must reach the caller as it is.
  mutable std::exception_ptr error = {};
  mutable std::atomic<bool> is_in_parallel = false;
};

namespace sardonyx::plugin {
namespace {

using namespace c_api;

bool admits(const OrtTensorTypeAndShapeInfo& inferred, const Shape& shape) {
  const auto fits = [](int64_t expected, int64_t size) { return expected < 0 || expected == size; };
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
         (!inferred.has_shape || std::ranges::equal(inferred.sizes, shape, fits));
}

const OrtValue* input_of(const OrtKernelContext& context, size_t i) {
  if (i < context.inputs.size()) return &context.inputs[i];
  i -= context.inputs.size();
  return i < context.constants.size() ? &context.constants[i] : nullptr;
}

OrtValue* output_of(OrtKernelContext& context, size_t i, const int64_t* sizes, size_t rank) {
  require(i < context.outputs.size(), "There is no output {}.", i);
  const std::span given = array_of(sizes, rank, "sizes");
  const Shape shape(given.begin(), given.end());
  const OrtTensorTypeAndShapeInfo& type = context.output_types[i];
  const std::scoped_lock lock(context.mutex);
  try {
    std::optional<OrtValue>& output = context.outputs[i];
    const Shape& expected = output ? output->packed().tensor().shape() : type.sizes;
    if (output ? shape != expected : !admits(type, shape)) {
      fail(ErrorCode::kProviderFailure, "the plugin gave '{}' the shape {}, but it has the shape {}",
           context.output_names[i], shape, expected);
    }
    if (!output) output.emplace(context.args.allocate(static_cast<int>(i), type.element, shape));
    return &*output;
  } catch (...) {
    context.error = std::current_exception();
    throw;
  }
}

void parallel_for(const OrtKernelContext& context, void (*task)(void*, size_t), size_t count, size_t batches,
                  void* state) {
  require(task != nullptr, "The function to run is null.");
  if (context.is_in_parallel.exchange(true)) {
    for (size_t i = 0; i < count; ++i) task(state, i);
    return;
  }
  if (count > 0) batches = batches == 0 ? count : std::min(batches, count);
  std::exception_ptr error;
  try {
    const auto begin = [&](size_t batch) {
      return count / batches * batch + std::min(batch, count % batches);
    };
    context.args.workspace().parallel_for(count > 0 ? static_cast<int64_t>(batches) : 0,
                                          [&](int64_t batch, Workspace&) {
                                            for (size_t i = begin(batch); i < begin(batch + 1); ++i)
                                              task(state, i);
                                          });
  } catch (...) {
    error = std::current_exception();
  }
  context.is_in_parallel = false;
  if (!error) return;
  const std::scoped_lock lock(context.mutex);
  std::rethrow_exception(context.error = error);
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
    for (int i = 0; i < node.output_count(); ++i) node.output(i) = Type::tensor(output_types_[i].element);
  }

  void run(Binding* /*binding*/, const Args& args) const override {
    OrtKernelContext context{args, instance_.logger(), constants_, output_names_, output_types_};
    context.inputs.reserve(args.input_count());
    for (int i = 0; i < args.input_count(); ++i) context.inputs.emplace_back(args.input_value(i));
    context.outputs.resize(args.output_count());
    try {
      instance_.compute(*compiled_, state_, context);
    } catch (const Error&) {
      if (!context.error) throw;
    }
    if (context.error) std::rethrow_exception(context.error);
    for (int i = 0; i < args.output_count(); ++i) {
      if (!context.outputs[i])
        fail(ErrorCode::kProviderFailure, "the plugin did not make '{}'", output_names_[i]);
      if (bits_of(output_types_[i].element) < 8) args.set_output(i, context.outputs[i]->unpacked());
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
  std::unique_ptr<OrtNodeComputeInfo, Releaser> compiled_;
  void* state_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> compile_region(Instance& instance, OrtGraph& body, bool drops_constants) {
  return std::make_unique<RegionKernel>(instance, body, drops_constants);
}

void set_compute_context_slots(Table& ep_api) {
  ep_api.set<ep_slot::NodeComputeContext_NodeName>(
      [](const OrtNodeComputeContext& context) { return context.node_name.c_str(); });
}

void set_kernel_context_slots(Table& api) {
  using Context = const OrtKernelContext&;
  api.set<slot::KernelContext_GetInputCount>(
      [](Context context) { return context.inputs.size() + context.constants.size(); });
  api.set<slot::KernelContext_GetOutputCount>([](Context context) { return context.outputs.size(); });
  api.set<slot::KernelContext_GetInput, input_of>();
  api.set<slot::KernelContext_GetOutput, output_of>();
  api.set<slot::KernelContext_GetLogger>([](Context context) { return &context.logger; });
  api.set<slot::KernelContext_ParallelFor, parallel_for>();
  api.set<slot::KernelContext_GetAllocator>([](Context, const OrtMemoryInfo& memory) {
    require_host_memory(memory);
    return &default_allocator();
  });
  api.set<slot::KernelContext_GetScratchBuffer>([](Context, const OrtMemoryInfo& memory, size_t size) {
    require_host_memory(memory);
    return allocate_bytes(default_allocator(), size);
  });
  // Null is ONNX Runtime's answer too, for a provider whose tensors lie in host memory.
  api.set<slot::KernelContext_GetGPUComputeStream>([](Context) -> void* { return nullptr; });
  api.set<slot::KernelContext_GetSyncStream>([](Context) -> OrtSyncStream* { return nullptr; });
  api.set<slot::KernelContext_GetPreallocatedOutput>(
      [](Context, size_t /*output*/) -> OrtValue* { return nullptr; });
}

}  // namespace sardonyx::plugin
