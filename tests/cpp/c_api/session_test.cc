// Environments, sessions and the ways to run them.

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <span>
#include <thread>

#include "../host_system.h"
#include "support.h"

extern "C" OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                   int uses_arena);

namespace support {
namespace {

class Sessions : public ::testing::Test {
 protected:
  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::SessionOptions options;
  Floats numbers{1, 2, 3};
  const char* x = "x";
  const char* y = "y";
};
using SardonyxSessions = Sessions;

constexpr const char* kCpu = "CPUExecutionProvider";
const Floats kNegated{-1, -2, -3};

std::string negation(const std::string& more_fields = "") {
  return model(input("x") + node("Neg", {"x"}, "y") + output("y"), more_fields);
}

/// `y = x * w`, where `w` is one float: 2, unless `storage` says otherwise.
std::string scaling(const std::string& storage = field(9, std::string("\0\0\0\x40", 4)),
                    const std::string& more_inputs = "") {
  return model(input("x") + more_inputs + field(5, field(1, 1) + field(2, kFloat) + field(8, "w") + storage) +
               node("Mul", {"x", "w"}, "y") + output("y"));
}

using host_system::thread_count;

/// A thread's entry may outlast its join by a moment.
bool threads_settle_at(ptrdiff_t count) {
  for (int tries = 0; tries < 5000 && thread_count() != count; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return thread_count() == count;
}

void keep_message(void* messages, OrtLoggingLevel /*level*/, const char* /*category*/, const char* id,
                  const char* /*location*/, const char* text) {
  *static_cast<std::string*>(messages) += std::string(id) + ": " + text + "\n";
}

// Comes first, before a driver or a background run has left threads to count.
TEST(SardonyxThreads, OfTheGlobalPoolEndWithItsSessions) {
  // Counted from a thread, since TSan starts one of its own along with a process's first.
  ptrdiff_t before = 0;
  std::thread([&] { before = thread_count() - 1; }).join();
  ASSERT_TRUE(threads_settle_at(before));
  const Ort::Env env(Ort::ThreadingOptions().SetGlobalIntraOpNumThreads(3));
  {
    Ort::SessionOptions options;
    options.DisablePerSessionThreads();
    Ort::Session first = open(env, negation(), options);
    Ort::Session second = open(env, scaling(), options);
    Floats many(1 << 20, 1);
    run(first, lend(many));
    run(second, lend(many));
    EXPECT_EQ(thread_count(), before + 2);
  }
  EXPECT_TRUE(threads_settle_at(before));
}

TEST_F(Sessions, DescribeTheirInputsAndOutputs) {
  const Ort::Session session = open(env, negation());
  EXPECT_EQ(session.GetInputNames(), Strings{"x"});
  EXPECT_EQ(session.GetOutputNames(), Strings{"y"});
  const Ort::TypeInfo type = session.GetOutputTypeInfo(0);
  EXPECT_EQ(type.GetTensorTypeAndShapeInfo().GetShape(), Shape{-1});
  EXPECT_STREQ(type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions().at(0), "n");
  EXPECT_EQ(session.GetMemoryInfoForInputs().at(0).GetAllocatorName(), "Cpu");
  EXPECT_NE(error_of([&] { session.GetInputTypeInfo(1); }), "no error");
}

TEST_F(Sessions, GiveTheModelsMetadata) {
  const Ort::Session session =
      open(env, negation(field(2, "maker") + field(4, "org.example") + field(5, 7) + field(6, "words") +
                         field(14, field(1, "key") + field(2, "value"))));
  const Ort::ModelMetadata metadata = session.GetModelMetadata();
  EXPECT_STREQ(metadata.GetProducerNameAllocated(allocator).get(), "maker");
  EXPECT_STREQ(metadata.GetDomainAllocated(allocator).get(), "org.example");
  EXPECT_STREQ(metadata.GetDescriptionAllocated(allocator).get(), "words");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(allocator).get(), "the graph");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_STREQ(metadata.GetCustomMetadataMapKeysAllocated(allocator).at(0).get(), "key");
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("key", allocator).get(), "value");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("other", allocator), nullptr);
}

