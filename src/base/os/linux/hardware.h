#pragma once

#include <filesystem>

#include "base/os/hardware.h"

namespace sardonyx::os {

/// `list_hardware`, from the `proc` and `sys` trees under `root`, which in tests are samples.
Hardware read_hardware(const std::filesystem::path& root);

}  // namespace sardonyx::os
