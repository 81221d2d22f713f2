#include "base/os/windows/adapters.h"

#include <algorithm>
#include <charconv>

namespace sardonyx::os::windows {
namespace {

/// The vendor's and the device's.
using Ids = std::pair<std::uint32_t, std::uint32_t>;

/// It lacks the flag of software when it stands in for a card's missing driver.
constexpr Ids kBasicRenderDriver{0x1414, 0x8C};

/// The four characters after `label`, as DXGI and DXCore number them: PCI's are hexadecimal, and ACPI's are
/// the number's own bytes. 0 if there are none.
std::uint32_t id_after(std::string_view label, std::string_view hardware_id) {
  const std::size_t start = hardware_id.find(label);
  if (start == std::string_view::npos) return 0;
  const std::string_view word = hardware_id.substr(start + label.size(), 4);
  if (word.size() < 4) return 0;
  std::uint32_t id = 0;
  if (hardware_id.starts_with("PCI")) {
    const char* end = std::from_chars(word.data(), word.data() + word.size(), id, 16).ptr;
    return end == word.data() + word.size() ? id : 0;
  }
  for (int i = 0; i < 4; ++i) id |= std::uint32_t{static_cast<unsigned char>(word[i])} << 8 * i;
  return id;
}

Ids ids_of(const InstalledDevice& device) {
  return {id_after("VEN_", device.hardware_id), id_after("DEV_", device.hardware_id)};
}
Ids ids_of(const HardwareDevice& device) { return {device.vendor_id, device.device_id}; }

template <class Device>
auto count_of(const std::vector<Device>& devices, Ids ids) {
  return std::ranges::count(devices, ids, [](const Device& device) { return ids_of(device); });
}

void describe(HardwareDevice& device, const std::string& name) {
  const std::size_t last = name.find_last_not_of(' ');
  if (last != std::string::npos) device.metadata["Description"] = name.substr(0, last + 1);
}

/// The GPUs and NPUs that have a driver.
class Adapters {
 public:
  /// Null for software. `type` counts only if the adapter is new.
  HardwareDevice* add(const Adapter& adapter, DeviceType type) {
    if (!adapter.is_hardware || Ids(adapter.vendor_id, adapter.device_id) == kBasicRenderDriver)
      return nullptr;
    if (const auto known = find(adapter.luid); known != devices.end()) return &*known;
    HardwareDevice& device = devices.emplace_back(HardwareDevice{type, adapter.vendor_id, adapter.device_id});
    device.metadata["LUID"] = std::to_string(adapter.luid);
    describe(device, adapter.name);
    return &device;
  }

  std::vector<HardwareDevice>::iterator find(std::uint64_t luid) {
    return std::ranges::find(devices, std::to_string(luid),
                             [](const HardwareDevice& device) { return device.metadata.at("LUID"); });
  }

  std::vector<HardwareDevice> devices;
};

/// A display without hardware, such as Remote Desktop's, poses as the card that draws for it, under a LUID of
/// its own. It shows as one more than are installed, and ranks behind them.
void drop_virtual_displays(Adapters& adapters, const DeviceAnswers& answers) {
  auto displays = count_of(answers.installed, {0, 0});
  for (auto luid = answers.fastest_first.rbegin(); displays > 0 && luid != answers.fastest_first.rend();
       ++luid) {
    const auto device = adapters.find(*luid);
    if (device == adapters.devices.end()) continue;
    const auto installed = count_of(answers.installed, ids_of(*device));
    if (installed == 0 || count_of(adapters.devices, ids_of(*device)) <= installed) continue;
    adapters.devices.erase(device);
    --displays;
  }
}

std::vector<HardwareDevice> join_adapters(const DeviceAnswers& answers) {
  Adapters adapters;
  for (const auto& [adapter, number, video_memory] : answers.dxgi) {
    HardwareDevice* gpu = adapters.add(adapter, DeviceType::kGpu);
    if (gpu == nullptr) continue;
    gpu->metadata["DxgiAdapterNumber"] = std::to_string(number);
    gpu->metadata["DxgiVideoMemory"] = std::to_string(video_memory >> 20) + " MB";
    if (const auto rank = std::ranges::find(answers.fastest_first, adapter.luid);
        rank != answers.fastest_first.end())
      gpu->metadata["DxgiHighPerformanceIndex"] = std::to_string(rank - answers.fastest_first.begin());
  }
  for (const auto& [adapter, draws, is_integrated] : answers.dxcore) {
    HardwareDevice* device = adapters.add(adapter, draws ? DeviceType::kGpu : DeviceType::kNpu);
    if (device != nullptr && is_integrated) device->metadata["Discrete"] = *is_integrated ? "0" : "1";
  }
  drop_virtual_displays(adapters, answers);
  return std::move(adapters.devices);
}

}  // namespace

Hardware hardware_from(const DeviceAnswers& answers) {
  Hardware hardware{.working = join_adapters(answers), .on_bus = {}};
  for (const InstalledDevice& installed : answers.installed) {
    const Ids ids = ids_of(installed);
    if (ids == Ids()) continue;
    for (HardwareDevice& device : hardware.working) {
      if (ids_of(device) != ids || !device.vendor.empty()) continue;
      device.vendor = installed.maker;
      describe(device, installed.name);
    }
    if (count_of(hardware.working, ids) == 0)
      describe(hardware.on_bus.emplace_back(HardwareDevice{installed.type, ids.first, ids.second}),
               installed.name);
  }
  HardwareDevice cpu{.vendor = answers.processor_vendor};
  describe(cpu, answers.processor_name);
  hardware.working.insert(hardware.working.begin(), std::move(cpu));
  return hardware;
}

}  // namespace sardonyx::os::windows
