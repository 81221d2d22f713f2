// The example plugin, through the C and the C++ API.

#include <sardonyx/sardonyx.h>

#include "../support.h"

namespace support {
namespace {

constexpr std::string_view kProvider = "ChainExecutionProvider";

std::string negation() { return model(input("x") + node("Neg", {"x"}, "y") + output("y")); }

std::vector<Ort::ConstEpDevice> devices_of(const Ort::Env& env) {
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [](const Ort::ConstEpDevice& device) { return device.EpName() != kProvider; });
  return devices;
}

Ort::Session open_on_plugin(Ort::Env& env) {
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(env, devices_of(env), std::unordered_map<std::string, std::string>());
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  return open(env, negation(), options);
}

void expect_negation(Ort::Session& session) {
  Floats x{1, -2};
  EXPECT_EQ(read(run(session, lend(x))), (Floats{-1, 2}));
}

TEST(PluginsInC, RegisterAgainAfterUnregistering) {
  Ort::Env env;
  for (int round = 0; round < 2; ++round) {
    env.RegisterExecutionProviderLibrary("example", EXAMPLE_PLUGIN);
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
    env.RegisterExecutionProviderLibrary("example", EXAMPLE_PLUGIN);
    sessions.push_back(open_on_plugin(env));
  }
  for (Ort::Session& session : sessions) expect_negation(session);
}

TEST(PluginsInC, ErrorsAreStatuses) {
  Ort::Env env;
  EXPECT_EQ(error_of([&] { env.RegisterExecutionProviderLibrary("example", "/no/such.so"); }),
            "3: Cannot register '/no/such.so' as 'example': there is no such file.");
  EXPECT_EQ(error_of([&] { env.UnregisterExecutionProviderLibrary("example"); }),
            "2: No library is registered as 'example'.");
}

TEST(PluginsInCpp, OutliveAnEnvironmentThatOnceHadTheirName) {
  {
    Ort::Env env;
    env.RegisterExecutionProviderLibrary("example", EXAMPLE_PLUGIN);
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
