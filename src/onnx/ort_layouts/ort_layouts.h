#pragma once

// The operators with which ONNX Runtime's optimiser lays images out for its own kernels. None of them runs
// here: the reader turns them back into the standard ones that they were made from.

#include <optional>
#include <string>
#include <string_view>

#include "base/source_bytes.h"
#include "graph/graph.h"

namespace sardonyx::onnx {

/// Channels in blocks as wide as the vectors of the machine that saved the model.
inline constexpr std::string_view kBlockedDomain = "com.microsoft.nchwc";
/// Standard operators on channels-last images.
inline constexpr std::string_view kChannelsLastDomain = "com.ms.internal.nhwc";

inline bool is_layout_domain(std::string_view domain) {
  return domain == kBlockedDomain || domain == kChannelsLastDomain;
}

/// The config entry that states the width of the blocks, which a file does not record.
inline constexpr std::string_view kBlockSizeEntry = "session.nchwc_block_size";

struct BlockSizes {
  std::optional<int64_t> stated;
  /// ONNX Runtime's on this machine, for a model that gives no sign of its own.
  int64_t local = 8;
};

/// None in a reduced build whose config names none. They have no kernels.
std::span<const OpDef> layout_ops();

/// Replaces them all, in subgraphs too. Returns a warning if the width of the blocks had to be assumed.
std::optional<std::string> restore_standard_layout(Graph& graph, const SourceBytes& source, BlockSizes sizes);

}  // namespace sardonyx::onnx