TEST_F(Sessions, FailWithOnnxRuntimesCodes) {
  EXPECT_HAS(error_of([&] { Ort::Session(env, ORT_TSTR("/no/such/model.onnx"), options); }), "3: ");
  EXPECT_HAS(error_of([&] { open(env, "this is no model"); }), "7: ");
  Ort::Session session = open(env, negation());
  Shape integers{1};
  EXPECT_HAS(error_of([&] { run(session, lend(integers)); }), "2: ");
  const Ort::Value value = lend(numbers);
  EXPECT_HAS(error_of([&] { session.Run({}, &y, &value, 1, &y, 1); }), "2: ");
  EXPECT_HAS(error_of([&] { session.Run({}, &x, &value, 1, &y, 0); }), "2: ");
  EXPECT_EQ(read(run(session, value)), kNegated);
}

TEST_F(Sessions, WriteToTheCallersOutputs) {
  Ort::Session session = open(env, negation());
  const Ort::Value value = lend(numbers);
  Floats room(3);
  Ort::Value result = lend(room);
  session.Run({}, &x, &value, 1, &y, &result, 1);
  EXPECT_EQ(room, kNegated);
  room.resize(2);
  result = lend(room);
  EXPECT_NE(error_of([&] { session.Run({}, &x, &value, 1, &y, &result, 1); }), "no error");
}

TEST_F(Sessions, ResultsOutliveThem) {
  Ort::Value result{nullptr};
  {
    Ort::Session session = open(env, negation());
    result = run(session, lend(numbers));
  }
  EXPECT_EQ(read(result), kNegated);
}

TEST_F(Sessions, RunWithABinding) {
  Ort::Session session = open(env, negation());
  Ort::IoBinding binding(session);
  binding.BindInput("x", lend(numbers));
  binding.BindOutput("y", cpu());
  session.Run({}, binding);
  EXPECT_EQ(binding.GetOutputNames(), Strings{"y"});
  EXPECT_EQ(read(binding.GetOutputValues().at(0)), kNegated);

  Floats room(3);
  binding.BindOutput("y", lend(room));
  numbers[0] = 5;
  session.Run({}, binding);
  EXPECT_EQ(room, (Floats{-5, -2, -3}));
  EXPECT_EQ(binding.GetOutputValues().at(0).GetTensorData<float>(), room.data());
  binding.ClearBoundInputs();
  EXPECT_NE(error_of([&] { session.Run({}, binding); }), "no error");
  binding.ClearBoundOutputs();
  EXPECT_TRUE(binding.GetOutputNames().empty());
}

TEST_F(Sessions, RunInTheBackground) {
  Ort::Session session = open(env, negation(), options.SetIntraOpNumThreads(2));
  const auto status_of_run = [&](const Ort::Value& value, Ort::Value& result) {
    std::promise<OrtErrorCode> done;
    const Ort::RunOptions settings;
    const auto callback = [](void* promise, OrtValue** /*outputs*/, size_t /*count*/, OrtStatus* given) {
      const Ort::Status status(given);
      // Moved out, since the waiter may destroy it before `set_value` has returned.
      auto own = std::move(*static_cast<std::promise<OrtErrorCode>*>(promise));
      own.set_value(status.IsOK() ? ORT_OK : status.GetErrorCode());
    };
    std::future<OrtErrorCode> code = done.get_future();
    session.RunAsync(settings, &x, &value, 1, &y, &result, 1, callback, &done);
    return code.get();
  };
  Ort::Value result{nullptr};
  Shape integers{1};
  EXPECT_EQ(status_of_run(lend(integers), result), ORT_INVALID_ARGUMENT);
  ASSERT_EQ(status_of_run(lend(numbers), result), ORT_OK);
  EXPECT_EQ(read(result), kNegated);
}

TEST_F(Sessions, RunOnManyThreadsAtOnce) {
  Ort::Session session = open(env, negation());
  std::vector<std::jthread> threads;
  for (int size = 1; size <= 4; ++size) {
    threads.emplace_back([&, size] {
      Floats own(size * 100, size);
      for (int i = 0; i < 50; ++i) EXPECT_EQ(read(run(session, lend(own))), Floats(own.size(), -size));
    });
  }
}

TEST_F(Sessions, StopWhenToldTo) {
  Ort::Session session = open(env, negation());
  Ort::RunOptions settings;
  EXPECT_STREQ(settings.SetRunTag("tag").GetRunTag(), "tag");
  EXPECT_STREQ(settings.AddConfigEntry("key", "value").GetConfigEntry("key"), "value");
  EXPECT_NE(error_of([&] { run(session, lend(numbers), settings.SetTerminate()); }), "no error");
  EXPECT_EQ(read(run(session, lend(numbers), settings.UnsetTerminate())), kNegated);
}

