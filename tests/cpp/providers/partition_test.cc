// How graphs are split between providers.

#include <unistd.h>

#include <algorithm>
#include <random>

#include "base/os/files.h"
#include "fake_provider.h"

namespace sardonyx::testing {
namespace {

class Partitions : public WithFakes {
 protected:
  /// Loads the model unoptimised, and checks it against the CPU.
  Session split(const std::string& model, std::vector<ProviderChoice> providers) {
    const Session session =
        load(model, {.optimization = OptimizationLevel::kNone, .providers = std::move(providers)});
    EXPECT_EQ(results_of(session), results_of(open(model, {.optimization = OptimizationLevel::kNone})));
    return session;
  }

  static std::vector<int> partitions_of(const Session& session) {
    std::vector<int> numbers;
    for (const NodePlacement& node : session.placement()) numbers.push_back(node.partition);
    return numbers;
  }

  Fake& gpu_ = add("Gpu");
};

TEST_F(Partitions, APathThroughTheCpuSplitsAGroup) {
  gpu_.declined = {"Sin"};
  const std::string model =
      model_bytes({{"a", "MatMul", {"x", "x"}}, {"b", "Sin", {"a"}}, {"c", "MatMul", {"a", "b"}}});
  EXPECT_EQ(partitions_of(split(model, {{"Gpu"}, {kCpu}})), (std::vector{1, 0, 2}));
  EXPECT_EQ(gpu_.runs, 2);
}

TEST_F(Partitions, AnEarlyNodeJoinsTheOnlyGroupThatReadsIt) {
  gpu_.declined = {"Sin", "Cos"};
  const std::string model = model_bytes({{"a", "MatMul", {"x", "x"}},
                                         {"b", "Cos", {"x"}},
                                         {"mask", "Neg", {"b"}},
                                         {"c", "Sin", {"a"}},
                                         {"d", "MatMul", {"c", "mask"}}});
  EXPECT_EQ(partitions_of(split(model, {{"Gpu"}, {kCpu}})), (std::vector{1, 0, 2, 0, 2}));
}

TEST_F(Partitions, AnIslandNotWorthItsCopiesGoesToTheCpu) {
  gpu_.declined = {"Sin"};
  const std::string model = model_bytes(
      {{"a", "MatMul", {"x", "x"}}, {"b", "Sin", {"a"}}, {"c", "Neg", {"b"}}, {"d", "Sin", {"c"}}});
  const Session session = split(model, {{"Gpu"}, {kCpu}});
  EXPECT_EQ(places_of(session), "a:Gpu b:CPU c:CPU d:CPU");
  EXPECT_TRUE(mentions(session.placement()[2].reason, {"Gpu: copying"}));
  EXPECT_TRUE(mentions(warnings_.at(1), {"1 Neg node (c)", "copying"}));
}

TEST_F(Partitions, EnoughLightWorkIsWorthItsCopies) {
  gpu_.declined = {"Sin"};
  std::vector<NodeText> nodes{{"n0", "Sin", {"x"}}};
  for (int i = 1; i <= 5; ++i) nodes.push_back({"n" + std::to_string(i), "Cos", {nodes.back().output}});
  EXPECT_EQ(partitions_of(split(model_bytes(nodes), {{"Gpu"}, {kCpu}})), (std::vector{0, 1, 1, 1, 1, 1}));
}

TEST_F(Partitions, AWholeModelIsNoIsland) {
  EXPECT_EQ(places_of(split(model_bytes({{"y", "Neg", {"x"}}}), {{"Gpu"}, {kCpu}})), "y:Gpu");
}

TEST_F(Partitions, ShapeArithmeticIsNoFallback) {
  gpu_.declined = {"Shape", "Abs"};
  const Session session = split(
      model_bytes({{"s", "Shape", {"x"}}, {"t", "Abs", {"s"}}, {"y", "Expand", {"x", "t"}}}), {{"Gpu"}});
  EXPECT_EQ(places_of(session), "s:CPU t:CPU y:Gpu");
  EXPECT_EQ(session.placement()[1].reason, "shape arithmetic runs on the host");
  EXPECT_TRUE(warnings_.empty());
  const std::string on_data = model_bytes({{"m", "ReduceMax", {"x"}}, {"t", "Abs", {"m"}}});
  EXPECT_TRUE(
      mentions(refusal(on_data, {.providers = {{"Gpu"}}}, ErrorCode::kNotImplemented), {"Abs node 't'"}));
}

const std::string kBranching = model_bytes(
    {{"high", "ReduceMax", {"x"}},
     {"low", "ReduceMin", {"x"}},
     {"test", "Less", {"low", "high"}},
     {"y", "If", {"test"}, {{{"a", "MatMul", {"x", "x"}}, {"b", "Sin", {"a"}}}, {{"c", "Neg", {"x"}}}}}});

TEST_F(Partitions, TheHostSteersBranchesWhoseNodesAreOffered) {
  const Session session = split(kBranching, {{"Gpu"}});
  EXPECT_EQ(places_of(session), "high:Gpu low:Gpu test:Gpu y:CPU c:Gpu a:Gpu b:Gpu");
  EXPECT_EQ(session.placement()[5].subgraph, "y/then_branch");
  EXPECT_TRUE(warnings_.empty());
  gpu_.declined.insert("Sin");
  EXPECT_TRUE(
      mentions(refusal(kBranching, {.providers = {{"Gpu"}}}, ErrorCode::kNotImplemented), {"Sin node 'b'"}));
}

TEST_F(Partitions, AProviderMayTakeABranchWhole) {
  gpu_.declined = {};
  EXPECT_EQ(partitions_of(split(kBranching, {{"Gpu"}})), std::vector(7, 1));
}

TEST_F(Partitions, ASurveySeesThePlainGraphAndKeepsItsPlaceInTheChain) {
  add("Plugin").surveys = true;
  const std::string model =
      model_bytes({{"a", "MatMul", {"x", "x"}}, {"b", "Sigmoid", {"a"}}, {"c", "Mul", {"a", "b"}}});
  EXPECT_EQ(load(model, {}).placement().size(), 2U);
  EXPECT_EQ(places_of(load(model, {.providers = {{"Plugin"}, {"Gpu"}}})), "a:Plugin b:Plugin c:Plugin");
  gpu_.declined = {"Sigmoid"};
  EXPECT_EQ(places_of(split(model, {{"Gpu"}, {"Plugin"}})), "a:Gpu b:Plugin c:Gpu");
  EXPECT_EQ(warnings_,
            std::vector<std::string>{"1 Sigmoid node (b) falls back on Plugin. Gpu: it was told not to."});
}

TEST_F(Partitions, AModelIsSavedWithoutTheRegionsOfASurvey) {
  gpu_.surveys = true;
  const std::filesystem::path path = ::testing::TempDir() + "sardonyx-saved-" + std::to_string(getpid());
  const Session session = load(kBranching, {.providers = {{"Gpu"}, {kCpu}}, .optimized_model_path = path});
  EXPECT_EQ(session.placement()[0].provider, "Gpu");
  EXPECT_EQ(results_of(Session(path)), results_of(session));
  std::filesystem::remove(path);
}

TEST_F(Partitions, AProfileNamesEachStepsProvider) {
  gpu_.declined = {"Sin"};
  const Session session =
      load(model_bytes({{"a", "MatMul", {"x", "x"}}, {"b", "Sin", {"a"}}}),
           {.providers = {{"Gpu"}, {kCpu}}, .profile_prefix = ::testing::TempDir() + "sardonyx"});
  results_of(session);
  const std::filesystem::path path = session.end_profiling();
  const std::string trace(MappedFile(path).bytes());
  std::filesystem::remove(path);
  EXPECT_TRUE(mentions(trace, {R"("op_name": "Region", "provider": "Gpu")",
                               R"("op_name": "Sin", "provider": "CPUExecutionProvider")"}));
}

TEST_F(Partitions, RandomSplitsOfRandomGraphsGiveTheCpusResults) {
  Fake& plugin = add("Plugin");
  plugin.surveys = true;
  Fake& spare = add("Spare");
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::minstd_rand random(seed + 1);
    std::vector<NodeText> nodes;
    std::vector<std::string> values{"x"};
    std::vector<std::string> outputs;
    gpu_.declined = plugin.declined = spare.declined = {};
    const auto pick = [&] {
      return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 7)];
    };
    for (int i = 0; i < 30; ++i) {
      const std::string name = "n" + std::to_string(i);
      const std::string op =
          std::vector<std::string>{"Sin", "Cos", "Add", "Sub", "Max", "MatMul"}[random() % 6];
      nodes.push_back({name, op, {pick()}});
      if (op != "Sin" && op != "Cos") nodes.back().inputs.push_back(pick());
      values.push_back(name);
      if (i >= 27 || random() % 10 == 0) outputs.push_back(name);
      for (Fake* fake : {&gpu_, &plugin, &spare}) {
        if (random() % 5 <= seed % 3) fake->declined.insert(name);
      }
    }
    const std::string model = model_bytes(nodes, outputs);
    gpu_.runs = 0;
    const std::vector<int> partitions = partitions_of(split(model, {{"Gpu"}, {kCpu}}));
    EXPECT_EQ(gpu_.runs, std::ranges::max(partitions));
    split(model, {{"Gpu"}, {"Plugin"}, {"Spare"}, {kCpu}});
  }
}

TEST_F(Partitions, ThousandsOfRegionsLoad) {
  gpu_.declined = {"Sin"};
  std::vector<NodeText> nodes{{"n0", "Sin", {"x"}}};
  for (int i = 1; i <= 6000; ++i) {
    nodes.push_back({"n" + std::to_string(i), i % 2 == 0 ? "Sin" : "MatMul", {nodes.back().output}});
    if (i % 2 != 0) nodes.back().inputs.emplace_back("x");
  }
  EXPECT_EQ(std::ranges::max(partitions_of(split(model_bytes(nodes), {{"Gpu"}, {kCpu}}))), 3000);
}

}  // namespace
}  // namespace sardonyx::testing
