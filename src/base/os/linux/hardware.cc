// From Linux's `proc` and `sys` trees. Whatever is missing there is left out quietly, except the CPU.

#include "base/os/linux/hardware.h"

#include <sys/auxv.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kAmd = 0x1002;
constexpr std::uint32_t kNvidia = 0x10DE;
constexpr std::uint32_t kArm = 0x13B5;
constexpr std::uint32_t kIntel = 0x8086;

std::optional<std::uint32_t> parse_hex(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, 16);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<std::uint32_t> read_hex(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return parse_hex(word);
}

/// The first record of a file of lines such as "key : value".
std::map<std::string, std::string> read_fields(const fs::path& file, char separator) {
  std::map<std::string, std::string> fields;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line) && !line.empty();) {
    const size_t split = line.find(separator);
    const size_t value = split == std::string::npos ? split : line.find_first_not_of(" \t", split + 1);
    if (value == std::string::npos || split == 0) continue;
    fields.emplace(line.substr(0, line.find_last_not_of(" \t", split - 1) + 1), line.substr(value));
  }
  return fields;
}

/// Shorter names first, so that card2 comes before card10.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    entries.push_back(entry->path());
  std::ranges::sort(entries, {}, [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return entries;
}

/// The digits of a name such as "card0". Connectors such as "card0-HDMI-A-1" have none.
std::string number_after(std::string_view prefix, const fs::path& entry) {
  const std::string name = entry.filename().string();
  const bool fits =
      name.starts_with(prefix) && name.find_first_not_of("0123456789", prefix.size()) == std::string::npos;
  return fits ? name.substr(prefix.size()) : "";
}

HardwareDevice read_cpu(const fs::path& root) {
  // Only the first processor is read, since the kernel is slow to describe hundreds.
  std::map<std::string, std::string> fields = read_fields(root / "proc/cpuinfo", ':');
  HardwareDevice cpu;
  if (fields["CPU implementer"] == "0x41") cpu.vendor_id = kArm;
  cpu.vendor = fields["vendor_id"];
  if (!fields["model name"].empty()) cpu.metadata["Description"] = fields["model name"];
  return cpu;
}

/// Linux has no flag for this, so it is told from what each maker's devices show.
std::optional<bool> looks_discrete(const HardwareDevice& gpu, const fs::path& folder) {
  std::error_code error;
  const auto bus = gpu.metadata.find("pci_bus_id");
  if (gpu.vendor_id == kNvidia) return true;
  if (gpu.vendor_id == kIntel && bus != gpu.metadata.end()) return !bus->second.ends_with(":00:02.0");
  if (gpu.vendor_id == kAmd && fs::exists(folder / "mem_info_vram_vendor", error)) return true;
  return std::nullopt;
}

HardwareDevice read_device(DeviceType type, const fs::path& folder) {
  HardwareDevice device{type, read_hex(folder / "vendor").value_or(0),
                        read_hex(folder / "device").value_or(0)};
  std::map<std::string, std::string> event = read_fields(folder / "uevent", '=');
  if (!event["DRIVER"].empty()) device.metadata["driver"] = event["DRIVER"];
  std::error_code error;
  const std::string name = fs::canonical(folder, error).filename().string();
  if (!event["PCI_SLOT_NAME"].empty()) {
    device.metadata["pci_bus_id"] = event["PCI_SLOT_NAME"];
  } else if (std::ranges::count(name, ':') == 2) {
    device.metadata["pci_bus_id"] = name;
  }
  if (const auto discrete = type == DeviceType::kGpu ? looks_discrete(device, folder) : std::nullopt)
    device.metadata["Discrete"] = *discrete ? "1" : "0";
  return device;
}

std::optional<DeviceType> type_of_pci_class(std::uint32_t code) {
  constexpr std::uint32_t kVga = 0x0300, k3dController = 0x0302, kOtherDisplay = 0x0380,
                          kAccelerator = 0x1200;
  const std::uint32_t kind = code >> 8;
  if (kind == kVga || kind == k3dController || kind == kOtherDisplay) return DeviceType::kGpu;
  return kind == kAccelerator ? std::optional(DeviceType::kNpu) : std::nullopt;
}

}  // namespace

Hardware read_hardware(const fs::path& root) {
  std::vector<HardwareDevice> devices{read_cpu(root)};
  for (const fs::path& card : entries_of(root / "sys/class/drm")) {
    const std::string number = number_after("card", card);
    // A card without a vendor is a framebuffer or a display controller.
    if (number.empty() || !read_hex(card / "device/vendor")) continue;
    devices.emplace_back(read_device(DeviceType::kGpu, card / "device")).metadata["card_idx"] = number;
  }
  for (const fs::path& accelerator : entries_of(root / "sys/class/accel")) {
    if (!number_after("accel", accelerator).empty())
      devices.push_back(read_device(DeviceType::kNpu, accelerator / "device"));
  }
  std::vector<HardwareDevice> on_bus;
  for (const fs::path& slot : entries_of(root / "sys/bus/pci/devices")) {
    if (const std::optional<DeviceType> type = type_of_pci_class(read_hex(slot / "class").value_or(0)))
      on_bus.push_back(read_device(*type, slot));
  }
  return {std::move(devices), std::move(on_bus)};
}

Hardware list_hardware() { return read_hardware("/"); }

ArmFeatures arm_features() {
  // Older C libraries lack these bits' names.
  constexpr unsigned long kDotProduct = 1UL << 20;
  constexpr unsigned long kI8mm = 1UL << 13;
  return {(getauxval(AT_HWCAP) & kDotProduct) != 0, (getauxval(AT_HWCAP2) & kI8mm) != 0};
}

}  // namespace sardonyx::os
