// The example plugin, through the C and the C++ API.

#include <sardonyx/sardonyx.h>

#include "../support.h"

namespace support {
namespace {

constexpr std::string_view kProvider = "ChainExecutionProvider";

std::string negation() { return model(input("x") + node("Neg", {"x"}, "y") + output("y")); }

std::vector<Ort::ConstEpDevice> devices_of(const Ort::Env& env, std::string_view provider = kProvider) {
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [&](const Ort::ConstEpDevice& device) { return device.EpName() != provider; });
  return devices;
}

Ort::SessionOptions on_plugin(Ort::Env& env, std::string_view provider) {
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(env, devices_of(env, provider),
                                     std::unordered_map<std::string, std::string>());
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  return options;
}

Ort::Session open_on_plugin(Ort::Env& env) { return open(env, negation(), on_plugin(env, kProvider)); }

void expect_negation(Ort::Session& session) {
  Floats x{1, -2};
  EXPECT_EQ(read(run(session, lend(x))), (Floats{-1, 2}));
}

TEST(PluginsInC, RegisterAgainAfterUnregistering) {
  Ort::Env env;
  for (int round = 0; round < 2; ++round) {
    env.RegisterExecutionProviderLibrary("example", std::filesystem::path(EXAMPLE_PLUGIN));
    Ort::Session session = open_on_plugin(env);
    env.UnregisterExecutionProviderLibrary("example");
    EXPECT_TRUE(devices_of(env).empty());
    expect_negation(session);
  }
}

TEST(PluginsInC, AnEnvironmentTakesItsLibrariesWithIt) {
  std::vector<Ort::Session> sessions;
  for (int round = 0; round < 2; ++round) {
    Ort::Env env;
    EXPECT_TRUE(devices_of(env).empty());
    env.RegisterExecutionProviderLibrary("example", std::filesystem::path(EXAMPLE_PLUGIN));
    sessions.push_back(open_on_plugin(env));
  }
  for (Ort::Session& session : sessions) expect_negation(session);
}

TEST(PluginsInC, ErrorsAreStatuses) {
  Ort::Env env;
  EXPECT_EQ(error_of([&] {
              env.RegisterExecutionProviderLibrary("example", std::filesystem::path("/no/such.so"));
            }),
            "3: Cannot register '/no/such.so' as 'example': there is no such file.");
  EXPECT_EQ(error_of([&] { env.UnregisterExecutionProviderLibrary("example"); }),
            "2: No library is registered as 'example'.");
}

TEST(PluginsInC, TensorsStayOnTheDeviceBetweenRuns) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("example", std::filesystem::path(DEVICE_PLUGIN));
  const Ort::ConstEpDevice device = devices_of(env, "DeviceExecutionProvider").at(0);
  Ort::Session session = open(env, negation(), on_plugin(env, "DeviceExecutionProvider"));
  const Ort::SyncStream stream = device.CreateSyncStream();
  const Ort::ConstMemoryInfo memory = device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
  Ort::UnownedAllocator allocator = env.GetSharedAllocator(memory);

  Floats x{1, -2};
  std::vector<Ort::Value> on_host, on_device;
  on_host.push_back(lend(x));
  const int64_t size = 2;
  on_device.push_back(Ort::Value::CreateTensor<float>(allocator, &size, 1));
  Ort::ThrowOnError(env.CopyTensors(on_host, on_device, stream));
  Ort::RunOptions options;
  options.SetSyncStream(stream);
  for (int round = 0; round < 3; ++round) {
    Ort::IoBinding binding(session);
    binding.BindInput("x", on_device[0]);
    binding.BindOutput("y", memory);
    session.Run(options, binding);
    on_device = binding.GetOutputValues();
    EXPECT_EQ(on_device[0].GetTensorMemoryInfo().GetAllocatorName(), "Pretend");
  }
  Ort::ThrowOnError(env.CopyTensors(on_device, on_host, nullptr));
  EXPECT_EQ(x, (Floats{-1, 2}));
}

TEST(PluginsInC, CompileAModelAheadOfTime) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("probe", std::filesystem::path(PROBE_PLUGIN));
  const std::string source = model(input("x") + node("Add", {"x", "x"}, "y") + output("y"));
  Ort::ModelCompilationOptions compilation(env, on_plugin(env, "probe"));
  EXPECT_HAS(error_of([&] { Ort::ThrowOnError(Ort::CompileModel(env, compilation)); }), "No model was given");

  Ort::AllocatorWithDefaultOptions allocator;
  void* data = nullptr;
  size_t size = 0;
  compilation.SetInputModelFromBuffer(source.data(), source.size())
      .SetOutputModelBuffer(allocator, &data, &size);
  Ort::ThrowOnError(Ort::CompileModel(env, compilation));
  const std::string compiled(static_cast<const char*>(data), size);
  allocator.Free(data);
  EXPECT_HAS(compiled, "EPContext");

  const auto note =
      Ort::GetCompatibilityInfoFromModelBytesAllocated(compiled.data(), size, "probe", allocator);
  EXPECT_EQ(Ort::GetModelCompatibilityForEpDevices(devices_of(env, "probe"), note.get()),
            OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL);
  Ort::Session session = open(env, compiled, on_plugin(env, "probe"));
  Floats x{1, -2};
  EXPECT_EQ(read(run(session, lend(x))), (Floats{2, -4}));
}

TEST(PluginsInCpp, OutliveAnEnvironmentThatOnceHadTheirName) {
  {
    Ort::Env env;
    env.RegisterExecutionProviderLibrary("example", std::filesystem::path(EXAMPLE_PLUGIN));
    sardonyx::unregister_execution_provider_library("example");
    sardonyx::register_execution_provider_library("example", EXAMPLE_PLUGIN);
  }
  const std::string bytes = negation();
  const auto session = sardonyx::Session::from_bytes(std::as_bytes(std::span(bytes)),
                                                     {.providers = {{std::string(kProvider)}}});
  sardonyx::unregister_execution_provider_library("example");
  EXPECT_EQ(session.placement().at(0).provider, kProvider);
  const auto results = session.run({{"x", sardonyx::Tensor::of<float>({1}, {3})}});
  EXPECT_EQ(results.at(0).tensor().values<float>()[0], -3);
}

}  // namespace
}  // namespace support
