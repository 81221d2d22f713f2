// The further tables that `OrtApi` hands out, with every function refused. They exist all the same: bindings
// copy them at start-up without a check.

#include "c_api/refused_apis.h"

#include <array>

#include "c_api/api.h"

struct OrtCompileApi;
struct OrtInteropApi;
struct OrtModelEditorApi;
struct OrtModelPackageApi;
struct OrtTrainingApi;

namespace sardonyx::c_api {
namespace {

constexpr std::array kCompile{
    "ReleaseModelCompilationOptions",
    "CreateModelCompilationOptionsFromSessionOptions",
    "ModelCompilationOptions_SetInputModelPath",
    "ModelCompilationOptions_SetInputModelFromBuffer",
    "ModelCompilationOptions_SetOutputModelPath",
    "ModelCompilationOptions_SetOutputModelExternalInitializersFile",
    "ModelCompilationOptions_SetOutputModelBuffer",
    "ModelCompilationOptions_SetEpContextEmbedMode",
    "CompileModel",
    "ModelCompilationOptions_SetFlags",
    "ModelCompilationOptions_SetEpContextBinaryInformation",
    "ModelCompilationOptions_SetGraphOptimizationLevel",
    "ModelCompilationOptions_SetOutputModelWriteFunc",
    "ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc",
    "ModelCompilationOptions_SetInputModel",
    "ModelCompilationOptions_SetWeightlessEnabled",
    "ModelCompilationOptions_SetEpContextDataWriteFunc",
    "ModelCompilationOptions_SetOutputModelExternalInitializersBuffer",
    "ModelCompilationOptions_SetOutputModelExternalInitializersAlignment",
};

constexpr std::array kInterop{
    "CreateExternalResourceImporterForDevice",
    "ReleaseExternalResourceImporter",
    "CanImportMemory",
    "ImportMemory",
    "ReleaseExternalMemoryHandle",
    "CreateTensorFromMemory",
    "CanImportSemaphore",
    "ImportSemaphore",
    "ReleaseExternalSemaphoreHandle",
    "WaitSemaphore",
    "SignalSemaphore",
    "InitGraphicsInteropForEpDevice",
    "DeinitGraphicsInteropForEpDevice",
};

constexpr std::array kModelEditor{
    "CreateTensorTypeInfo",
    "CreateSparseTensorTypeInfo",
    "CreateMapTypeInfo",
    "CreateSequenceTypeInfo",
    "CreateOptionalTypeInfo",
    "CreateValueInfo",
    "CreateNode",
    "CreateGraph",
    "SetGraphInputs",
    "SetGraphOutputs",
    "AddInitializerToGraph",
    "AddNodeToGraph",
    "CreateModel",
    "AddGraphToModel",
    "CreateSessionFromModel",
    "CreateModelEditorSession",
    "CreateModelEditorSessionFromArray",
    "SessionGetOpsetForDomain",
    "ApplyModelToModelEditorSession",
    "FinalizeModelEditorSession",
};

constexpr std::array kModelPackage{
    "CreateModelPackageOptionsFromSessionOptions",
    "ReleaseModelPackageOptions",
    "CreateModelPackageContext",
    "ReleaseModelPackageContext",
    "ModelPackage_GetSchemaVersion",
    "ModelPackage_GetComponentCount",
    "ModelPackage_GetComponentNames",
    "ModelPackage_GetVariantCount",
    "ModelPackage_GetVariantNames",
    "ModelPackage_GetVariantEpName",
    "ModelPackage_ResolveStringRef",
    "SelectComponent",
    "ReleaseModelPackageComponentContext",
    "ModelPackageComponent_GetSelectedVariantName",
    "ModelPackageComponent_GetSelectedVariantFolderPath",
    "OrtModelPackageApi's CreateSession",
};

/// With room for those that later releases add.
constexpr size_t kSlotsOfEach = 32;

template <const auto& kNames, size_t kIndex>
constexpr Slot kSlotAt{
    kIndex, kNames[kIndex],
    std::string_view(kNames[kIndex]).starts_with("Release") ? Returns::kNothing : Returns::kStatus};

template <const auto& kNames, size_t kIndex>
consteval Table::Refusal refusal_at() {
  if constexpr (kIndex < kNames.size()) {
    return not_implemented<kSlotAt<kNames, kIndex>>;
  } else {
    return not_implemented<kNewerSlot>;
  }
}

template <const auto& kNames>
constexpr auto kRefusals = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{refusal_at<kNames, kIndices>()...};
}(std::make_index_sequence<kSlotsOfEach>());

template <class Api, const auto& kNames>
const Api* refusing() {
  return reinterpret_cast<const Api*>(kRefusals<kNames>.data());
}

}  // namespace

std::span<const Table::Refusal> compile_api_refusals() { return kRefusals<kCompile>; }
std::span<const Table::Refusal> model_editor_refusals() { return kRefusals<kModelEditor>; }

void set_refused_api_slots(Table& table) {
  table.set<slot::GetCompileApi, refusing<OrtCompileApi, kCompile>>();
  table.set<slot::GetInteropApi, refusing<OrtInteropApi, kInterop>>();
  table.set<slot::GetModelEditorApi, refusing<OrtModelEditorApi, kModelEditor>>();
  table.set<slot::GetModelPackageApi, refusing<OrtModelPackageApi, kModelPackage>>();
  // Null is how bindings learn that a build has no training.
  table.set<slot::GetTrainingApi>([](uint32_t /*version*/) -> const OrtTrainingApi* { return nullptr; });
}

}  // namespace sardonyx::c_api
