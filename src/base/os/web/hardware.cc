#include "base/os/hardware.h"

namespace sardonyx::os {

Hardware list_hardware() {
  return {.working = {{.type = DeviceType::kCpu, .metadata = {{"Description", "WebAssembly"}}}},
          .on_bus = {}};
}

}  // namespace sardonyx::os
