// A plugin for the tests. It prints what it is shown and asked, a line each, and misbehaves on request.
//
// Its provider has the name that the library is registered under, and words in that name change the factory.
// The provider's options are:
//   claim       the operators to claim, as one group; it can run Add and Mul, on floats of one shape
//   quirks      any of the words that `has` is asked for below
//   fail        the function that is to fail
// With the config entry ep.context_enable, it saves what it compiles in EPContext nodes, which it always
// claims.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>
#include <thread>

#include "graph_json.h"

namespace probe {
namespace {

void say(const std::string& event, const std::string& detail = "null") {
  std::printf("%s %s\n", event.c_str(), detail.c_str());
  std::fflush(stdout);
}

bool has(const std::string& words, const std::string& word) { return words.find(word) != std::string::npos; }

template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::Status(error).release();
  }
}

/// Makes each function pointer from `offset` on a trap, as stands in for whatever follows an older structure.
template <class T>
void poison(T* structure, size_t offset) {
  const auto trap = &std::abort;
  for (; offset < sizeof(T); offset += sizeof trap)
    std::memcpy(reinterpret_cast<char*>(structure) + offset, static_cast<const void*>(&trap), sizeof trap);
}

/// The header may be older than the members that Sardonyx calls.
struct NewerEp : OrtEp {
  void* more[32];
};
constexpr size_t kAfterConcurrency = offsetof(OrtEp, IsConcurrentRunSupported) + sizeof(void*);
constexpr size_t kIsGraphCaptureEnabled = kAfterConcurrency + 2 * sizeof(void*);
constexpr size_t kOnSessionInitializationEnd = kAfterConcurrency + 7 * sizeof(void*);
constexpr size_t kGetDefaultMemoryDevice = kOnSessionInitializationEnd + sizeof(void*);

Ort::MemoryInfo gpu_memory(OrtDeviceMemoryType type) {
  return {"probe", OrtMemoryInfoDeviceType_GPU, 0x1002, 0, type, 0, OrtDeviceAllocator};
}

std::string text_of(Ort::ConstNode node, const std::string& attribute_name) {
  Ort::ConstOpAttr attribute;
  std::string text;
  Ort::ThrowOnError(node.GetAttributeByName(attribute_name, attribute));
  if (attribute) Ort::ThrowOnError(attribute.GetValue(text));
  return text;
}

struct Provider : NewerEp {
  Provider(std::string provider_name, Ort::ConstSessionOptions options, const OrtLogger* logger);
  static Provider& of(const OrtEp* self) { return *static_cast<Provider*>(const_cast<OrtEp*>(self)); }

  void enter(const std::string& function) const {
    if (failing == function) throw Ort::Exception("told to fail in " + function, ORT_FAIL);
  }

  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) const {
    if (!has(quirks, "quiet")) say("GetCapability", json(graph));
    enter("GetCapability");
    std::vector<Ort::ConstNode> nodes;
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      if (has("," + claimed + ",", "," + node.GetOperatorType() + ",")) nodes.push_back(node);
      if (node.GetOperatorType() != "EPContext" || text_of(node, "source") != name) continue;
      const OrtNode* context = node;
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, &context, 1, nullptr));
    }
    if (nodes.empty()) return;
    if (has(quirks, "view")) {
      const Ort::Graph view = graph.GetGraphView(nodes);
      say("GetGraphView", json(Ort::ConstGraph(view)));
    }
    const std::vector<const OrtNode*> group(nodes.begin(), nodes.end());
    const OrtNodeFusionOptions options{ORT_API_VERSION, has(quirks, "drop")};
    const OrtEpApi& api = Ort::GetEpApi();
    Ort::ThrowOnError(has(quirks, "single") ? api.EpGraphSupportInfo_AddSingleNode(claims, group[0])
                                            : api.EpGraphSupportInfo_AddNodesToFuse(claims, group.data(),
                                                                                    group.size(), &options));
  }

  template <class Function>
  void set_member(size_t offset, Function* function) {
    std::memcpy(reinterpret_cast<char*>(static_cast<OrtEp*>(this)) + offset,
                static_cast<const void*>(&function), sizeof function);
  }

  std::string name;
  std::string claimed;
  std::string quirks;
  std::string failing;
  bool saves = false;
  Ort::MemoryInfo memory = gpu_memory(OrtDeviceMemoryType_DEFAULT);
  std::atomic<int> running = 0;
};

