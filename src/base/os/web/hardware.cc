#include "base/os/hardware.h"

namespace sardonyx::os {

Hardware list_hardware(const std::filesystem::path& /*root*/) {
  return {.working = {{.type = DeviceType::kCpu, .metadata = {{"Description", "WebAssembly"}}}},
          .on_bus = {}};
}

}  // namespace sardonyx::os
