// Policies, the delegate, "fastest" and scoped registration.

#include <algorithm>

#include "fake_provider.h"

namespace sardonyx::testing {
namespace {

const std::string kModel =
    model_bytes({{"a", "MatMul", {"x", "x"}}, {"b", "Sigmoid", {"a"}}, {"c", "Mul", {"a", "b"}}});
constexpr const char* kDisabled = "optimization.disable_specified_optimizers";

ProviderDevice device(DeviceType type, const std::string& name, bool discrete = false) {
  return {.provider = {},
          .hardware = {.type = type, .metadata = {{"Description", name}, {"Discrete", discrete ? "1" : "0"}}},
          .options = {{"card", name}}};
}

/// The machine may have accelerators of its own, which a policy would rightly take.
bool has_real(DeviceType type) {
  return std::ranges::any_of(provider_devices(), [&](const ProviderDevice& each) {
    return each.hardware.type == type && !each.is_software && !each.options.contains("card");
  });
}

using Selection = WithFakes;

TEST_F(Selection, EachPolicyTakesItsTypeOfDevice) {
  if (has_real(DeviceType::kGpu)) GTEST_SKIP() << "this machine's GPU would be taken";
  Fake& gpu = add("Gpu");
  gpu.devices = {device(DeviceType::kGpu, "integrated"), device(DeviceType::kGpu, "discrete", true)};
  add("Npu").devices = {device(DeviceType::kNpu, "npu")};
  std::vector<std::string> chains(7);
  for (int policy = 0; policy < 7; ++policy)
    chains[policy] = chain_of(load(kModel, {.device_policy = DevicePolicy{policy}}));
  EXPECT_EQ(chains,
            (std::vector<std::string>{"CPU", "CPU", "Npu CPU", "Gpu CPU", "Gpu CPU", "Npu CPU", "Npu CPU"}));
  EXPECT_EQ(gpu.last_choice.options.at("card"), "discrete");
  EXPECT_EQ(gpu.last_choice.devices.at(0).index, 1U);
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Npu"}}, .device_policy = DevicePolicy::kPreferGpu})),
            "Npu");
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(Selection, APolicyNeverTakesSoftwareAndSaysSo) {
  if (has_real(DeviceType::kGpu)) GTEST_SKIP() << "this machine's GPU would be taken";
  Fake& gpu = add("Gpu");
  gpu.devices = {device(DeviceType::kGpu, "emulator", true)};
  gpu.devices[0].is_software = true;
  EXPECT_EQ(chain_of(load(kModel, {.device_policy = DevicePolicy::kPreferGpu})), "CPU");
  EXPECT_TRUE(mentions(warnings_.at(0), {"PREFER_GPU finds no GPU", "Gpu on GPU 'emulator' is software"}));
}

TEST_F(Selection, EfficiencyNeitherTakesNorWakesAGpu) {
  const Fake& gpu = add("Gpu");
  EXPECT_EQ(chain_of(load(kModel, {.device_policy = DevicePolicy::kMaxEfficiency})), "CPU");
  EXPECT_EQ(chain_of(load(kModel, {})), "CPU");
  EXPECT_EQ(gpu.offers, 0);
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(Selection, APolicyAllowsLoggedFallback) {
  Fake& npu = add("Npu");
  npu.devices = {device(DeviceType::kNpu, "npu")};
  npu.fault = Fault::kCompile;
  EXPECT_EQ(chain_of(load(kModel, {.device_policy = DevicePolicy::kPreferNpu})), "CPU");
  EXPECT_TRUE(mentions(warnings_.at(0), {"Npu failed to compile"}));
}

TEST_F(Selection, TheDelegateSeesSortedDevicesAndTheModel) {
  add("Gpu").devices = {device(DeviceType::kGpu, "integrated"), device(DeviceType::kGpu, "discrete", true)};
  add("Npu").devices = {device(DeviceType::kNpu, "npu")};
  const auto select = [](std::span<const ProviderDevice> devices,
                         const std::map<std::string, std::string>& metadata) {
    std::vector<size_t> fakes;
    std::string cards;
    for (size_t i = 0; i < devices.size(); ++i) {
      if (!devices[i].options.contains("card")) continue;
      fakes.push_back(i);
      cards += devices[i].options.at("card") + " ";
    }
    EXPECT_EQ(cards + devices.back().provider, "npu discrete integrated CPUExecutionProvider");
    EXPECT_EQ(metadata.at("producer_name"), "a test");
    return std::vector{fakes.at(2), fakes.at(0)};
  };
  const Session session = load(kModel, {.device_selector = select});
  EXPECT_EQ(chain_of(session), "Gpu Npu CPU");
  EXPECT_EQ(session.providers()[0].options.at("card"), "integrated");
  for (const std::vector<size_t>& answer : {std::vector<size_t>{}, {99}, std::vector<size_t>(9)}) {
    const Options options{.device_selector = [&](auto, const auto&) { return answer; }};
    EXPECT_TRUE(mentions(refusal(kModel, options, ErrorCode::kInvalidArgument), {"delegate chose"}));
  }
}

TEST_F(Selection, DevicesMustBeTheProvidersOwn) {
  add("Gpu");
  const Options options{.providers = {{"Gpu", {}, {provider_devices()[0]}}, {kCpu}}};
  EXPECT_TRUE(
      mentions(refusal(kModel, options, ErrorCode::kInvalidArgument), {"not among the devices of Gpu"}));
}

TEST_F(Selection, FastestTakesTheQuickestThatIsRight) {
  // So much work that a device which only remembers the answer wins by far.
  std::vector<NodeText> nodes{{"n0", "Sin", {"x"}}};
  for (int i = 1; i < 400; ++i) nodes.push_back({"n" + std::to_string(i), "Atan", {nodes.back().output}});
  const std::string model = model_bytes(nodes);
  add("Slow").delay = std::chrono::milliseconds(60);
  add("Broken").fault = Fault::kRun;
  Fake& wrong = add("Wrong");
  wrong.remembers = true;
  wrong.fault = Fault::kWrongResult;
  const auto winner = [&] { return load(model, {.providers = {{"fastest"}}}).providers()[0].name; };
  EXPECT_FALSE(std::set<std::string>({"Slow", "Broken", "Wrong"}).contains(winner()));
  std::string log;
  for (const std::string& warning : warnings_) log += warning;
  EXPECT_TRUE(mentions(log, {"Broken failed in a run", "results differ"}));

  wrong.fault = Fault::kNone;
  scope({.provider = {"Wrong", {{"mode", "turbo"}}}});
  EXPECT_EQ(winner(), "Wrong");
  EXPECT_EQ(wrong.last_choice.options.at("mode"), "turbo");
  EXPECT_TRUE(
      mentions(refusal(model, {.providers = {{"fastest"}, {kCpu}}}, ErrorCode::kInvalidArgument), {"alone"}));
}

class Scoped : public WithFakes {
 protected:
  std::string chain_for(const std::string& label) { return chain_of(load(kModel, {.label = label})); }

  Fake& gpu_ = add("Gpu");
  Fake& npu_ = add("Npu");
};

TEST_F(Scoped, ExclusionWinsAndAHandleUndoes) {
  scope({.provider = {"Gpu"}, .only_models = {{"clap", "both"}}, .exclude_models = {"both"}});
  scope({.provider = {"Npu"}, .exclude_models = {"clap", "both"}});
  EXPECT_EQ(chain_for("clap"), "Gpu CPU");
  EXPECT_EQ(chain_for("both"), "CPU");
  EXPECT_EQ(chain_for("other"), "Npu CPU");
  registrations_[0].undo();
  registrations_[0].undo();
  EXPECT_EQ(chain_for("clap"), "CPU");
  EXPECT_EQ(chain_for("other"), "Npu CPU");
}

TEST_F(Scoped, PositionsAreFirstOrBeforeTheCpu) {
  add("Own");
  scope({.provider = {"Gpu"}});
  scope({.provider = {"Npu"}, .position = ScopedProvider::Position::kFirst});
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Own"}, {kCpu}}})), "Npu Own Gpu CPU");
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Own"}, {"Npu"}}})), "Npu Own Gpu");
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{kCpu}, {"Gpu"}}})), "Npu Gpu CPU");
  EXPECT_TRUE(
      mentions(refusal(kModel, {.providers = {{"Absent"}}}, ErrorCode::kProviderFailure), {"Absent"}));
}

