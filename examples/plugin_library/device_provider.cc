// The chain provider again, in the form that GPU vendors ship: its tensors lie in a device's memory, its work
// goes to a stream, and a registry of kernels runs the nodes that it does not compile. It loads in Sardonyx
// and in ONNX Runtime alike.

#include "device.h"
#include "device_kernels.h"

namespace example {
namespace {

struct Chain : CompiledChain<Chain> {
  static constexpr const char* kProviderName = "DeviceExecutionProvider";

  explicit Chain(Ort::ConstGraph graph) : CompiledChain(graph) {}

  void run(Ort::KernelContext context) const {
    const Operand x(context.GetInput(0));
    auto* y = device_output<float>(context, x.shape);
    queue_of(context).submit([this, x, y] { apply(x.elements, y, x.count); });
  }
};

struct Provider : ChainProvider<Chain> {
  Provider() {
    GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** registry) noexcept {
      return guarded([&] { *registry = static_cast<Provider*>(self)->kernels; });
    };
    GetCapability = [](OrtEp*, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return guarded([&] {
        claim_chains(Ort::ConstGraph(graph), claims);
        claim_nodes_with_kernels(Ort::ConstGraph(graph), claims);
      });
    };
  }

  static void claim_nodes_with_kernels(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
    const OrtEpApi& api = Ort::GetEpApi();
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      const OrtKernelDef* kernel = nullptr;
      Ort::ThrowOnError(api.EpGraphSupportInfo_LookUpKernel(claims, node, &kernel));
      if (kernel != nullptr) Ort::ThrowOnError(api.EpGraphSupportInfo_AddSingleNode(claims, node));
    }
  }

  Ort::KernelRegistry kernels = make_registry(kName);
};

struct Factory : CpuFactory<Provider> {
  Factory() {
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                             size_t hardware_count, OrtEpDevice** devices, size_t room,
                             size_t* count) noexcept {
      OrtStatus* status = serve_the_cpu(self, hardware, hardware_count, devices, room, count);
      for (size_t i = 0; i < *count && status == nullptr; ++i)
        status = Ort::GetEpApi().EpDevice_AddAllocatorInfo(devices[i], static_cast<Factory*>(self)->memory);
      return status;
    };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return guarded(
          [&] { *allocator = std::make_unique<Allocator>(static_cast<Factory*>(self)->memory).release(); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<Allocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
      return guarded([&] { *transfer = std::make_unique<Transfer>().release(); });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return true; };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** stream) noexcept {
      return guarded([&] { *stream = std::make_unique<Stream>().release(); });
    };
  }

  Ort::MemoryInfo memory{"Pretend", OrtMemoryInfoDeviceType_GPU, kVendor, 0, OrtDeviceMemoryType_DEFAULT,
                         0,         OrtDeviceAllocator};
};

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
