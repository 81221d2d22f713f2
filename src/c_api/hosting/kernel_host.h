#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "c_api/environment.h"
#include "c_api/value.h"

struct OrtEp;

namespace sardonyx::c_api {

/// What the kernels of one library share in a session. Custom operators have only the first two members.
struct KernelHost {
  OrtLogger logger;
  std::map<std::string, std::string> config;
  const OrtEp* provider = nullptr;
  /// Where the provider's tensors lie, unless that is the host's memory.
  std::optional<OrtMemoryInfo> device = {};
  /// The provider's own, for memory that a run may write.
  std::vector<std::pair<OrtMemoryInfo, OrtAllocator*>> allocators = {};

  /// Throws for the memory of another device.
  OrtAllocator& allocator_for(const OrtMemoryInfo& memory) const;
  OrtAllocator& allocator_for(OrtMemType type) const;
};

/// Whether both lie in one memory, whatever their names and allocators.
bool is_same_place(const OrtMemoryInfo& one, const OrtMemoryInfo& other);

}  // namespace sardonyx::c_api