TEST_F(Scoped, TheCpuFirstTakesAModelOffTheGpu) {
  scope({.provider = {kCpu}, .only_models = {{"fragile"}}, .position = ScopedProvider::Position::kFirst});
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Gpu"}}, .label = "fragile"})), "CPU");
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Gpu"}, {kCpu}}, .label = "fragile"})), "CPU");
  EXPECT_EQ(gpu_.starts, 0);
  EXPECT_EQ(chain_of(load(kModel, {.providers = {{"Gpu"}}})), "Gpu");
}

TEST_F(Scoped, EntriesApplyOnlyWhereTheProviderEndsUp) {
  scope({.provider = {"Gpu"}, .config = {{kDisabled, "ConstantFolding"}, {"ep.gpu.mode", "1"}}});
  scope({.provider = {"Npu"}});
  load(kModel, {});
  EXPECT_EQ(npu_.last_config.size(), 2U);
  for (const Fault fault : {Fault::kStart, Fault::kCompile}) {
    gpu_.fault = fault;
    EXPECT_EQ(chain_for(""), "Npu CPU");
    EXPECT_TRUE(npu_.last_config.empty());
  }
}

TEST_F(Scoped, TheCallerWinsAndListsAreJoined) {
  scope({.provider = {"Gpu", {{"card", "1"}, {"mode", "a"}}},
         .config = {{kDisabled, "GeluFusion,MishFusion"}, {"ep.k", "1"}}});
  scope({.provider = {"Npu"}, .config = {{kDisabled, "Pad_Fusion"}, {"ep.k", "2"}}});
  load(kModel,
       {.providers = {{"Gpu", {{"card", "0"}}}}, .config = {{kDisabled, "MishFusion"}, {"ep.k", "0"}}});
  using Entries = std::map<std::string, std::string>;
  EXPECT_EQ(gpu_.last_choice.options, (Entries{{"card", "0"}, {"mode", "a"}}));
  EXPECT_EQ(gpu_.last_config, (Entries{{kDisabled, "MishFusion;GeluFusion;Pad_Fusion"}, {"ep.k", "0"}}));
}

