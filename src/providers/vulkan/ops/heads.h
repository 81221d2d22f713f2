#pragma once

// What the attention operators share: heads on the device, their caches, and attention itself.

#include "ops/attention/heads.h"
#include "providers/vulkan/step.h"

namespace sardonyx::vulkan {

/// Heads that lie in a tensor from element `start` on. The layout has no data.
struct DeviceHeads {
  DeviceTensor tensor;
  Heads layout;
  int64_t start = 0;

  /// Of a tensor of rank 3 with `count` heads, or of the last four axes of a larger one.
  static DeviceHeads of(const DeviceTensor& tensor, int64_t count = 0);
  /// `count` heads of `size` features, from column `first` of a `batch x positions x hidden` tensor on.
  static DeviceHeads in_columns(const DeviceTensor& tensor, int64_t first, int64_t count, int64_t size);
  /// As many heads with `positions` each, in a new tensor of floats.
  DeviceHeads in_temporary(const Step& step, int64_t positions) const;
};

/// A rotary embedding, whose tables have a row of angles for each position.
struct Rotary {
  DeviceTensor cosines;
  DeviceTensor sines;
  bool interleaved;
  /// How many of each row's angles are used.
  int64_t pairs;
  /// As `rows_given` says, a tensor of int64 has the row of every token, or of the first, or is not read.
  int rows_given = code::kNoRows;
  std::optional<DeviceTensor> rows = {};
  /// In tokens, between sequences.
  int64_t stride = 0;
  /// Where to report a row outside the tables, unless there can be none.
  std::optional<BufferId> fault = {};

  int64_t table_rows() const { return product(cosines.shape, 0, cosines.shape.size() - 1); }
  std::string describe_outside(int64_t row) const;
};

/// What is done to heads as they move, in this order.
struct Changes {
  std::optional<DeviceTensor> bias = {};
  int64_t bias_start = 0;
  std::optional<Rotary> rotary = {};
};

/// A buffer with two words for each sequence: how many old positions its cache keeps, and how many follow.
using Progress = BufferId;
Progress same_progress(const Step& step, int64_t sequences, int64_t past, int64_t added);

/// With `progress`, the heads are appended to a cache.
void move_heads(const Step& step, const DeviceHeads& from, const DeviceHeads& to, const Changes& changes,
                std::optional<Progress> progress = {});
/// The heads themselves if nothing is done to them, and otherwise a copy.
DeviceHeads changed(const Step& step, const DeviceHeads& heads, const Changes& changes);

/// Starts `present` with the old positions, and zeroes the rest. If it is the past's buffer, nothing is done.
void carry_over(const Step& step, const std::optional<DeviceTensor>& past, const DeviceTensor& present,
                Progress progress);

/// The keys or values to attend to: the first `held` positions of an optional input, followed by `added`.
/// They are written to an output if that is wanted.
DeviceHeads appended(const Step& step, int past_input, int64_t held, const DeviceHeads& added,
                     const Changes& changes, int present_output);

/// The `Head`s of shaders/heads.glsl.
struct HeadTable {
  static constexpr int64_t kWordsEach = 10;

  BufferId buffer;
  int64_t count;
  /// How many in a row have the same keys and values.
  int64_t sharing;
  /// Whether all queries, all keys and all values start at a multiple of four elements.
  std::array<bool, 3> aligned;
};

/// Runs what the CPU's kernel would into output 0, with tensors in place of its pointers: queries, keys and
/// values, then the masks. The work depends on the most keys that a head may have, and not on how many it
/// has.
void attend(const Step& step, const kernels::Attention& attention, const HeadTable& heads,
            const std::vector<DeviceTensor>& sources);
/// The same for the attention's own heads, whose queries, keys and values count from `starts`.
void attend(const Step& step, const kernels::Attention& attention, const std::vector<DeviceTensor>& sources,
            const std::array<int64_t, 3>& starts = {});

}  // namespace sardonyx::vulkan
