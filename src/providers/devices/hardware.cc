#include "providers/devices/hardware.h"

#include <algorithm>

#include "base/format.h"

namespace sardonyx {
namespace {

constexpr std::uint32_t kAmdProcessors = 0x1022;
constexpr std::uint32_t kIntel = 0x8086;

constexpr std::pair<std::uint32_t, std::string_view> kVendors[] = {
    {0x1002, "AMD"},      {kAmdProcessors, "AMD"}, {0x10DE, "NVIDIA"},   {0x13B5, "Arm"},
    {kIntel, "Intel"},    {0x1010, "Imagination"}, {0x102B, "Matrox"},   {0x106B, "Apple"},
    {0x14E4, "Broadcom"}, {0x15AD, "VMware"},      {0x17CB, "Qualcomm"}, {0x1A03, "ASPEED"},
    {0x1AF4, "Red Hat"},  {0x5143, "Qualcomm"}};

const std::string* field(const HardwareDevice& device, const std::string& key) {
  const auto found = device.metadata.find(key);
  return found != device.metadata.end() ? &found->second : nullptr;
}

}  // namespace

std::vector<HardwareDevice> devices_among(const os::Hardware& found) {
  std::vector<HardwareDevice> devices = found.working;
  for (const HardwareDevice& device : found.on_bus) {
    const auto is_it = [&](const HardwareDevice& listed) { return is_same_hardware(listed, device); };
    if (std::ranges::none_of(found.working, is_it)) devices.push_back(device);
  }
  for (HardwareDevice& device : devices) {
    const std::uint32_t id = device.vendor == "GenuineIntel"   ? kIntel
                             : device.vendor == "AuthenticAMD" ? kAmdProcessors
                                                               : 0;
    if (id != 0) device.vendor_id = id;
    if (id != 0 || device.vendor.empty()) device.vendor = vendor_name(device.vendor_id);
  }
  return devices;
}

const std::vector<HardwareDevice>& machine_hardware() {
  static const auto* const hardware = new std::vector(devices_among(os::list_hardware()));
  return *hardware;
}

std::string vendor_name(std::uint32_t vendor_id) {
  const auto* found =
      std::ranges::find_if(kVendors, [&](const auto& vendor) { return vendor.first == vendor_id; });
  return found != std::end(kVendors) ? std::string(found->second) : "";
}

bool is_same_hardware(const HardwareDevice& a, const HardwareDevice& b) {
  for (const char* key : {"LUID", "pci_bus_id"}) {
    const std::string* of_a = field(a, key);
    const std::string* of_b = field(b, key);
    if (of_a != nullptr && of_b != nullptr) return *of_a == *of_b;
  }
  // The parts of Apple's chips have no id, but Vulkan makes one up.
  const bool may_be_one_model = a.device_id == b.device_id || a.device_id == 0 || b.device_id == 0;
  return a.type == b.type && a.vendor_id == b.vendor_id && may_be_one_model;
}

bool is_discrete(const HardwareDevice& device) {
  const std::string* discrete = field(device, "Discrete");
  return discrete != nullptr && *discrete == "1";
}

std::string to_text(DeviceType type) {
  if (type == DeviceType::kCpu) return "CPU";
  return type == DeviceType::kGpu ? "GPU" : "NPU";
}

std::string to_text(const HardwareDevice& device) {
  if (const std::string* description = field(device, "Description"))
    return format("{} '{}'", device.type, *description);
  return format("{} '{}{}{:04x}:{:04x}'", device.type, device.vendor, device.vendor.empty() ? "" : " ",
                device.vendor_id, device.device_id);
}

}  // namespace sardonyx
