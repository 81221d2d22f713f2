#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "onnx/ort_layouts/blocked_filters.h"
#include "onnx/ort_layouts/ort_layouts.h"

namespace sardonyx::onnx {

/// Which values of a model are blocked images, and how many of their channels are padding. A blocked image
/// has a standard one's shape, so only the nodes around it tell.
class BlockedImages {
 public:
  /// The channels that some images share, because the nodes between them treat each channel on its own.
  struct Channels {
    /// With the padding; 0 if no weights show it.
    int64_t stored = 0;
    /// Those that some node reads. They come first.
    int64_t used = 0;
    Channels* merged_into = nullptr;
  };

  enum class Role {
    kEntry,        ///< ReorderInput.
    kExit,         ///< ReorderOutput.
    kConvolution,  ///< Dense or grouped. With fewer inputs than a block, it reads a standard image.
    kDepthwise,
    kSpatial,   ///< A pool or Upsample.
    kReshape,   ///< Gives the block an axis of its own so that an Add can broadcast, or takes that axis away.
    kStandard,  ///< An elementwise node or a Concat, which means the same in both layouts.
  };

  struct Step {
    Graph* graph;
    Node* node;
    Role role;
    /// Null for a standard image.
    Channels* input = nullptr;
    Channels* output = nullptr;
    std::optional<BlockedFilters> weights = {};
  };

  /// Throws if a blocked image reaches a node that would see its layout.
  BlockedImages(Graph& graph, BlockSizes sizes);

  /// The nodes that read or make blocked images, in running order.
  const std::vector<Step>& steps() const { return steps_; }
  int64_t block() const { return block_; }
  /// Whether the model allows both sizes, and its result depends on which is taken.
  bool is_block_assumed() const { return is_block_assumed_; }

 private:
  void trace(Graph& graph);
  void trace_blocked_operator(Graph& graph, Node& node);
  void trace_convolution(Step& step);
  void trace_standard_operator(Graph& graph, Node& node);
  Channels* channels_of(const Edge* edge) const;
  Channels* new_channels(int64_t stored) { return &channels_.emplace_back(Channels{stored}); }

  bool allows_block(int64_t block) const;
  void choose_block(BlockSizes sizes);
  void find_used_channels();

  std::vector<Step> steps_;
  std::deque<Channels> channels_;
  std::unordered_map<const Edge*, Channels*> images_;
  int64_t block_ = 0;
  bool is_block_assumed_ = false;
};

}  // namespace sardonyx::onnx
