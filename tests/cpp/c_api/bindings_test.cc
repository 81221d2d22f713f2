// What the bindings of other languages and Triton's backend do, as their sources have it.

#include <array>
#include <bit>

#include "support.h"

namespace support {
namespace {

class Bindings : public ::testing::Test {
 protected:
  static void keep(void* state, OrtLoggingLevel /*level*/, const char* /*category*/, const char* /*id*/,
                   const char* /*location*/, const char* message) {
    static_cast<Strings*>(state)->emplace_back(message);
  }

  const OrtApi& api = Ort::GetApi();
  Strings logged;
  Ort::Env env{ORT_LOGGING_LEVEL_WARNING, "test", keep, &logged};
  Ort::AllocatorWithDefaultOptions allocator;
};
using SardonyxBindings = Bindings;

template <class Table>
auto functions_of(const Table* table) {
  return std::bit_cast<std::array<void*, sizeof(Table) / sizeof(void*)>>(*table);
}

// C# makes a delegate of each, and a null one is an exception.
TEST_F(Bindings, FindEveryTableFilled) {
  const auto expect_filled = [](const auto* table) {
    ASSERT_NE(table, nullptr);
    EXPECT_EQ(std::ranges::count(functions_of(table), nullptr), 0);
  };
  expect_filled(&api);
  expect_filled(api.GetCompileApi());
  expect_filled(api.GetInteropApi());
  expect_filled(api.GetModelEditorApi());
}

TEST_F(SardonyxBindings, AreRefusedByNameInThoseTables) {
  const auto refusal = [](OrtStatus* status) { return error_of([&] { Ort::ThrowOnError(status); }); };
  const std::string lacks = "9: Sardonyx does not implement ";
  const OrtCompileApi& compile = *api.GetCompileApi();
  EXPECT_HAS(refusal(compile.ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc({}, {}, {})),
             lacks + "ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc.");
  EXPECT_HAS(refusal(api.GetInteropApi()->SignalSemaphore({}, {}, {}, {})), lacks + "SignalSemaphore.");
  EXPECT_HAS(refusal(api.GetModelEditorApi()->FinalizeModelEditorSession({}, {}, {})),
             lacks + "FinalizeModelEditorSession.");
  compile.ReleaseModelCompilationOptions(nullptr);
}

TEST_F(SardonyxBindings, ProbeWithoutAWarning) {
  EXPECT_EQ(api.GetTrainingApi(ORT_API_VERSION), nullptr);
  EXPECT_NE(api.GetCompileApi(), nullptr);
  EXPECT_EQ(logged, Strings());
}

// Java has an enum of these names.
TEST_F(SardonyxBindings, AreToldOfNoProviderThatOnnxRuntimeLacks) {
  EXPECT_EQ(Ort::GetAvailableProviders(), Strings{"CPUExecutionProvider"});
}

// Rust's `ort` has this as set_workload_type.
TEST_F(Bindings, MayGiveProvidersHints) {
  Ort::Session session = open(env, model(input("x") + node("Neg", {"x"}, "y") + output("y")));
  const char* key = "ep.dynamic.workload_type";
  const char* value = "Efficient";
  EXPECT_EQ(error_of([&] { session.SetEpDynamicOptions(&key, &value, 1); }), "no error");
}

// C# pins an empty array, and Java has no address for an empty buffer.
TEST_F(Bindings, MayLendNoMemoryForAnEmptyTensor) {
  Ort::Session session = open(env, model(input("x") + node("Neg", {"x"}, "y") + output("y")));
  const int64_t size = 0;
  EXPECT_EQ(read(run(session, Ort::Value::CreateTensor(cpu(), nullptr, 0, &size, 1, kFloat))), Floats());
}

// Triton binds anew for each batch, names the memory by the default allocator's own account, and releases the
// values before it clears the binding.
TEST_F(Bindings, RunBatchesOfStringsAsTritonDoes) {
  const std::string strings = vector_type(kString);
  Ort::Session session =
      open(env, model(input("x", strings) + node("Identity", {"x"}, "y") + output("y", strings)));
  Ort::IoBinding binding(session);
  for (std::vector<const char*> batch : {std::vector{"ab", "", "c"}, {""}, {}}) {
    {
      const int64_t size = std::ssize(batch);
      Ort::Value x = Ort::Value::CreateTensor(allocator, &size, 1, kString);
      x.FillStringTensor(batch.data(), batch.size());
      binding.BindInput("x", x);
      binding.BindOutput("y", allocator.GetInfo());
      session.Run(Ort::RunOptions(), binding);
      const Ort::Value y = std::move(binding.GetOutputValues(allocator).at(0));
      std::vector<char> content(y.GetStringTensorDataLength());
      std::vector<size_t> offsets(batch.size() + 1);
      y.GetStringTensorContent(content.data(), content.size(), offsets.data(), batch.size());
      EXPECT_EQ(std::string(content.begin(), content.end()), batch.size() == 3 ? "abc" : "");
      EXPECT_EQ(offsets,
                (batch.size() == 3 ? std::vector<size_t>{0, 2, 2, 0} : std::vector<size_t>(offsets.size())));
    }
    binding.ClearBoundInputs();
    binding.ClearBoundOutputs();
  }
}

}  // namespace
}  // namespace support