TEST_F(Scoped, ConflictsAreErrorsAmongProvidersThatAreThere) {
  scope({.provider = {"Gpu"}, .config = {{"ep.k", "1"}}, .origin = "plugin 'one'"});
  scope({.provider = {"Npu"}, .config = {{"ep.k", "2"}}, .origin = "plugin 'two'"});
  EXPECT_TRUE(
      mentions(refusal(kModel, {}, ErrorCode::kInvalidArgument), {"conflict on ep.k", "'one'", "'two'"}));
  npu_.devices.clear();
  EXPECT_EQ(chain_for(""), "Gpu CPU");
  scope({.provider = {"Gpu", {{"card", "0"}}}});
  scope({.provider = {"Gpu", {{"card", "1"}}}});
  EXPECT_TRUE(mentions(refusal(kModel, {}, ErrorCode::kInvalidArgument), {"conflict on card"}));
}

TEST_F(Scoped, StaticShapesComeFromOverrides) {
  scope({.provider = {"Gpu"}, .needs_static_shapes = true});
  EXPECT_EQ(chain_of(load(kModel, {.dimensions = {{"rows", kWidth}}})), "Gpu CPU");
  EXPECT_EQ(chain_for(""), "CPU");
  EXPECT_TRUE(mentions(warnings_.at(0), {"static shapes", "'rows'"}));
}

}  // namespace
}  // namespace sardonyx::testing
