#include "providers/vulkan/features.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "providers/vulkan/instance.h"

namespace sardonyx::vulkan {

Features Features::on(const Adapter& adapter) const {
  return {subgroups && adapter.shuffles, half_storage, times_tiles.value_or(!adapter.is_software()), tile};
}

bool Features::set(std::string_view key, std::string_view value) {
  if (key == "subgroups" || key == "half_storage") {
    require(value == "0" || value == "1", "The Vulkan option {} must be 0 or 1, but is '{}'.", key, value);
    (key == "subgroups" ? subgroups : half_storage) = value == "1";
    return true;
  }
  if (key != "tile") return false;
  times_tiles = value == "timed";
  if (value == "timed" || value == "estimated") return true;
  std::vector<std::string> names;
  for (const Tile& each : kTiles) {
    if (each.name == value) tile = each;
    names.emplace_back(each.name);
  }
  require(tile.has_value(), "The Vulkan option tile must be timed, estimated or one of {}, but is '{}'.",
          names, value);
  return true;
}

}  // namespace sardonyx::vulkan
