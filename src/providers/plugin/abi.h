#pragma once

// The structures that a plugin library fills in. Their layout is ONNX Runtime's, up to the last member that
// Sardonyx reads. A plugin's structure ends with the members of its own `version`, so read any member that
// has a version beside it through `since`.

#include <cstddef>
#include <cstdint>

#include "c_api/hosting/libraries.h"

struct OrtAllocator;
struct OrtApiBase;
struct OrtEpDevice;
struct OrtEpGraphSupportInfo;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtKernelRegistry;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMemoryDevice;
struct OrtMemoryInfo;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtRunOptions;
struct OrtSessionOptions;
struct OrtSharedPrePackedWeightCache;
struct OrtStatus;
struct OrtSyncStream;
struct OrtValue;

enum class OrtEpDataLayout : int { kChannelsFirst, kChannelsLast };
enum class OrtCompiledModelCompatibility : int {
  kNotApplicable,
  kOptimal,
  kPrefersRecompiling,
  kUnsupported
};

struct OrtDataTransferImpl {
  std::uint32_t version;
  void (*release)(OrtDataTransferImpl* self);
  bool (*can_copy)(const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to);
  OrtStatus* (*copy)(OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                     size_t count);
};

struct OrtSyncNotificationImpl {
  std::uint32_t version;
  void (*release)(OrtSyncNotificationImpl* self);
  OrtStatus* (*activate)(OrtSyncNotificationImpl* self);
  void (*unread_after_activate)();
  OrtStatus* (*wait_on_host)(OrtSyncNotificationImpl* self);
};

struct OrtSyncStreamImpl {
  std::uint32_t version;
  void (*release)(OrtSyncStreamImpl* self);
  void* (*handle)(OrtSyncStreamImpl* self);
  OrtStatus* (*create_notification)(OrtSyncStreamImpl* self, OrtSyncNotificationImpl** notification);
  OrtStatus* (*flush)(OrtSyncStreamImpl* self);
  OrtStatus* (*on_run_end)(OrtSyncStreamImpl* self);
};

struct OrtKernelImpl {
  std::uint32_t version;
  std::uint32_t flags;
  OrtStatus* (*compute)(OrtKernelImpl* self, OrtKernelContext* context);
  void (*release)(OrtKernelImpl* self);
  OrtStatus* (*pack)(OrtKernelImpl* self, const OrtValue* weight, int input, OrtAllocator* allocator,
                     OrtSharedPrePackedWeightCache* cache, bool* is_packed);
};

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
  OrtStatus* (*converts_layout)(OrtEp* self, const char* domain, const char* op, OrtEpDataLayout layout,
                                int* answer);
  void (*unread_after_layout)();
  OrtStatus* (*on_run_start)(OrtEp* self, const OrtRunOptions* options);
  OrtStatus* (*on_run_end)(OrtEp* self, const OrtRunOptions* options, bool synchronizes);
  OrtStatus* (*create_allocator)(OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** allocator);
  OrtStatus* (*create_stream)(OrtEp* self, const OrtMemoryDevice* memory, OrtSyncStreamImpl** stream);
  const char* (*compatibility)(OrtEp* self, const OrtGraph* graph);
  // 24
  OrtStatus* (*registry)(OrtEp* self, const OrtKernelRegistry** registry);
  OrtStatus* (*runs_concurrently)(OrtEp* self, bool* answer);
  // 25
  OrtStatus* (*synchronize)(OrtEp* self);
  void (*unread_after_synchronize)();
  // 26
  bool (*captures_graphs)(const OrtEp* self);
  void (*unread_after_capture[4])();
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
  OrtStatus* (*validate)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t count,
                         const char* compatibility, OrtCompiledModelCompatibility* verdict);
  OrtStatus* (*create_allocator)(OrtEpFactory* self, const OrtMemoryInfo* memory,
                                 const OrtKeyValuePairs* options, OrtAllocator** allocator);
  void (*release_allocator)(OrtEpFactory* self, OrtAllocator* allocator);
  OrtStatus* (*create_transfer)(OrtEpFactory* self, OrtDataTransferImpl** transfer);
  bool (*has_streams)(const OrtEpFactory* self);
  OrtStatus* (*create_stream)(OrtEpFactory* self, const OrtMemoryDevice* memory,
                              const OrtKeyValuePairs* options, OrtSyncStreamImpl** stream);
};

namespace sardonyx::plugin {

/// The two functions that a library exports.
using CreateFactories = OrtStatus* (*)(const char* name, const OrtApiBase* api, const OrtLogger* logger,
                                       OrtEpFactory** factories, size_t room, size_t* count);
using ReleaseFactory = OrtStatus* (*)(OrtEpFactory * factory);
using CreateKernel = OrtStatus* (*)(void* state, const OrtKernelInfo* info, OrtKernelImpl** kernel);

/// The first version that has factories, and the first in which a provider can compile.
inline constexpr std::uint32_t kFactoriesVersion = 22;
inline constexpr std::uint32_t kCompilingVersion = 23;

using c_api::since;

}  // namespace sardonyx::plugin
