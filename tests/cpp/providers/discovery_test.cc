// Finding hardware in sample sysfs trees, and saying why it is not served.

#include "../sample_tree.h"
#include "base/os/linux/hardware.h"
#include "fake_provider.h"
#include "providers/devices/devices.h"
#include "providers/devices/hardware.h"

namespace sardonyx::testing {
namespace {

using Texts = std::vector<std::string>;

class Discovery : public SampleTree {
 protected:
  /// As the kernel lays it out: one folder, with links to it from the bus and from the driver's class.
  void add_pci(const std::string& slot, const std::string& kind, const std::string& vendor,
               const std::string& device, const std::string& node = "") const {
    const std::string folder = "sys/devices/pci0000:00/" + slot;
    write(folder + "/class", kind);
    write(folder + "/vendor", vendor);
    write(folder + "/device", device);
    link("sys/bus/pci/devices/" + slot, folder);
    if (!node.empty()) link("sys/class/" + node + "/device", folder);
  }

  void link(const std::string& path, const std::string& target) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::filesystem::create_directory_symlink(root_ / target, root_ / path);
  }

  std::vector<HardwareDevice> devices() const { return devices_among(os::read_hardware(root_)); }

  Texts found() const { return described(devices()); }
};

TEST_F(Discovery, AMachineWithoutSysfsHasACpu) { EXPECT_EQ(found(), Texts{"CPU '0000:0000'"}); }

TEST_F(Discovery, ReadsTheFirstProcessor) {
  write("proc/cpuinfo",
        "processor\t: 0\nvendor_id\t: AuthenticAMD\nmodel name\t: Ryzen 5: six cores\nflags\t:\n\nmodel "
        "name\t: other");
  EXPECT_EQ(found(), Texts{"CPU 'Ryzen 5: six cores'"});
  EXPECT_EQ(devices()[0].vendor_id, 0x1022U);
  write("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41");
  EXPECT_EQ(devices()[0].vendor, "Arm");
}

TEST_F(Discovery, ALaptopWithTwoGpusAndAnNpu) {
  add_pci("0000:00:02.0", "0x030000", "0x8086", "0x7d55", "drm/card2");
  add_pci("0000:03:00.0", "0x030000", "0x1002", "0x67df", "drm/card10");
  write("sys/class/drm/card10/device/mem_info_vram_vendor", "samsung");
  write("sys/class/drm/card10/device/uevent", "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:03:00.0");
  link("sys/class/drm/card2-eDP-1/device", "sys/devices/pci0000:00/0000:00:02.0");
  link("sys/class/drm/renderD128/device", "sys/devices/pci0000:00/0000:00:02.0");
  add_pci("0000:00:0b.0", "0x120000", "0x8086", "0x7d1d", "accel/accel0");
  add_pci("0000:00:1f.3", "0x040300", "0x8086", "0x7e28");
  EXPECT_EQ(found(),
            (Texts{"CPU '0000:0000'", "GPU 'Intel 8086:7d55' Discrete=0 card_idx=2 pci_bus_id=0000:00:02.0",
                   "GPU 'AMD 1002:67df' Discrete=1 card_idx=10 driver=amdgpu pci_bus_id=0000:03:00.0",
                   "NPU 'Intel 8086:7d1d' pci_bus_id=0000:00:0b.0"}));
}

TEST_F(Discovery, TheBusShowsEqualCardsThatHaveNoDrmNode) {
  add_pci("0000:17:00.0", "0x030200", "0x10de", "0x2330", "drm/card0");
  add_pci("0000:18:00.0", "0x030200", "0x10de", "0x2330");
  EXPECT_EQ(found(),
            (Texts{"CPU '0000:0000'", "GPU 'NVIDIA 10de:2330' Discrete=1 card_idx=0 pci_bus_id=0000:17:00.0",
                   "GPU 'NVIDIA 10de:2330' Discrete=1 pci_bus_id=0000:18:00.0"}));
}

TEST_F(Discovery, DamagedEntriesAreLeftOut) {
  write("proc/cpuinfo", ":\n: x\nno separator");
  write("sys/class/drm/card0/device/uevent", "DRIVER=simple-framebuffer");
  write("sys/class/drm/card1/device/vendor", "0xnonsense");
  write("sys/class/drm/card/device/vendor", "0x1002");
  link("sys/class/drm/card2/device", "nowhere");
  write("sys/class/accel", "a file");
  write("sys/bus/pci/devices/0000:00:01.0/class", "0xffffffffffffffffff");
  EXPECT_EQ(found(), Texts{"CPU '0000:0000'"});
}

TEST(SameHardware, ApplesGpuHasAnIdOnlyInVulkan) {
  const HardwareDevice in_vulkan{DeviceType::kGpu, 0x106B, 0x0E0603EF};
  EXPECT_TRUE(is_same_hardware({DeviceType::kGpu, 0x106B, 0}, in_vulkan));
  EXPECT_FALSE(is_same_hardware({DeviceType::kNpu, 0x106B, 0}, in_vulkan));
  EXPECT_FALSE(is_same_hardware({DeviceType::kGpu, 0x106B, 1}, in_vulkan));
}

TEST_F(Discovery, UnservedHardwareGetsEachProvidersReason) {
  add_pci("0000:01:00.0", "0x030000", "0x1002", "0x67df", "drm/card0");
  add_pci("0000:02:00.0", "0x030000", "0x1002", "0x67df", "drm/card1");
  add_pci("0000:03:00.0", "0x030000", "0x1a03", "0x2000", "drm/card2");
  add_pci("0000:04:00.0", "0x120000", "0x8086", "0x7d1d", "accel/accel0");
  std::vector<HardwareDevice> hardware = devices();
  hardware.erase(hardware.begin());
  const auto gpu = std::make_shared<Fake>();
  gpu->name = "Gpu";
  gpu->devices[0].hardware = hardware[0];
  gpu->refused = {{hardware[1], "its driver is too old"}, {{DeviceType::kGpu, 1, 2}, "it is not on the bus"}};
  Texts reasons;
  for (const UnservedDevice& device : unserved_among(hardware, std::vector{fake_factory(gpu)}))
    reasons.push_back(device.reason);
  EXPECT_EQ(reasons, (Texts{"Gpu: its driver is too old", "Gpu: it does not list this device",
                            "no provider here serves NPUs; register its maker's plugin library",
                            "Gpu: it is not on the bus"}));
}

}  // namespace
}  // namespace sardonyx::testing
