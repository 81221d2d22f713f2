#pragma once

// The structures that a plugin library fills in. Their layout is ONNX Runtime's, up to the last member that
// Sardonyx reads. A plugin's structure ends with the members of its own `version`, so read any member that
// has a version beside it through `since`.

#include <cstddef>
#include <cstdint>

#include "c_api/hosting/libraries.h"

struct OrtApiBase;
struct OrtEpDevice;
struct OrtEpGraphSupportInfo;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMemoryDevice;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtRunOptions;
struct OrtSessionOptions;
struct OrtStatus;

enum class OrtEpDataLayout : int { kChannelsFirst, kChannelsLast };

struct OrtNodeFusionOptions {
  std::uint32_t version;
  bool drops_constants;
};

struct OrtNodeComputeInfo {
  std::uint32_t version;
  OrtStatus* (*create_state)(OrtNodeComputeInfo* self, OrtNodeComputeContext* context, void** state);
  OrtStatus* (*compute)(OrtNodeComputeInfo* self, void* state, OrtKernelContext* context);
  void (*release_state)(OrtNodeComputeInfo* self, void* state);
};

struct OrtEp {
  std::uint32_t version;
  const char* (*name)(const OrtEp* self);
  // 23
  OrtStatus* (*capability)(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  OrtStatus* (*compile)(OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                        OrtNodeComputeInfo** compiled, OrtNode** context_nodes);
  void (*release_compiled)(OrtEp* self, OrtNodeComputeInfo** compiled, size_t count);
  OrtStatus* (*preferred_layout)(OrtEp* self, OrtEpDataLayout* layout);
  void (*unread_after_layout[2])();
  OrtStatus* (*on_run_start)(OrtEp* self, const OrtRunOptions* options);
  OrtStatus* (*on_run_end)(OrtEp* self, const OrtRunOptions* options, bool synchronizes);
  void (*unread_after_run_end[4])();
  // 24
  OrtStatus* (*runs_concurrently)(OrtEp* self, bool* answer);
  void (*unread_after_concurrency[7])();
  // 27
  OrtStatus* (*on_initialized)(OrtEp* self);
  OrtStatus* (*default_memory)(const OrtEp* self, const OrtMemoryDevice** memory);
};

struct OrtEpFactory {
  std::uint32_t version;
  const char* (*name)(const OrtEpFactory* self);
  const char* (*vendor)(const OrtEpFactory* self);
  OrtStatus* (*supported_devices)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                  size_t hardware_count, OrtEpDevice** devices, size_t room, size_t* count);
  OrtStatus* (*create_provider)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                const OrtKeyValuePairs* const* metadata, size_t count,
                                const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider);
  void (*release_provider)(OrtEpFactory* self, OrtEp* provider);
  // 23
  std::uint32_t (*vendor_id)(const OrtEpFactory* self);
  const char* (*provider_version)(const OrtEpFactory* self);
};

namespace sardonyx::plugin {

/// The two functions that a library exports.
using CreateFactories = OrtStatus* (*)(const char* name, const OrtApiBase* api, const OrtLogger* logger,
                                       OrtEpFactory** factories, size_t room, size_t* count);
using ReleaseFactory = OrtStatus* (*)(OrtEpFactory * factory);

/// The first version that has factories, and the first in which a provider can compile.
inline constexpr std::uint32_t kFactoriesVersion = 22;
inline constexpr std::uint32_t kCompilingVersion = 23;

using c_api::since;

}  // namespace sardonyx::plugin
