#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sardonyx::vulkan {

struct Adapter;

/// A workgroup's share of a product, as the constants of shaders/tiled_product.glsl give it.
struct Tile {
  std::string_view name;
  int64_t rows;
  int64_t columns;
  int64_t slab_depth;
};

/// All fit the 16 KB of shared memory that every device has. Only timing chooses the last, whose 128 sums a
/// thread are more than some devices have registers for.
inline constexpr Tile kTiles[] = {{"32x64", 32, 64, 16},
                                  {"64x64", 64, 64, 16},
                                  {"64x128", 64, 128, 16},
                                  {"128x64", 128, 64, 16},
                                  {"128x128", 128, 128, 8}};

/// What a session lets its shaders use.
struct Features {
  bool subgroups = true;
  /// Whether products and attention read halves where they lie.
  bool half_storage = true;
  /// Whether a product's tile is chosen by timing, rather than by an estimate. Unless the caller says, it is
  /// on all but software.
  std::optional<bool> times_tiles = {};
  /// The tile of all products, if the caller has named one.
  std::optional<Tile> tile = {};

  /// Takes one of the provider's options, or says that the key is none of these. Throws for a bad value.
  bool set(std::string_view key, std::string_view value);
  /// Those that the device has, with nothing left unsaid.
  Features on(const Adapter& adapter) const;
};

}  // namespace sardonyx::vulkan
