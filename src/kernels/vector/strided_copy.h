#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/workspace.h"

namespace sardonyx::kernels {

/// Copies a box of elements from one layout to another: a transposition, a slice, a broadcast or a mix of
/// them. Planned once, run many times.
class StridedCopy {
 public:
  /// Strides here are in bytes.
  struct Axis {
    int64_t size = 1;
    int64_t from = 0;
    int64_t to = 0;
  };
  /// Two axes of the box, which an inner loop copies in one call.
  struct Plane {
    Axis rows;
    Axis columns;
    int64_t element_bytes = 0;
  };
  using PlaneCopy = void (*)(const Plane&, const std::byte* from, std::byte* to);

  /// Copies nothing.
  StridedCopy() = default;
  /// Strides are in elements. Those of the source may be zero or negative.
  StridedCopy(size_t element_bytes, std::span<const int64_t> shape, std::span<const int64_t> from_strides,
              std::span<const int64_t> to_strides);

  /// The pointers are those of the element at index zero. What is read must not overlap what is written.
  void run(const void* from, void* to, Workspace& workspace) const;

 private:
  void cut_into_tiles(bool transposes);
  void copy_tiles(const std::byte* from, std::byte* to, int64_t begin, int64_t end) const;

  Plane plane_;
  PlaneCopy copy_plane_ = nullptr;
  /// Step from tile to tile; the last two do so within the plane, whose last tiles take the remainder too.
  std::vector<Axis> tile_axes_;
  int64_t tile_rows_ = 0;
  int64_t tile_columns_ = 0;
  int64_t tile_count_ = 0;
  int64_t tile_cost_ = 0;
};

}  // namespace sardonyx::kernels
