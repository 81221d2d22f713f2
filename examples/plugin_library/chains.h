// What the two example plugins share: finding chains of Neg, Relu, Sigmoid and Tanh, and a factory.

#pragma once

#define ORT_API_MANUAL_INIT  // The API comes from whichever runtime loads us.
#include <onnxruntime_cxx_api.h>

#include <cmath>
#include <map>
#include <memory>

namespace example {

/// No exception may cross the C interface.
template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::Status(error).release();
  } catch (const std::exception& error) {
    return Ort::Status(error).release();
  }
}

using Step = float (*)(float);

/// Null for a node that this provider cannot run.
inline Step step_for(Ort::ConstNode node) {
  static const std::map<std::string, Step> steps{
      {"Neg", [](float x) { return -x; }},
      {"Relu", [](float x) { return x < 0 ? 0 : x; }},
      {"Sigmoid", [](float x) { return 1 / (1 + std::exp(-x)); }},
      {"Tanh", [](float x) { return std::tanh(x); }},
  };
  const auto step = steps.find(node.GetOperatorType());
  if (step == steps.end() || !node.GetDomain().empty()) return nullptr;
  const Ort::ConstValueInfo input = node.GetInputs()[0];
  const auto type = input.TypeInfo().GetTensorTypeAndShapeInfo().GetElementType();
  return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ? step->second : nullptr;
}

inline void claim_chains(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  // The chains that may go on, by the name of their result.
  std::map<std::string, std::vector<const OrtNode*>> open;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    if (step_for(node) == nullptr) continue;
    std::vector<const OrtNode*> chain = std::move(open[node.GetInputs()[0].GetName()]);
    chain.push_back(node);
    const Ort::ConstValueInfo result = node.GetOutputs()[0];
    const auto readers = result.GetConsumers();
    if (!result.IsGraphOutput() && readers.size() == 1 && step_for(readers[0].node) != nullptr) {
      open[result.GetName()] = std::move(chain);
    } else {
      Ort::ThrowOnError(
          Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, chain.data(), chain.size(), nullptr));
    }
  }
}

/// One compiled chain, whose `Derived::run` reads input 0 and writes output 0.
template <class Derived>
struct CompiledChain : OrtNodeComputeInfo {
  void apply(const float* x, float* y, size_t count) const {
    for (size_t i = 0; i < count; ++i) {
      y[i] = x[i];
      for (const Step step : steps) y[i] = step(y[i]);
    }
  }

  std::vector<Step> steps;

 private:
  friend Derived;

  explicit CompiledChain(Ort::ConstGraph graph) : OrtNodeComputeInfo{} {
    for (const Ort::ConstNode& node : graph.GetNodes()) steps.push_back(step_for(node));
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* { return nullptr; };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return guarded([&] { static_cast<const Derived*>(self)->run(Ort::KernelContext(context)); });
    };
  }
};

/// The provider of one session, which compiles each chain into a `Chain`.
template <class Chain>
struct ChainProvider : OrtEp {
  static constexpr const char* kName = Chain::kProviderName;

  ChainProvider() : OrtEp{} {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp*, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return guarded([&] { claim_chains(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp*, const OrtGraph** graphs, const OrtNode**, size_t count, OrtNodeComputeInfo** chains,
                 OrtNode**) noexcept {
      return guarded([&] {
        for (size_t i = 0; i < count; ++i)
          chains[i] = std::make_unique<Chain>(Ort::ConstGraph(graphs[i])).release();
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** chains, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<Chain*>(chains[i]);
    };
  }
};

/// Says which devices the provider serves, and makes one for each session.
template <class Provider>
struct CpuFactory : OrtEpFactory {
  CpuFactory() : OrtEpFactory{} {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return Provider::kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Sardonyx"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
    GetSupportedDevices = serve_the_cpu;
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions*, const OrtLogger*, OrtEp** provider) noexcept {
      return guarded([&] { *provider = std::make_unique<Provider>().release(); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    // Tensors stay in host memory, so there is nothing to transfer or to wait for.
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

  static OrtStatus* serve_the_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                  size_t hardware_count, OrtEpDevice** devices, size_t room,
                                  size_t* count) noexcept {
    *count = 0;
    return guarded([&] {
      for (size_t i = 0; i < hardware_count && *count < room; ++i) {
        Ort::ConstHardwareDevice candidate(hardware[i]);
        if (candidate.Type() == OrtHardwareDeviceType_CPU)
          devices[(*count)++] = Ort::EpDevice(*self, candidate).release();
      }
    });
  }
};

/// The body of `CreateEpFactories`.
template <class Factory>
OrtStatus* create_factory(const OrtApiBase* base, OrtEpFactory** factories, size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "This runtime is older than the plugin.");
  Ort::InitApi(api);
  return guarded([&] {
    factories[0] = new Factory;
    *count = 1;
  });
}

}  // namespace example
