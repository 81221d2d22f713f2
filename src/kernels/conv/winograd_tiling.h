#pragma once

// How a form of Winograd's method covers a convolution. The form works along one axis or two, for a few taps.
// A kernel that is longer, or has further axes, is the sum of parts of that size, the last ones padded with
// zeros. A tile has transformed inputs for each part, but their products add up to one set of outputs.

#include "kernels/conv/volume.h"
#include "kernels/conv/winograd_transforms.h"

namespace sardonyx::kernels {

class WinogradTiling {
 public:
  /// A tile's image, and its first output along each axis.
  struct Tile {
    int64_t image;
    std::array<int64_t, 3> start;
  };
  /// Which of a form's taps, in which part, a tap of the kernel is.
  struct Place {
    int64_t part;
    int64_t tap;
  };

  WinogradTiling(const Window& window, const WinogradTransforms& form);

  /// False if the form would have to work along a strided axis, or wastes too much.
  bool fits() const { return fits_; }
  int64_t points() const { return product(&Axis::points); }
  int64_t parts() const { return product(&Axis::parts); }
  int64_t taps_in_part() const { return product(&Axis::taps); }
  int64_t outputs_in_tile() const { return product(&Axis::outputs); }
  int64_t tiles_in_image() const { return product(&Axis::tiles); }

  Tile tile(int64_t index) const;
  Place place_of(int64_t tap) const;
  /// One tile as an image of its own, without padding, stride or dilation.
  Window window_of_tile() const;

  // These list pixels of the batch in row-major order, with -1 for those outside their image.

  /// The points of each part in turn.
  void list_points(const Tile& tile, int64_t* pixels) const;
  /// The inputs of `window_of_tile`.
  void list_inputs(const Tile& tile, int64_t* pixels) const;
  void list_outputs(const Tile& tile, int64_t* pixels) const;

  /// The first of a tile's points if none lies outside, else -1. The lists of such tiles differ only by it.
  int64_t corner_if_inside(const Tile& tile) const;

  /// Whether the window of one of the tile's outputs holds none of the `prominent` points of any part.
  bool has_faint_window(const Tile& tile, const uint64_t* prominent) const;

 private:
  /// An axis that the form does not work along has tiles of one output, and a part for each tap.
  struct Axis {
    WindowAxis window;
    int64_t taps = 1;
    int64_t points = 1;
    int64_t outputs = 1;
    int64_t parts = 1;
    /// Between a tile's outputs. With a dilation they lie that far apart, and tiles interleave.
    int64_t spacing = 1;
    int64_t tiles = 0;

    int64_t first_input(int64_t start) const { return start * window.stride - window.pad_before; }
  };

  int64_t product(int64_t Axis::* size) const { return axes_[0].*size * axes_[1].*size * axes_[2].*size; }

  std::array<Axis, 3> axes_;
  bool fits_ = true;
};

}  // namespace sardonyx::kernels