struct Program : OrtNodeComputeInfo {
  struct Step {
    bool adds;
    std::string left, right, result;
  };
  struct Array {
    std::vector<int64_t> shape;
    std::vector<float> values;
  };

  Program(Provider& owner, Ort::ConstGraph graph, Ort::ConstNode fused)
      : OrtNodeComputeInfo{}, provider(owner) {
    if (!has(provider.quirks, "quiet")) say("Compile", json(graph));
    provider.enter("Compile");
    for (const Ort::ConstValueInfo& input : fused.GetInputs()) inputs.push_back(input.GetName());
    for (const Ort::ConstValueInfo& output : fused.GetOutputs()) outputs.push_back(output.GetName());
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      const std::string op = node.GetOperatorType();
      if (op == "EPContext") load(text_of(node, "ep_cache_context"));
      if (op != "Add" && op != "Mul") continue;
      const auto in = node.GetInputs();
      steps.push_back({op == "Add", in[0].GetName(), in[1].GetName(), node.GetOutputs()[0].GetName()});
    }
    for (const Ort::ConstValueInfo& initializer : graph.GetInitializers()) {
      Ort::ConstValue value;
      Ort::ThrowOnError(initializer.GetInitializer(value));
      if (has(provider.quirks, "drop")) constants[initializer.GetName()] = array_of(value);
    }
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* context, void** state) {
      say("CreateState", json(Ort::GetEpApi().NodeComputeContext_NodeName(context)));
      *state = self;
      return guarded([&] { static_cast<Program*>(self)->provider.enter("CreateState"); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) { say("ReleaseState"); };
    Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* context) {
      if (has(static_cast<Program*>(state)->provider.quirks, "throw"))
        throw std::runtime_error("an exception slipped out");
      return guarded([&] { static_cast<Program*>(state)->run(Ort::KernelContext(context)); });
    };
  }

  /// Words for each step, and for each constant, which must be a list.
  Ort::Node context_node(const std::string& name) const {
    std::ostringstream text;
    text.precision(9);
    for (const Step& step : steps)
      text << (step.adds ? "Add " : "Mul ") << step.left << ' ' << step.right << ' ' << step.result << ' ';
    for (const auto& [constant, array] : constants) {
      text << "List " << constant << ' ' << array.values.size();
      for (const float value : array.values) text << ' ' << value;
      text << ' ';
    }
    std::vector<Ort::OpAttr> attributes;
    for (const auto& [key, value] :
         Fields{{"ep_cache_context", text.str()}, {"source", provider.name}, {"colour", "red"}})
      attributes.emplace_back(key.c_str(), value.data(), static_cast<int>(value.size()), ORT_OP_ATTR_STRING);
    return {"EPContext", "com.microsoft", name, inputs, outputs, attributes};
  }

  void load(const std::string& saved) {
    std::istringstream text(saved);
    for (std::string kind, name; text >> kind >> name;) {
      if (kind != "List") {
        Step& step = steps.emplace_back(Step{kind == "Add", name, {}, {}});
        text >> step.right >> step.result;
        continue;
      }
      size_t size = 0;
      text >> size;
      Array& array = constants[name] = {{static_cast<int64_t>(size)}, std::vector<float>(size)};
      for (float& value : array.values) text >> value;
    }
  }

  static Array array_of(Ort::ConstValue tensor) {
    const auto layout = tensor.GetTensorTypeAndShapeInfo();
    const auto* first = tensor.GetTensorData<float>();
    return {layout.GetShape(), {first, first + layout.GetElementCount()}};
  }

  void run(Ort::KernelContext context) const {
    say("Compute", json(static_cast<int64_t>(context.GetInputCount())));
    provider.enter("Compute");
    if (has(provider.quirks, "linger")) {
      say("Running", json(int64_t{++provider.running}));
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      --provider.running;
    }
    std::map<std::string, Array> arrays = constants;
    for (size_t i = 0; i < inputs.size(); ++i) arrays[inputs[i]] = array_of(context.GetInput(i));
    for (const Step& step : steps) {
      struct Job {
        bool adds;
        const Array& right;
        Array& result;
      } job{step.adds, arrays.at(step.right), arrays[step.result] = arrays.at(step.left)};
      const auto element = [](void* state, size_t i) {
        const auto& [adds, right, result] = *static_cast<Job*>(state);
        result.values[i] = adds ? result.values[i] + right.values[i] : result.values[i] * right.values[i];
      };
      context.ParallelFor(element, job.result.values.size(), step.adds ? 0 : 3, &job);
    }
    for (size_t i = 0; i < outputs.size() && !has(provider.quirks, "no_output"); ++i) {
      auto [shape, values] = arrays.at(outputs[i]);
      if (has(provider.quirks, "wrong_shape")) shape.push_back(1);
      std::copy(values.begin(), values.end(), context.GetOutput(i, shape).GetTensorMutableData<float>());
    }
  }

  Provider& provider;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Step> steps;
  std::map<std::string, Array> constants;
};

