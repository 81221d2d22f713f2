// The hardware that follows from Windows' answers. They are made up from Microsoft's documentation and the
// makers' published ids, not recorded.

#include "base/os/windows/adapters.h"
#include "fake_provider.h"
#include "providers/devices/devices.h"
#include "providers/devices/hardware.h"

namespace sardonyx::testing {
namespace {

using os::windows::Adapter;
using os::windows::DeviceAnswers;
using os::windows::InstalledDevice;
using Texts = std::vector<std::string>;

const InstalledDevice kInstalledCard{DeviceType::kGpu, R"(PCI\VEN_10DE&DEV_28A0&SUBSYS_0C1A1028&REV_A1)",
                                     "RTX 4060", "NVIDIA"};
const InstalledDevice kRemoteDisplay{DeviceType::kGpu, "RdpIdd_IndirectDisplay",
                                     "Microsoft Remote Display Adapter", "Microsoft"};
const Adapter kBasicRenderer{90, 0x1414, 0x8C, "Microsoft Basic Render Driver", false};

Adapter card(std::uint64_t luid) { return {luid, 0x10DE, 0x28A0, "RTX 4060"}; }

std::vector<HardwareDevice> devices_of(const DeviceAnswers& answers) {
  return devices_among(os::windows::hardware_from(answers));
}

Texts luids_of(const DeviceAnswers& answers) {
  Texts luids;
  for (const HardwareDevice& device : devices_of(answers)) {
    if (device.type != DeviceType::kCpu) luids.push_back(device.metadata.at("LUID"));
  }
  return luids;
}

DeviceAnswers laptop() {
  const Adapter graphics{71, 0x8086, 0x7D55, "Arc"};
  const Adapter npu{0x1'0000'0002, 0x8086, 0x7D1D, "NPU"};
  return {
      .processor_vendor = "GenuineIntel",
      .processor_name = "Core Ultra 7   ",
      .installed = {kInstalledCard,
                    {DeviceType::kGpu, R"(PCI\VEN_8086&DEV_7D55&REV_08)", "Arc Graphics",
                     "Intel Corporation"},
                    {DeviceType::kNpu, R"(PCI\VEN_8086&DEV_7D1D&REV_04)", "AI Boost", "Intel Corporation"}},
      .dxgi = {{graphics, 0, 128 << 20}, {card(72), 1, std::uint64_t{8} << 30}, {kBasicRenderer, 2, 0}},
      .fastest_first = {72, 71, 90},
      .dxcore = {{card(72), true, false},
                 {graphics, true, true},
                 {kBasicRenderer},
                 {npu, false, true},
                 {npu, false, true}}};
}

TEST(WindowsAdapters, WithoutAnyInterfaceThereIsACpu) {
  EXPECT_EQ(described(devices_of({})), Texts{"CPU '0000:0000'"});
}

TEST(WindowsAdapters, ALaptopWithTwoGpusAndAnNpu) {
  const std::vector<HardwareDevice> devices = devices_of(laptop());
  ASSERT_EQ(described(devices), (Texts{"CPU 'Core Ultra 7'",
                                       "GPU 'Arc Graphics' Discrete=0 DxgiAdapterNumber=0 "
                                       "DxgiHighPerformanceIndex=1 DxgiVideoMemory=128 MB LUID=71",
                                       "GPU 'RTX 4060' Discrete=1 DxgiAdapterNumber=1 "
                                       "DxgiHighPerformanceIndex=0 DxgiVideoMemory=8192 MB LUID=72",
                                       "NPU 'AI Boost' Discrete=0 LUID=4294967298"}));
  EXPECT_EQ(devices[0].vendor_id, 0x8086U);
  EXPECT_EQ(devices[0].vendor, "Intel");
  EXPECT_EQ(devices[3].vendor, "Intel Corporation");
  EXPECT_EQ(devices[3].device_id, 0x7D1DU);
}

TEST(WindowsAdapters, PoliciesRankThem) {
  std::vector<ProviderDevice> offered;
  for (const HardwareDevice& device : devices_of(laptop()))
    offered.push_back({.provider = "Plugin", .hardware = device});
  Texts names;
  for (const ProviderDevice& device : in_order_of_preference(offered))
    names.push_back(device.hardware.metadata.at("Description"));
  EXPECT_EQ(names, (Texts{"AI Boost", "RTX 4060", "Arc Graphics", "Core Ultra 7"}));
}

TEST(WindowsAdapters, EachInterfaceMayBeAbsent) {
  DeviceAnswers answers = laptop();
  answers.installed.clear();
  EXPECT_EQ(luids_of(answers), (Texts{"71", "72", "4294967298"}));
  EXPECT_EQ(devices_of(answers)[2].vendor, "NVIDIA");
  answers.dxgi.clear();
  answers.fastest_first.clear();
  EXPECT_EQ(described(devices_of(answers))[1], "GPU 'RTX 4060' Discrete=1 LUID=72");

  answers = laptop();
  answers.dxcore.clear();
  answers.fastest_first.clear();
  EXPECT_EQ(
      described(devices_of(answers)),
      (Texts{"CPU 'Core Ultra 7'", "GPU 'Arc Graphics' DxgiAdapterNumber=0 DxgiVideoMemory=128 MB LUID=71",
             "GPU 'RTX 4060' DxgiAdapterNumber=1 DxgiVideoMemory=8192 MB LUID=72", "NPU 'AI Boost'"}));
}

TEST(WindowsAdapters, ACardWithoutItsDriverIsListedAndItsStandInIsNot) {
  Adapter stand_in = kBasicRenderer;
  stand_in.is_hardware = true;
  const std::vector<HardwareDevice> devices =
      devices_of({.installed = {{DeviceType::kGpu, R"(PCI\VEN_1002&DEV_67DF)",
                                 "Microsoft Basic Display Adapter", "(Standard display types)"}},
                  .dxgi = {{stand_in}}});
  ASSERT_EQ(described(devices), (Texts{"CPU '0000:0000'", "GPU 'Microsoft Basic Display Adapter'"}));
  EXPECT_EQ(devices[1].vendor, "AMD");
}

TEST(WindowsAdapters, AcpiNamesAreJoinedWithTheirNumbers) {
  const std::vector<HardwareDevice> devices =
      devices_of({.installed = {{DeviceType::kNpu, R"(ACPI\VEN_QCOM&DEV_0D0A)", "Hexagon NPU",
                                 "Qualcomm Technologies, Inc."}},
                  .dxcore = {{{5, 0x4D4F4351, 0x41304430}, false}}});
  ASSERT_EQ(described(devices), (Texts{"CPU '0000:0000'", "NPU 'Hexagon NPU' LUID=5"}));
  EXPECT_EQ(devices[1].vendor, "Qualcomm Technologies, Inc.");
}

TEST(WindowsAdapters, IdsThatAreCutShortOrMissingNameNoDevice) {
  DeviceAnswers answers;
  for (const char* id :
       {"", R"(PCI\VEN_)", R"(PCI\VEN_10D)", R"(PCI\VEN_WXYZ&DEV_12)", R"(VMBUS\{DA0A7802-E377})"})
    answers.installed.push_back({DeviceType::kGpu, id});
  EXPECT_EQ(described(devices_of(answers)), Texts{"CPU '0000:0000'"});
}

TEST(WindowsAdapters, RemoteDesktopDoublesNoCard) {
  DeviceAnswers answers{.installed = {kRemoteDisplay, kInstalledCard, kInstalledCard},
                        .dxgi = {{card(3), 0}, {card(1), 1}, {card(2), 2}, {kBasicRenderer, 3}},
                        .fastest_first = {1, 2, 3, 90}};
  EXPECT_EQ(luids_of(answers), (Texts{"1", "2"}));
  answers.installed.push_back(kInstalledCard);
  EXPECT_EQ(luids_of(answers), (Texts{"3", "1", "2"}));
  answers.installed = {kInstalledCard};
  EXPECT_EQ(luids_of(answers), (Texts{"3", "1", "2"}));
}

TEST(WindowsAdapters, TheLuidTellsWhichOfEqualCardsAProviderServes) {
  std::vector<HardwareDevice> cards = devices_of({.dxgi = {{card(1), 0}, {card(2), 1}}});
  cards.erase(cards.begin());
  const auto vulkan = std::make_shared<Fake>();
  vulkan->name = "Vulkan";
  vulkan->devices[0].hardware = {
      DeviceType::kGpu, 0x10DE, 0x28A0, "", {{"LUID", "2"}, {"pci_bus_id", "0000:02:00.0"}}};
  const std::vector<UnservedDevice> unserved = unserved_among(cards, std::vector{fake_factory(vulkan)});
  ASSERT_EQ(unserved.size(), 1U);
  EXPECT_EQ(unserved[0].hardware.metadata.at("LUID"), "1");
}

}  // namespace
}  // namespace sardonyx::testing
