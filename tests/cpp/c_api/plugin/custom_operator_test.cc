// The ways to register custom operators in C and C++. tests/python/plugins tests what they then do.

#include <sardonyx/sardonyx.h>

#include "../../host_system.h"
#include "../support.h"

namespace {

struct Doubler {
  void Compute(OrtKernelContext* raw) {
    const Ort::KernelContext context(raw);
    const std::vector<float> x = support::read(context.GetInput(0));
    float* y = context.GetOutput(0, {std::ssize(x)}).GetTensorMutableData<float>();
    for (const float value : x) *y++ = 2 * value;
  }
};

// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility)
struct Double : Ort::CustomOpBase<Double, Doubler> {
  void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* /*info*/) const { return new Doubler; }
  const char* GetName() const { return "Double"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t /*index*/) const { return support::kFloat; }
  ONNXTensorElementDataType GetOutputType(size_t /*index*/) const { return support::kFloat; }
};

const Double kDouble;

}  // namespace

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED [[gnu::visibility("default")]]
#endif

extern "C" EXPORTED OrtStatus* RegisterDouble(OrtSessionOptions* options, const OrtApiBase* /*base*/) {
  Ort::CustomOpDomain domain("probe");  // Sardonyx does not need it to outlive this call.
  domain.Add(&kDouble);
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}

namespace support {
namespace {

std::string model_of(const std::string& op) {
  return model(input("x") + node(op, {"x"}, "y", field(7, "probe")) + output("y"),
               field(8, field(1, "probe") + field(2, 1)));
}

class CustomOperators : public ::testing::Test {
 protected:
  Floats result_of(const std::string& op) {
    Ort::Session session = open(env, model_of(op), options);
    return read(run(session, lend(numbers)));
  }

  Ort::Env env;
  Ort::SessionOptions options;
  Floats numbers{1, -3};
};

TEST_F(CustomOperators, ComeFromADomainEvenIfAddedToItLater) {
  Ort::CustomOpDomain domain("probe");
  options.Add(domain);
  domain.Add(&kDouble);
  EXPECT_EQ(result_of("Double"), (Floats{2, -6}));
}

TEST_F(CustomOperators, ComeFromAFunctionOfTheProgram) {
  options.RegisterCustomOpsUsingFunction("RegisterDouble");
  EXPECT_EQ(result_of("Double"), (Floats{2, -6}));
  EXPECT_HAS(error_of([&] { options.RegisterCustomOpsUsingFunction("Absent"); }), "does not export Absent");
}

TEST_F(CustomOperators, ComeFromALibraryAndStayOutOfEarlierCopiesOfTheOptions) {
  const Ort::SessionOptions earlier = options.Clone();
  options.RegisterCustomOpsLibrary(std::filesystem::path(PROBE_OPERATORS).c_str());
  options = options.Clone();
  EXPECT_EQ(result_of("Square"), (Floats{1, 9}));
  EXPECT_HAS(error_of([&] { open(env, model_of("Square"), earlier); }), "Square (probe, opset 1)");
}

// Java and C# close it with the options.
TEST_F(CustomOperators, OutliveTheHandleOfTheirLibrary) {
  void* handle = nullptr;
  Ort::ThrowOnError(Ort::GetApi().RegisterCustomOpsLibrary(options, PROBE_OPERATORS, &handle));
  ASSERT_NE(handle, nullptr);
  EXPECT_TRUE(host_system::close_library(handle));
  EXPECT_EQ(result_of("Square"), (Floats{1, 9}));
}

TEST_F(CustomOperators, AreRefusedIfTheyAreIncompleteOrTooNew) {
  Ort::CustomOpDomain domain("probe");
  Double op;
  op.version = 1000;
  EXPECT_HAS(error_of([&] { domain.Add(&op); }), "Double cannot be used: it was built for version 1000");
  op.version = ORT_API_VERSION;
  op.OrtCustomOp::KernelCompute = nullptr;
  EXPECT_HAS(error_of([&] { domain.Add(&op); }), "its KernelCompute is null");
  const OrtCustomOp empty{};
  EXPECT_HAS(error_of([&] { domain.Add(&empty); }), "has no name");
}

TEST_F(CustomOperators, ComeFromALibraryInCpp) {
  sardonyx::Options settings;
  sardonyx::register_custom_ops_library(settings, PROBE_OPERATORS);
  const std::string bytes = model_of("Square");
  const sardonyx::Session session = sardonyx::Session::from_bytes(std::as_bytes(std::span(bytes)), settings);
  const std::vector<sardonyx::Value> outputs = session.run({{"x", sardonyx::Tensor::of({2}, numbers)}});
  EXPECT_EQ(outputs[0].tensor().values<float>()[1], 9);
}

}  // namespace
}  // namespace support