Provider::Provider(std::string provider_name, Ort::ConstSessionOptions options, const OrtLogger* logger)
    : NewerEp{}, name(std::move(provider_name)) {
  std::string prefix = "ep." + name + ".";
  for (char& letter : prefix) letter = static_cast<char>(std::tolower(letter));
  claimed = options.GetConfigEntryOrDefault((prefix + "claim").c_str(), "Add,Mul");
  quirks = options.GetConfigEntryOrDefault((prefix + "quirks").c_str(), "");
  failing = options.GetConfigEntryOrDefault((prefix + "fail").c_str(), "");
  saves = options.GetConfigEntryOrDefault("ep.context_enable", "0") == "1";
  say("CreateEp", object({{"colour", json(options.GetConfigEntryOrDefault((prefix + "colour").c_str(), ""))},
                          {"entry", json(options.GetConfigEntryOrDefault("probe.entry", ""))}}));
  enter("CreateEp");
  if (has(quirks, "bad_option")) throw Ort::Exception("that option is unknown", ORT_INVALID_ARGUMENT);
  if (has(quirks, "log"))
    ORT_CXX_LOG(Ort::Logger(logger), ORT_LOGGING_LEVEL_WARNING, "the probe has started");
  if (has(quirks, "editor")) Ort::ThrowOnError(Ort::GetModelEditorApi().CreateGraph(nullptr));

  ort_version_supported = 24;
  GetName = [](const OrtEp* self) noexcept { return of(self).name.c_str(); };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { of(self).claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** programs, OrtNode** contexts) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        const Ort::ConstNode node(fused[i]);
        auto program = std::make_unique<Program>(of(self), Ort::ConstGraph(graphs[i]), node);
        if (of(self).saves && !has(of(self).quirks, "unsaved"))
          contexts[i] = program->context_node(node.GetName()).release();
        programs[i] = program.release();
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** programs, size_t count) noexcept {
    say("ReleaseNodeComputeInfos");
    for (size_t i = 0; i < count; ++i) delete static_cast<Program*>(programs[i]);
  };
  GetPreferredDataLayout = [](OrtEp* self, OrtEpDataLayout* layout) noexcept {
    return guarded(
        [&] { *layout = has(of(self).quirks, "nhwc") ? OrtEpDataLayout_NHWC : OrtEpDataLayout_NCHW; });
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp*, const OrtGraph*) noexcept { return "current"; };
  OnRunStart = [](OrtEp*, const OrtRunOptions*) noexcept { return guarded([] { say("OnRunStart"); }); };
  OnRunEnd = [](OrtEp*, const OrtRunOptions*, bool) noexcept { return guarded([] { say("OnRunEnd"); }); };
  IsConcurrentRunSupported = [](OrtEp* self, bool* answer) noexcept {
    return guarded([&] { *answer = !has(of(self).quirks, "exclusive"); });
  };
  if (has(quirks, "no_compile")) Compile = nullptr;
  poison<NewerEp>(this, kAfterConcurrency);
  if (has(quirks, "v22")) ort_version_supported = 22, poison<NewerEp>(this, offsetof(OrtEp, GetCapability));
  if (has(quirks, "v23"))
    ort_version_supported = 23, poison<NewerEp>(this, offsetof(OrtEp, GetKernelRegistry));
  if (!has(quirks, "v27")) return;
  ort_version_supported = 27;
  set_member(kIsGraphCaptureEnabled, +[](const OrtEp* self) { return has(of(self).quirks, "capture"); });
  set_member(
      kOnSessionInitializationEnd,
      +[](OrtEp*) { return guarded([] { say("OnSessionInitializationEnd"); }); });
  set_member(
      kGetDefaultMemoryDevice, +[](const OrtEp* self, const OrtMemoryDevice** device) {
        const bool has_own = has(of(self).quirks, "device_memory");
        return guarded([&] {
          *device = has_own ? Ort::GetEpApi().MemoryInfo_GetMemoryDevice(of(self).memory) : nullptr;
        });
      });
}