TEST_F(Sessions, FixDimensionsByNameOrDenotation) {
  const auto shape_under = [&](const Ort::SessionOptions& given) {
    return open(env, negation(), given).GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  };
  const Ort::SessionOptions denoted = options.Clone();
  Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, "n", 3));
  Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverride(denoted, "DATA_BATCH", 4));
  EXPECT_EQ(shape_under(options), Shape{3});
  EXPECT_EQ(shape_under(denoted), Shape{4});
}

TEST_F(Sessions, TakeWeightsFromMemory) {
  Floats ten{10};
  const Ort::Value weight = lend(ten);
  Ort::Session replaced = open(env, scaling(), options.Clone().AddInitializer("w", weight));
  EXPECT_EQ(read(run(replaced, lend(numbers))), (Floats{10, 20, 30}));

  const std::string external = field(13, field(1, "location") + field(2, "weights.bin")) + field(14, 1);
  options.AddExternalInitializersFromFilesInMemory({ORT_TSTR("weights.bin")},
                                                   {reinterpret_cast<char*>(ten.data())}, {4});
  Ort::Session from_memory = open(env, scaling(external), options);
  EXPECT_EQ(read(run(from_memory, lend(numbers))), (Floats{10, 20, 30}));
}

TEST_F(Sessions, ListOverridableInitializers) {
  Ort::Session session =
      open(env, scaling(field(9, std::string("\0\0\0\x40", 4)),
                        input("w", field(1, field(1, kFloat) + field(2, field(1, field(1, 1)))))));
  EXPECT_EQ(session.GetInputNames(), Strings{"x"});
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, allocator).get(), "w");
  EXPECT_EQ(read(run(session, lend(numbers))), (Floats{2, 4, 6}));
}

TEST_F(Sessions, KeepConfigEntries) {
  options.AddConfigEntry("key", "value");
  EXPECT_EQ(options.Clone().GetConfigEntry("key"), "value");
  EXPECT_FALSE(options.HasConfigEntry("other"));
  char room[2];
  size_t size = sizeof room;
  EXPECT_FALSE(Ort::Status(Ort::GetApi().GetSessionConfigEntry(options, "key", room, &size)).IsOK());
  EXPECT_EQ(size, 6U);
}

TEST_F(Sessions, WriteAProfile) {
  Ort::Session session = open(
      env, negation(), options.EnableProfiling((std::filesystem::temp_directory_path() / "c_api").c_str()));
  run(session, lend(numbers));
  const std::chrono::nanoseconds start(session.GetProfilingStartTimeNs());
  EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - start),
            std::chrono::hours(1));
  const std::string path = session.EndProfilingAllocated(allocator).get();
  std::ostringstream trace;
  trace << std::ifstream(path).rdbuf();
  EXPECT_HAS(trace.str(), "y_node_kernel_time");
  std::filesystem::remove(path);
}

TEST_F(Sessions, WriteTheirProfileWhenReleased) {
  const auto folder = std::filesystem::temp_directory_path() / ("c_api_" + std::to_string(getpid()));
  ASSERT_TRUE(std::filesystem::create_directory(folder));
  open(env, negation(), options.EnableProfiling((folder / "profile").c_str()));
  EXPECT_EQ(std::filesystem::remove_all(folder), 2U);
}

TEST_F(Sessions, RunOnAListedDevice) {
  EXPECT_EQ(std::ranges::count(Ort::GetAvailableProviders(), kCpu), 1);
  const Ort::ConstEpDevice device = env.GetEpDevices().at(0);
  EXPECT_STREQ(device.EpName(), kCpu);
  EXPECT_EQ(device.Device().Type(), OrtHardwareDeviceType_CPU);
  EXPECT_EQ(static_cast<const OrtEpDevice*>(device),
            static_cast<const OrtEpDevice*>(env.GetEpDevices().at(0)));

  options.AppendExecutionProvider_V2(env, {device}, Ort::KeyValuePairs());
  Ort::Session session =
      open(env, negation(), options.AddConfigEntry("session.record_ep_graph_assignment_info", "1"));
  EXPECT_EQ(read(run(session, lend(numbers))), kNegated);
  const Ort::ConstEpAssignedSubgraph subgraph = session.GetEpGraphAssignmentInfo().at(0);
  EXPECT_EQ(subgraph.GetEpName(), kCpu);
  EXPECT_EQ(subgraph.GetNodes().at(0).GetName(), "y_node");
  EXPECT_EQ(subgraph.GetNodes().at(0).GetOperatorType(), "Neg");
}

