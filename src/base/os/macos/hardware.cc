#include "base/os/hardware.h"

#include "base/os/macos/sysctl.h"

namespace sardonyx::os {

// Each of Apple's chips has one GPU and one Neural Engine. The GPUs of an Intel Mac are left to their
// providers.
Hardware list_hardware() {
  constexpr std::uint32_t kApple = 0x106B;
  const std::string chip = sysctl_text("machdep.cpu.brand_string");
  if (sysctl_number("hw.optional.arm64") == 0)
    return {.working = {{.vendor = sysctl_text("machdep.cpu.vendor"), .metadata = {{"Description", chip}}}},
            .on_bus = {}};
  const HardwareDevice cpu{.vendor_id = kApple, .metadata = {{"Description", chip}}};
  const HardwareDevice gpu{
      .type = DeviceType::kGpu, .vendor_id = kApple, .metadata = {{"Description", chip}, {"Discrete", "0"}}};
  const HardwareDevice npu{
      .type = DeviceType::kNpu, .vendor_id = kApple, .metadata = {{"Description", "Apple Neural Engine"}}};
  return {.working = {cpu, gpu, npu}, .on_bus = {}};
}

ArmFeatures arm_features() {
  return {sysctl_number("hw.optional.arm.FEAT_DotProd") != 0,
          sysctl_number("hw.optional.arm.FEAT_I8MM") != 0};
}

}  // namespace sardonyx::os