struct Factory : OrtEpFactory {
  explicit Factory(std::string registered) : OrtEpFactory{}, name(std::move(registered)) {
    ort_version_supported = 24;
    GetName = [](const OrtEpFactory* self) noexcept {
      return static_cast<const Factory*>(self)->name.c_str();
    };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Tests"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.2.3"; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                             size_t hardware_count, OrtEpDevice** devices, size_t, size_t* count) noexcept {
      return guarded([&] {
        devices[0] = static_cast<Factory*>(self)->make_device(hardware, hardware_count);
        *count = 1;
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                  const OrtKeyValuePairs* const*, size_t count, const OrtSessionOptions* options,
                  const OrtLogger* logger, OrtEp** provider) noexcept {
      return guarded([&] {
        const auto& factory = *static_cast<Factory*>(self);
        if (count != 1 || hardware[0] != factory.served) throw Ort::Exception("not my device", ORT_FAIL);
        *provider =
            std::make_unique<Provider>(factory.name, Ort::ConstSessionOptions(options), logger).release();
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      say("ReleaseEp");
      delete static_cast<Provider*>(provider);
    };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
      return guarded([&] { *transfer = nullptr; });
    };
    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory*, const OrtHardwareDevice* const*, size_t,
                                                const char* note,
                                                OrtCompiledModelCompatibility* verdict) noexcept {
      return guarded([&] {
        *verdict = has(note, "current") ? OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL
                   : has(note, "older") ? OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION
                                        : OrtCompiledModelCompatibility_EP_UNSUPPORTED;
      });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    if (has(name, "v22"))
      ort_version_supported = 22, poison<OrtEpFactory>(this, offsetof(OrtEpFactory, GetVendorId));
    if (has(name, "v0"))
      ort_version_supported = 0, poison<OrtEpFactory>(this, offsetof(OrtEpFactory, GetName));
  }

  OrtEpDevice* make_device(const OrtHardwareDevice* const* hardware, size_t count) {
    const OrtEpApi& api = Ort::GetEpApi();
    if (has(name, "no_devices")) throw Ort::Exception("the driver is missing", ORT_FAIL);
    for (size_t i = 0; i < count; ++i) {
      if (Ort::ConstHardwareDevice(hardware[i]).Type() == OrtHardwareDeviceType_CPU) served = hardware[i];
    }
    if (has(name, "npu")) {
      Ort::ThrowOnError(
          api.CreateHardwareDevice(OrtHardwareDeviceType_NPU, 0x1234, 7, "Tests", nullptr, &made_up));
      served = made_up;
    }
    const Ort::KeyValuePairs metadata(std::unordered_map<std::string, std::string>{{"kind", "probe"}});
    const Ort::KeyValuePairs options(std::unordered_map<std::string, std::string>{{"colour", "red"}});
    Ort::ConstHardwareDevice view(served);
    Ort::EpDevice device(*this, view, metadata.GetConst(), options.GetConst());
    if (has(name, "device_memory")) memory = gpu_memory(OrtDeviceMemoryType_DEFAULT);
    if (has(name, "pinned_memory")) memory = gpu_memory(OrtDeviceMemoryType_HOST_ACCESSIBLE);
    if (memory) Ort::ThrowOnError(api.EpDevice_AddAllocatorInfo(device, memory));
    return device.release();
  }

  std::string name;
  const OrtHardwareDevice* served = nullptr;
  OrtHardwareDevice* made_up = nullptr;
  Ort::MemoryInfo memory{nullptr};
};

}  // namespace
}  // namespace probe

#pragma GCC visibility push(default)

extern "C" OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* base, const OrtLogger*,
                                        OrtEpFactory** factories, size_t, size_t* count) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  if (probe::has(name, "refuses")) return Ort::Status("no licence was found", ORT_FAIL).release();
  *count = 0;
  if (!probe::has(name, "empty")) factories[(*count)++] = new probe::Factory(name);
  if (probe::has(name, "twins")) factories[(*count)++] = new probe::Factory(std::string(name) + ".second");
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* released) {
  probe::say("ReleaseEpFactory");
  auto* factory = static_cast<probe::Factory*>(released);
  Ort::GetEpApi().ReleaseHardwareDevice(factory->made_up);
  delete factory;
  return nullptr;
}

#pragma GCC visibility pop
