#include "kernels/conv/winograd_tiling.h"

namespace sardonyx::kernels {
namespace {

/// Evenly spaced positions along an axis of `size` pixels.
struct Line {
  int64_t first;
  int64_t step;
  int64_t count;
  int64_t size;

  /// Extends the index of a pixel by the `i`th position; -1 stays.
  int64_t extend(int64_t outer, int64_t i) const {
    const int64_t position = first + i * step;
    return outer >= 0 && position >= 0 && position < size ? outer * size + position : -1;
  }
};

/// Returns the end of the list. The lines are copies, which the stores cannot alias.
int64_t* list_grid(int64_t image, Line slices, Line rows, Line columns, int64_t* pixels) {
  for (int64_t i = 0; i < slices.count; ++i) {
    for (int64_t j = 0; j < rows.count; ++j) {
      const int64_t row = rows.extend(slices.extend(image, i), j);
      const uint64_t width = row >= 0 ? columns.size : 0;
      for (int64_t k = 0, column = columns.first; k < columns.count; ++k, column += columns.step)
        *pixels++ = static_cast<uint64_t>(column) < width ? row * columns.size + column : -1;
    }
  }
  return pixels;
}

}  // namespace

WinogradTiling::WinogradTiling(const Window& window, const WinogradTransforms& form) {
  const Volume volume = as_volume(window);
  // The weights' format follows from this, so it depends on the kernel's sizes alone.
  size_t longest = 2;
  for (const size_t i : {1, 0}) longest = volume[i].kernel > volume[longest].kernel ? i : longest;
  // On an image that is smaller than expected, a dilated tile may have but one output.
  const int64_t widest_dilation = form.axes == 2 ? 8 : 16;
  for (size_t i = 0; i < axes_.size(); ++i) {
    Axis& axis = axes_[i];
    axis.window = volume[i];
    if (form.axes == 2 ? i > 0 : i == longest) {
      axis.taps = form.axis_taps;
      axis.points = form.axis_points;
      axis.outputs = axis.points - axis.taps + 1;
      axis.spacing = axis.window.dilation;
      fits_ = fits_ && axis.window.stride == 1 && axis.spacing <= widest_dilation &&
              (form.axes == 2 ? axis.window.kernel == axis.taps : axis.window.kernel >= axis.taps);
    }
    axis.parts = ceil_div(axis.window.kernel, axis.taps);
    const int64_t period = axis.outputs * axis.spacing;
    axis.tiles =
        axis.window.output / period * axis.spacing + std::min(axis.window.output % period, axis.spacing);
  }
  fits_ = fits_ && parts() <= kMostWinogradPixels / points();
}

WinogradTiling::Tile WinogradTiling::tile(int64_t index) const {
  Tile tile{};
  for (size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    if (axis.tiles == 1) continue;
    const int64_t number = index % axis.tiles;
    index /= axis.tiles;
    const int64_t phase = axis.spacing == 1 ? 0 : number % axis.spacing;
    tile.start[i] = (number - phase) * axis.outputs + phase;
  }
  tile.image = index;
  return tile;
}

WinogradTiling::Place WinogradTiling::place_of(int64_t tap) const {
  const int64_t kernel_row = axes_[2].window.kernel;
  const int64_t kernel_slice = axes_[1].window.kernel * kernel_row;
  const int64_t positions[] = {tap / kernel_slice, tap % kernel_slice / kernel_row, tap % kernel_row};
  Place place{};
  for (size_t i = 0; i < axes_.size(); ++i) {
    place.part = place.part * axes_[i].parts + positions[i] / axes_[i].taps;
    place.tap = place.tap * axes_[i].taps + positions[i] % axes_[i].taps;
  }
  return place;
}

Window WinogradTiling::window_of_tile() const {
  Window window(axes_.size());
  for (size_t i = 0; i < axes_.size(); ++i) {
    const int64_t kernel = axes_[i].window.kernel;
    window[i] = {.input = axes_[i].outputs + kernel - 1, .output = axes_[i].outputs, .kernel = kernel};
  }
  return window;
}

void WinogradTiling::list_points(const Tile& tile, int64_t* pixels) const {
  const auto line = [&](size_t i, int64_t part) {
    const Axis& axis = axes_[i];
    const int64_t step = axis.window.dilation;
    return Line{axis.first_input(tile.start[i]) + part * axis.taps * step, step, axis.points,
                axis.window.input};
  };
  for (int64_t i = 0; i < axes_[0].parts; ++i) {
    for (int64_t j = 0; j < axes_[1].parts; ++j) {
      for (int64_t k = 0; k < axes_[2].parts; ++k)
        pixels = list_grid(tile.image, line(0, i), line(1, j), line(2, k), pixels);
    }
  }
}

int64_t WinogradTiling::corner_if_inside(const Tile& tile) const {
  int64_t corner = tile.image;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    const int64_t first = axis.first_input(tile.start[i]);
    const int64_t last = first + ((axis.parts - 1) * axis.taps + axis.points - 1) * axis.window.dilation;
    if (first < 0 || last >= axis.window.input) return -1;
    corner = corner * axis.window.input + first;
  }
  return corner;
}

void WinogradTiling::list_inputs(const Tile& tile, int64_t* pixels) const {
  const auto line = [&](size_t i) {
    const Axis& axis = axes_[i];
    return Line{axis.first_input(tile.start[i]), axis.window.dilation, axis.outputs + axis.window.kernel - 1,
                axis.window.input};
  };
  list_grid(tile.image, line(0), line(1), line(2), pixels);
}

void WinogradTiling::list_outputs(const Tile& tile, int64_t* pixels) const {
  const auto line = [&](size_t i) {
    return Line{tile.start[i], axes_[i].spacing, axes_[i].outputs, axes_[i].window.output};
  };
  list_grid(tile.image, line(0), line(1), line(2), pixels);
}

bool WinogradTiling::has_faint_window(const Tile& tile, const uint64_t* prominent) const {
  if (prominent[0] + 1 == uint64_t{1} << points()) return false;
  // A window is known by the bit of its first point.
  const int64_t bit_steps[] = {axes_[1].points * axes_[2].points, axes_[2].points, 1};
  const auto windows_holding = [&](uint64_t bits, size_t i, int64_t part) {
    const int64_t taps = std::min(axes_[i].taps, axes_[i].window.kernel - part * axes_[i].taps);
    uint64_t windows = 0;
    for (int64_t tap = 0; tap < taps; ++tap) windows |= bits >> (tap * bit_steps[i]);
    return windows;
  };
  uint64_t covered = 0;
  for (int64_t i = 0; i < axes_[0].parts; ++i) {
    for (int64_t j = 0; j < axes_[1].parts; ++j) {
      for (int64_t k = 0; k < axes_[2].parts; ++k)
        covered |= windows_holding(windows_holding(windows_holding(*prominent++, 2, k), 1, j), 0, i);
    }
  }
  uint64_t wanted = 1;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    const uint64_t first = wanted;
    for (int64_t j = 1; j < axis.outputs && tile.start[i] + j * axis.spacing < axis.window.output; ++j)
      wanted |= first << (j * bit_steps[i]);
  }
  return (wanted & ~covered) != 0;
}

}  // namespace sardonyx::kernels
