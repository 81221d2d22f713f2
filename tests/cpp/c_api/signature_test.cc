// Our function tables against the official header. Types are compared by name, which is why ours have its
// names.

#include <cxxabi.h>
#include <gtest/gtest.h>
#include <onnxruntime_c_api.h>

#include <cstdlib>
#include <memory>

#include "c_api/api.h"
#include "providers/plugin/slots.h"

namespace sardonyx::c_api {
namespace {

std::string readable(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  return name.get();
}

template <class Result, class... Args>
void check(const Table& table, const Slot& slot, size_t offset, Result (* /*official*/)(Args...)) {
  SCOPED_TRACE(slot.name);
  EXPECT_EQ(slot.index * sizeof(Table::Function), offset);
  if (const std::type_info* ours = table.signature(slot.index)) {
    EXPECT_EQ(readable(*ours), readable(typeid(Result(Args...))));
    return;
  }
  // A refusal must fit the result too.
  constexpr bool kIsStatus = std::is_same_v<Result, OrtStatus*>;
  EXPECT_EQ(slot.returns, kIsStatus                ? Returns::kStatus
                          : std::is_void_v<Result> ? Returns::kNothing
                                                   : Returns::kValue);
}

// Counts the slot in `checked`, unless it is newer than the header.
// NOLINTBEGIN(bugprone-macro-parentheses): `Official` is a type.
#define CHECK_SLOT(Official, table, slot, name)                       \
  [&]<class Api = Official>() {                                       \
    if constexpr (requires { &Api::name; }) {                         \
      check(table, slot, offsetof(Api, name), decltype(Api::name)()); \
      ++checked;                                                      \
    }                                                                 \
  }();
// NOLINTEND(bugprone-macro-parentheses)

TEST(Signatures, OfOrtApiAreTheOfficialOnes) {
  size_t checked = 0;
#define SARDONYX_SLOT(index, name, returns) CHECK_SLOT(OrtApi, api_table(), slot::name, name)
#include "c_api/slots.def"
#undef SARDONYX_SLOT
  EXPECT_EQ(checked, sizeof(OrtApi) / sizeof(Table::Function));
}

#ifdef SARDONYX_PLUGINS
TEST(Signatures, OfOrtEpApiAreTheOfficialOnes) {
  size_t checked = 0;
#define SARDONYX_SLOT(index, name, returns) \
  CHECK_SLOT(OrtEpApi, plugin::ep_api_table(), plugin::ep_slot::name, name)
#include "providers/plugin/ep_slots.def"
#undef SARDONYX_SLOT
  EXPECT_EQ(checked, sizeof(OrtEpApi) / sizeof(Table::Function));
}

TEST(Signatures, OfTheCompileApiAndTheModelEditorAreTheOfficialOnes) {
  size_t checked = 0;
#define SARDONYX_SLOT(index, name, returns) \
  CHECK_SLOT(OrtCompileApi, plugin::compile_api_table(), plugin::compile_slot::name, name)
#include "providers/plugin/compile_slots.def"
#undef SARDONYX_SLOT
  CHECK_SLOT(OrtModelEditorApi, plugin::model_editor_table(), plugin::kCreateNodeSlot, CreateNode)
  EXPECT_EQ(checked, 14);
}
#endif

TEST(Signatures, EverySlotThatIsNotSetAnswersWithItsName) {
  const OrtApi& ort = *api();
  const Slot slots[] = {
#define SARDONYX_SLOT(index, name, returns) slot::name,
#include "c_api/slots.def"
#undef SARDONYX_SLOT
  };
  for (const Slot& slot : slots) {
    if (api_table().signature(slot.index) != nullptr) continue;
    SCOPED_TRACE(slot.name);
    auto* answer =
        static_cast<OrtStatus*>(reinterpret_cast<Table::Refusal>(api_table().functions()[slot.index])());
    if (slot.returns != Returns::kStatus) {
      EXPECT_EQ(answer, nullptr);
      continue;
    }
    EXPECT_EQ(ort.GetErrorCode(answer), ORT_NOT_IMPLEMENTED);
    EXPECT_NE(std::string(ort.GetErrorMessage(answer)).find(slot.name), std::string::npos);
    ort.ReleaseStatus(answer);
  }
}

template <class Result, class... Args>
void call_with_zeros(const Slot& slot, Result (*function)(Args...)) {
  if (api_table().signature(slot.index) == nullptr) return;
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    const std::unique_ptr<OrtStatus, decltype(OrtApi::ReleaseStatus)> status(function(Args()...),
                                                                             api()->ReleaseStatus);
    if (status && slot.returns == Returns::kStatus) {
      EXPECT_EQ(api()->GetErrorCode(status.get()), ORT_INVALID_ARGUMENT) << slot.name;
    }
  } else {
    function(Args()...);
  }
}

TEST(Signatures, NoSlotCrashesOnNullArguments) {
#define SARDONYX_SLOT(index, name, returns)                                        \
  []<class Api>(const Api& ort) {                                                  \
    if constexpr (requires { &Api::name; }) call_with_zeros(slot::name, ort.name); \
  }(*api());
#include "c_api/slots.def"
#undef SARDONYX_SLOT
}

}  // namespace
}  // namespace sardonyx::c_api