TEST_F(Sessions, GoOnWithoutAProviderThatIsMissing) {
  EXPECT_HAS(error_of([&] { options.AppendExecutionProvider("QNN"); }), "2: ");
  options.SetEpSelectionPolicy(OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY);
  Ort::Session session = open(env, negation(), options);
  EXPECT_EQ(read(run(session, lend(numbers))), kNegated);
}

TEST_F(Sessions, AskTheDelegateForDevices) {
  const auto delegate = [](const OrtEpDevice** devices, size_t count, const OrtKeyValuePairs* metadata,
                           const OrtKeyValuePairs* /*runtime*/, const OrtEpDevice** selected, size_t /*room*/,
                           size_t* selected_count, void* calls) -> OrtStatus* {
    ++*static_cast<int*>(calls);
    if (const char* veto = Ort::GetApi().GetKeyValue(metadata, "veto")) {
      return Ort::GetApi().CreateStatus(ORT_FAIL, veto);
    }
    for (const OrtEpDevice* device : std::span(devices, count)) {
      if (Ort::ConstEpDevice(device).EpName() == std::string(kCpu)) selected[0] = device;
    }
    *selected_count = 1;
    return nullptr;
  };
  int calls = 0;
  Ort::Session session = open(env, negation(), options.SetEpSelectionPolicy(delegate, &calls));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(read(run(session, lend(numbers))), kNegated);
  const std::string vetoed = negation(field(14, field(1, "veto") + field(2, "not this one")));
  EXPECT_HAS(error_of([&] { open(env, vetoed, options); }), "not this one");
}

TEST_F(Sessions, TakeTheCpuThroughItsOwnExport) {
  Ort::ThrowOnError(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
  Ort::Session session = open(env, negation(), options);
  EXPECT_EQ(read(run(session, lend(numbers))), kNegated);
}

TEST(Environments, AreOneForTheProcess) {
  const Ort::Env first;
  const Ort::Env second;
  EXPECT_EQ(static_cast<OrtEnv*>(first), static_cast<OrtEnv*>(second));
}

TEST(Environments, ServeEveryVersionUpToTheirOwn) {
  const int newest = std::stoi(Ort::GetVersionString().substr(2));
  for (int version = 1; version <= newest; ++version)
    EXPECT_EQ(OrtGetApiBase()->GetApi(version), &Ort::GetApi());
  EXPECT_EQ(OrtGetApiBase()->GetApi(newest + 1), nullptr);
}

TEST(SardonyxEnvironments, PassMessagesToTheProgramsLogger) {
  std::string of_environment;
  std::string of_session;
  const Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "program", keep_message, &of_environment);
  Ort::SessionOptions options;
  open(env, negation(), options.AddConfigEntry("session.intra_op_num_thread", "1"));
  EXPECT_HAS(of_environment, "program: The config entry");
  Ort::ThrowOnError(
      Ort::GetApi().SetUserLoggingFunction(options.SetLogId("mine"), keep_message, &of_session));
  open(env, scaling(), options);
  EXPECT_HAS(of_session, "mine: The config entry");
}

TEST_F(SardonyxSessions, KeepToTheSharedArenasLimit) {
  env.CreateAndRegisterAllocator(cpu(), Ort::ArenaCfg(1 << 20, -1, -1, -1));
  Ort::Session session = open(env, negation(), options.AddConfigEntry("session.use_env_allocators", "1"));
  Floats many(1 << 20);
  EXPECT_HAS(error_of([&] { run(session, lend(many)); }), "Failed to allocate memory");
  EXPECT_EQ(read(run(session, lend(numbers))), kNegated);
}

TEST_F(SardonyxSessions, LetABoundOutputChangeShape) {
  Ort::Session session = open(env, negation());
  Ort::IoBinding binding(session);
  binding.BindOutput("y", cpu());
  for (const size_t size : {3, 5}) {
    Floats ones(size, 1);
    binding.BindInput("x", lend(ones));
    session.Run({}, binding);
    EXPECT_EQ(read(binding.GetOutputValues().at(0)), Floats(size, -1));
  }
}

TEST_F(SardonyxSessions, RefuseWhatIsNotImplementedByName) {
  EXPECT_HAS(error_of([&] { options.SetLoadCancellationFlag(true); }),
             "9: Sardonyx does not implement SessionOptionsSetLoadCancellationFlag");
  EXPECT_HAS(Ort::GetBuildInfoString(), "Sardonyx");
}

}  // namespace
}  // namespace support
