// Failures at start-up, at compile time and in a run, with and without leave to fall back.

#include <unistd.h>

#include <fstream>
#include <thread>

#include "fake_provider.h"

namespace sardonyx::testing {
namespace {

constexpr ErrorCode kFailure = ErrorCode::kProviderFailure;
const std::map<std::string, std::string> kStrict{{"session.disable_cpu_ep_fallback", "1"}};

const std::string kModel = model_bytes({{"a", "MatMul", {"x", "x"}},
                                        {"b", "Sin", {"a"}},
                                        {"c", "Sin", {"b"}},
                                        {"d", "Cos", {"c"}},
                                        {"e", "MatMul", {"d", "x"}}});

std::vector<float> expected() {
  return results_of(open(kModel, {.optimization = OptimizationLevel::kBasic}));
}

Options listing(std::vector<ProviderChoice> providers, std::map<std::string, std::string> config = {}) {
  return {.optimization = OptimizationLevel::kBasic,
          .providers = std::move(providers),
          .config = std::move(config)};
}

class Fallback : public WithFakes {
 protected:
  Fake& gpu_ = add("Gpu");
};

class LoadFault : public Fallback, public ::testing::WithParamInterface<Fault> {
 protected:
  LoadFault() { gpu_.fault = GetParam(); }
  const std::string happened_ = GetParam() == Fault::kStart ? "Gpu failed to start" : "Gpu failed to compile";
};

INSTANTIATE_TEST_SUITE_P(, LoadFault,
                         ::testing::Values(Fault::kStart, Fault::kLower, Fault::kCompile, Fault::kPrepare));

TEST_P(LoadFault, IsAnErrorThatSaysHowToOptIn) {
  EXPECT_TRUE(mentions(refusal(kModel, listing({{"Gpu"}}), kFailure),
                       {happened_, "injected fault", "fallback=True"}));
  EXPECT_EQ(gpu_.living_kernels, 0);
}

TEST_P(LoadFault, MovesToTheNextProviderAndIsLogged) {
  add("Spare");
  const Session session = load(kModel, listing({{"Gpu"}, {"Spare"}, {kCpu}}));
  EXPECT_EQ(chain_of(session), "Spare CPU");
  EXPECT_EQ(results_of(session), expected());
  ASSERT_EQ(warnings_.size(), 1U);
  EXPECT_TRUE(mentions(warnings_[0], {happened_, "falls back on Spare"}));
}

TEST_P(LoadFault, MovesToTheCpuWithTheFlag) {
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Gpu"}}, .fallback = true})), "CPU");
}

TEST_P(LoadFault, StaysAnErrorWhenStrict) {
  EXPECT_TRUE(mentions(refusal(kModel, listing({{"Gpu"}, {kCpu}}, kStrict), kFailure),
                       {happened_, "disable_cpu_ep_fallback"}));
}

TEST_F(Fallback, AMissingProviderNeedsOneAfterIt) {
  gpu_.devices.clear();
  add("Spare");
  EXPECT_TRUE(
      mentions(refusal(kModel, listing({{"Gpu"}}), kFailure), {"not available: its driver is missing"}));
  EXPECT_TRUE(mentions(refusal(kModel, listing({{"Spare"}, {"Gpu"}}), kFailure), {"Gpu is not available"}));
  EXPECT_TRUE(
      mentions(refusal(kModel, listing({{"Gpu"}, {"Absent"}}), kFailure), {"Absent is not available"}));
  EXPECT_EQ(chain_of(load(kModel, listing({{"Absent"}, {"Gpu"}, {"Spare"}}))), "Spare");
}

TEST_F(Fallback, ABadOptionIsNeverForgiven) {
  EXPECT_TRUE(mentions(
      refusal(kModel, listing({{"Gpu", {{"bogus", "1"}}}, {kCpu}}), ErrorCode::kInvalidArgument), {"bogus"}));
}

TEST_F(Fallback, AProviderAfterTheCpuIsLeftAlone) {
  EXPECT_EQ(chain_of(load(kModel, listing({{kCpu}, {"Gpu"}}))), "CPU");
  EXPECT_EQ(gpu_.offers + gpu_.starts, 0);
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(Fallback, TheErrorListsEveryNodeThatCannotRun) {
  gpu_.declined = {"Sin", "Cos"};
  const std::vector<std::string> nodes{"Sin node 'b' with inputs (float[rows, 4]). Gpu: it was told not to",
                                       "Sin node 'c'", "Cos node 'd'"};
  const std::string message = refusal(kModel, listing({{"Gpu"}}), ErrorCode::kNotImplemented);
  EXPECT_TRUE(mentions(message, nodes));
  EXPECT_TRUE(mentions(message, {"fallback=True"}));
  EXPECT_TRUE(mentions(refusal(kModel, listing({{"Gpu"}, {kCpu}}, kStrict), ErrorCode::kFail), nodes));
}

TEST_F(Fallback, StrictnessRefusesASessionOfTheCpuAlone) {
  EXPECT_TRUE(mentions(refusal(kModel, listing({}, kStrict), ErrorCode::kFail), {"forbids the CPU"}));
  EXPECT_EQ(chain_of(load(kModel, listing({{"Gpu"}, {kCpu}}, kStrict))), "Gpu");
}

TEST_F(Fallback, NodesAreLoggedByCause) {
  gpu_.declined = {"Sin", "Cos"};
  const Session session = load(kModel, listing({{"Gpu"}, {kCpu}}));
  EXPECT_EQ(places_of(session), "a:Gpu b:CPU c:CPU d:CPU e:Gpu");
  EXPECT_EQ(results_of(session), expected());
  EXPECT_EQ(warnings_, (std::vector<std::string>{
                           "2 Sin nodes (b, c) fall back on CPUExecutionProvider. Gpu: it was told not to.",
                           "1 Cos node (d) falls back on CPUExecutionProvider. Gpu: it was told not to."}));
}

TEST_F(Fallback, AFailedRunIsAnErrorUnlessAllowed) {
  const Session session = load(kModel, listing({{"Gpu"}}));
  gpu_.fault = Fault::kRun;
  EXPECT_TRUE(
      mentions(error_of(kFailure, [&] { results_of(session); }), {"Gpu failed in a run", "fallback=True"}));
  gpu_.fault = Fault::kNone;
  EXPECT_EQ(results_of(session), expected());
  EXPECT_EQ(session.fallback_count(), 0);

  gpu_.fault = Fault::kRun;
  session.set_run_fallback(true);
  EXPECT_EQ(results_of(session), expected());
  EXPECT_EQ(chain_of(session), "CPU");
}

TEST_F(Fallback, FailedRunsMoveDownTheChainAndAreCounted) {
  Fake& spare = add("Spare");
  const Session session = load(std::string(kModel), listing({{"Gpu"}, {"Spare"}, {kCpu}}));
  const std::vector<NodePlacement>& first_rows = session.placement();
  gpu_.fault = Fault::kRun;
  EXPECT_EQ(results_of(session), expected());
  EXPECT_EQ(places_of(session), "a:Spare b:Spare c:Spare d:Spare e:Spare");
  spare.fault = Fault::kRun;
  EXPECT_EQ(results_of(session), expected());
  EXPECT_EQ(results_of(session), expected());
  EXPECT_EQ(chain_of(session), "CPU");
  EXPECT_EQ(session.fallback_count(), 2);
  EXPECT_EQ(first_rows[0].provider, "Gpu");
  ASSERT_EQ(warnings_.size(), 2U);
  EXPECT_TRUE(mentions(warnings_[1],
                       {"Spare failed in a run: injected fault", "falls back on CPUExecutionProvider"}));
}

TEST_F(Fallback, TheSwitchAndStrictnessForbidIt) {
  const Session switched = load(kModel, listing({{"Gpu"}, {kCpu}}));
  const Session strict = load(kModel, listing({{"Gpu"}, {kCpu}}, kStrict));
  switched.set_run_fallback(false);
  strict.set_run_fallback(true);
  gpu_.fault = Fault::kRun;
  EXPECT_TRUE(mentions(error_of(kFailure, [&] { results_of(switched); }), {"enable_fallback()"}));
  EXPECT_TRUE(mentions(error_of(kFailure, [&] { results_of(strict); }), {"disable_cpu_ep_fallback"}));
  switched.set_run_fallback(true);
  EXPECT_EQ(results_of(switched), expected());
}

TEST_F(Fallback, ABadInputIsNoFailureOfTheProvider) {
  const Session session = load(kModel, listing({{"Gpu"}, {kCpu}}));
  const Tensor not_square = Tensor::of({1, kWidth}, std::vector<float>(kWidth));
  EXPECT_TRUE(
      mentions(error_of(ErrorCode::kInvalidArgument, [&] { session.run({{"x", not_square}}); }), {"MatMul"}));
  EXPECT_EQ(chain_of(session), "Gpu CPU");
}

TEST_F(Fallback, ConcurrentFailuresMoveTheSessionOnce) {
  const Session session = load(kModel, listing({{"Gpu"}, {kCpu}}));
  const std::vector<float> wanted = expected();
  gpu_.fault = Fault::kRun;
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { EXPECT_EQ(results_of(session), wanted); });
  }
  EXPECT_EQ(session.fallback_count(), 1);
}

TEST_F(Fallback, AFileIsLoadedAgainOnlyIfItIsTheSame) {
  const auto path =
      std::filesystem::temp_directory_path() / ("sardonyx-fallback-" + std::to_string(getpid()));
  std::ofstream(path, std::ios::binary) << kModel;
  const Session early(path, logged(listing({{"Gpu"}, {kCpu}})));
  const Session late(path, logged(listing({{"Gpu"}, {kCpu}})));
  gpu_.fault = Fault::kRun;
  EXPECT_EQ(results_of(early), expected());
  std::ofstream(path, std::ios::binary) << model_bytes({{"e", "Neg", {"x"}}});
  EXPECT_TRUE(mentions(error_of(kFailure, [&] { results_of(late); }), {"injected fault", "has changed"}));
  EXPECT_EQ(chain_of(late), "Gpu CPU");
  std::filesystem::remove(path);
}

TEST_F(Fallback, ASessionKeepsARemovedProviderAlive) {
  auto fake = std::make_shared<Fake>();
  fake->name = "Passing";
  const std::weak_ptr<Fake> watched = fake;
  SharedFactory factory = fake_factory(std::move(fake));
  add_provider_factory(factory);
  EXPECT_TRUE(
      mentions(error_of(ErrorCode::kInvalidArgument, [&] { add_provider_factory(factory); }), {"already"}));
  {
    const Session session = load(kModel, listing({{"Passing"}}));
    remove_provider_factory(*std::exchange(factory, nullptr));
    EXPECT_EQ(results_of(session), expected());
    EXPECT_TRUE(mentions(refusal(kModel, listing({{"Passing"}}), kFailure), {"not available"}));
  }
  EXPECT_TRUE(watched.expired());
}

}  // namespace
}  // namespace sardonyx::testing
