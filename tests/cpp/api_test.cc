// The public API, through the shared library.

#include <gtest/gtest.h>
#include <sardonyx/sardonyx.h>

#include <cfenv>
#include <future>
#include <thread>

#include "sample_model.h"

namespace sardonyx {
namespace {

std::vector<float> floats_of(const Value& value) {
  const std::span<const float> values = value.tensor().values<float>();
  return {values.begin(), values.end()};
}

template <class Body>
void expect_error(ErrorCode code, const std::string& text, const Body& body) {
  try {
    body();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code);
    EXPECT_NE(std::string(error.what()).find(text), std::string::npos) << error.what();
  }
}

TEST(Session, DescribesItsModel) {
  const Session session = arithmetic();
  ASSERT_EQ(session.inputs().size(), 2U);
  EXPECT_EQ(session.inputs()[1].name, "b");
  EXPECT_EQ(session.inputs()[1].type, "tensor(float)");
  EXPECT_EQ(session.inputs()[1].shape->at(0).name, "n");
  EXPECT_EQ(session.outputs().at(1).name, "quotient");
  EXPECT_EQ(session.metadata().producer_name, "a test");
  EXPECT_EQ(session.providers().at(0).name, "CPUExecutionProvider");
}

TEST(Session, ReturnsAllOutputsOrTheNamedOnes) {
  const float borrowed[] = {2, 4};
  const std::vector<NamedValue> inputs{{"b", Tensor::borrow({2}, borrowed)}, {"a", floats({1, 2})}};
  const Session session = arithmetic();
  EXPECT_EQ(floats_of(session.run(inputs).at(0)), (std::vector<float>{3, 6}));
  const std::vector<Value> twice = session.run(inputs, {"quotient", "quotient"});
  EXPECT_EQ(floats_of(twice.at(1)), (std::vector<float>{0.5, 0.5}));
  EXPECT_NE(twice[0].tensor().raw_data(), twice[1].tensor().raw_data());
}

TEST(Session, WritesToDestinationsThatMayBeInputs) {
  const Session session = arithmetic();
  const Tensor a = floats({6, 8});
  const Tensor b = floats({2, 4});
  Request request = session.request({{"a", a}, {"b", b}}, {"sum", "quotient"});
  request.outputs[0].destination = b;
  request.outputs[1].destination = a;
  EXPECT_EQ(session.run_request(request).at(0).tensor().raw_data(), b.raw_data());
  EXPECT_EQ(floats_of(b), (std::vector<float>{8, 12}));
  EXPECT_EQ(floats_of(a), (std::vector<float>{3, 2}));

  request.outputs[1].destination = floats({0});
  expect_error(ErrorCode::kInvalidArgument, "'quotient' is float[1], and cannot take float[2]",
               [&] { session.run_request(request); });
  request.outputs = {{.position = 2}};
  expect_error(ErrorCode::kInvalidArgument, "none at position 2", [&] { session.run_request(request); });
}

TEST(Session, FollowsStrides) {
  const Session session = arithmetic();
  float numbers[] = {1, 10, 2, 20};
  const Tensor even = Tensor::borrow({2}, numbers).with_strides({2});
  const Tensor odd_backwards = Tensor::borrow({2}, numbers + 3).with_strides({-2});
  Request request = session.request({{"a", even}, {"b", odd_backwards}}, {"sum"});
  request.outputs[0].destination = odd_backwards;
  session.run_request(request);
  EXPECT_EQ(std::vector(numbers, numbers + 4), (std::vector<float>{1, 12, 2, 21}));
  EXPECT_EQ(floats_of(even.clone()), (std::vector<float>{1, 2}));
  expect_error(ErrorCode::kInvalidArgument, "clone()", [&] { even.values<float>(); });
}

TEST(Session, RefusesASpaceThatNoDeviceHas) {
  const Session session = arithmetic();
  const Tensor one = floats({1});
  const Tensor elsewhere = one.in_space({.device = 1 << 30});
  expect_error(ErrorCode::kInvalidArgument, "device's memory",
               [&] { session.run({{"a", one}, {"b", elsewhere}}); });
  const Request request{{one, one}, {{0, elsewhere}}};
  expect_error(ErrorCode::kInvalidArgument, "device's memory", [&] { session.run_request(request); });
}

TEST(Session, RunsInTheBackgroundEvenIfReleased) {
  const auto sum_of = [](const Tensor& b) {
    const auto sum = std::make_shared<std::promise<Value>>();
    arithmetic().run_async({{floats({1, 2}), b}}, {},
                           [sum](std::vector<Value> outputs, const std::exception_ptr& error) {
                             error ? sum->set_value(Value()) : sum->set_value(std::move(outputs.at(0)));
                           });
    return sum->get_future().get();
  };
  EXPECT_EQ(floats_of(sum_of(floats({3, 4}))), (std::vector<float>{4, 6}));
  EXPECT_EQ(sum_of(floats({1, 2, 3})).kind(), Value::Kind::kNone);
}

TEST(Session, OutputsOutliveIt) {
  const std::vector<float> ones(100'000, 1);
  const Value sum = arithmetic().run({{"a", floats(ones)}, {"b", floats(ones)}}).at(0);
  EXPECT_EQ(floats_of(sum), std::vector<float>(ones.size(), 2));
}

TEST(Session, NamesWhatIsWrong) {
  const Session session = arithmetic({.dimensions = {{"n", 1}}});
  const Tensor one = floats({1});
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  expect_error(kInvalid, "'b' is missing", [&] { session.run({{"a", one}}); });
  expect_error(kInvalid, "'a' is given twice", [&] { session.run({{"a", one}, {"a", one}}); });
  expect_error(kInvalid, "Did you mean 'sum'", [&] { session.run({{"a", one}, {"b", one}}, {"sun"}); });
  expect_error(kInvalid, "of shape [2]", [&] { session.run({{"a", one}, {"b", floats({1, 2})}}); });
  expect_error(ErrorCode::kNoSuchFile, "missing.onnx", [] { Session("missing.onnx"); });
  expect_error(ErrorCode::kProviderFailure, "list 'CPUExecutionProvider' after it",
               [] { arithmetic({.providers = {{"CUDAExecutionProvider"}}}); });
}

TEST(Session, StopsOnRequestAndStaysUsable) {
  const Session session = arithmetic();
  const std::vector<NamedValue> inputs{{"a", floats({1})}, {"b", floats({2})}};
  const std::atomic<bool> terminate = true;
  expect_error(ErrorCode::kFail, "terminate", [&] { session.run(inputs, {}, {.terminate = &terminate}); });
  expect_error(ErrorCode::kFail, "deadline",
               [&] { session.run(inputs, {}, {.deadline = std::chrono::steady_clock::now()}); });
  EXPECT_EQ(floats_of(session.run(inputs).at(0)), std::vector<float>{3});
}

TEST(Session, IgnoresAndRestoresTheCallersRoundingMode) {
  const Session session = arithmetic();
  std::fesetround(FE_DOWNWARD);
  const Value third = session.run({{"a", floats({1})}, {"b", floats({3})}}).at(1);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_DOWNWARD);
  EXPECT_EQ(floats_of(third), std::vector<float>{0x1.555556p-2F});
}

TEST(Session, LeavesTheCallersFloatingPointFlagsAndDenormalsAlone) {
  const Session session = arithmetic({.intra_threads = 2, .config = {{"session.set_denormal_as_zero", "1"}}});
  const std::vector<NamedValue> inputs{{"a", floats(std::vector<float>(1 << 18, 1e-40F))},
                                       {"b", floats({0})}};
  std::feclearexcept(FE_ALL_EXCEPT);
  const Value sum = session.run(inputs).at(0);
  EXPECT_THROW(session.run({{"a", floats({1, 2})}, {"b", floats({1, 2, 3})}}), Error);
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  EXPECT_EQ(floats_of(sum), std::vector<float>(1 << 18, 0));
  const volatile float tiny = 1e-40F;
  EXPECT_NE(tiny + tiny, 0);
}

TEST(Session, RunsAfterGivingMemoryBack) {
  const Session session = arithmetic();
  const std::vector<NamedValue> inputs{{"a", floats(std::vector<float>(100'000, 1))}, {"b", floats({2})}};
  const Value earlier = session.run(inputs).at(0);
  session.release_memory();
  EXPECT_EQ(floats_of(session.run(inputs).at(0)), floats_of(earlier));
}

TEST(Session, ServesConcurrentCallersWithDifferentShapes) {
  const Session session = arithmetic({.intra_threads = 3});
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&session, caller] {
      for (size_t round = 1; round <= 20; ++round) {
        const std::vector<float> values(round * 3001 * caller, static_cast<float>(caller));
        const Value sum = session.run({{"a", floats(values)}, {"b", floats({1})}}).at(0);
        EXPECT_EQ(floats_of(sum), std::vector<float>(values.size(), static_cast<float>(caller + 1)));
      }
    });
  }
}

TEST(Tensor, SharesOnCopyAndChecksItsType) {
  Tensor original = Tensor::of<std::string>({2}, {"a", "b"});
  const Tensor shared = original.reshaped({1, 2});
  const Tensor independent = original.clone();
  original.data<std::string>()[0] = "changed";
  EXPECT_EQ(shared.data<std::string>()[0], "changed");
  EXPECT_EQ(independent.data<std::string>()[0], "a");
  expect_error(ErrorCode::kInvalidArgument, "holds string", [&] { original.data<float>(); });
  expect_error(ErrorCode::kInvalidArgument, "takes 3 values", [] { Tensor::of<float>({3}, {1}); });
  expect_error(ErrorCode::kRuntime, "Failed to allocate memory",
               [] { Tensor(ElementType::kFloat, {int64_t{1} << 40, int64_t{1} << 40}); });
}

}  // namespace
}  // namespace sardonyx
