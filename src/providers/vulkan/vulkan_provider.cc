#include "providers/vulkan/vulkan_provider.h"

#include <algorithm>
#include <charconv>

#include "graph/op.h"
#include "providers/devices/hardware.h"
#include "providers/partition/regions.h"
#include "providers/vulkan/half_tensors.h"
#include "providers/vulkan/node_kernel.h"
#include "providers/vulkan/queue.h"
#include "providers/vulkan/support.h"
#include "providers/vulkan/timing.h"
#include "sardonyx/session.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = kVulkanProviderName;
constexpr char kDeviceId[] = "device_id";

/// Marks a node that the host computes. No file can, since such names are dropped as it is read.
constexpr char kOnHost[] = "__on_host";

class VulkanProvider final : public Provider {
 public:
  VulkanProvider(vulkan::Device& device, const vulkan::Features& features, cache::Blobs blobs)
      : device_(device), features_(features.on(device.adapter)), pipelines_(device, std::move(blobs)) {}

  std::string_view name() const override { return kName; }

  std::optional<std::string> decline(const Node& node) const override {
    return vulkan::objection_to(node, device_.largest_binding());
  }

  void lower(Graph& graph, Optimizer& optimizer) const override {
    vulkan::lower_halves(graph, *this, optimizer, features_.half_storage);
    for (const Node* region : gather_regions(graph, *this)) {
      const Graph& body = region->subgraph("body");
      for (Node* node : vulkan::host_work_in(body, device_.largest_binding()))
        node->attributes.set(kOnHost, int64_t{1});
    }
  }

  bool runs_node_by_node(const Node& /*region*/) const override { return true; }
  std::shared_ptr<DeviceMemory> memory() const override { return device_.tensors; }
  std::unique_ptr<DeviceQueue> make_queue(const Workspace& caller) const override {
    return std::make_unique<vulkan::Queue>(device_, caller, &pipelines_);
  }

  bool reads_on_host(const Node& node, size_t input) const override {
    return node.attributes.has(kOnHost) || vulkan::find_operator(*node.op)->reads_on_host(input);
  }
  bool writes_on_host(const Node& node, size_t /*output*/) const override {
    return node.attributes.has(kOnHost);
  }

  std::unique_ptr<Kernel> compile(Node& node) const override {
    if (node.attributes.has(kOnHost) || node.op->has(kView)) return node.take_kernel();
    return vulkan::compile_node(node, device_, features_);
  }

 private:
  vulkan::Device& device_;
  vulkan::Features features_;
  mutable vulkan::PipelineFile pipelines_;
};

HardwareDevice hardware_of(const vulkan::Adapter& adapter) {
  const VkPhysicalDeviceProperties& properties = adapter.properties;
  HardwareDevice hardware{adapter.is_software() ? DeviceType::kCpu : DeviceType::kGpu, properties.vendorID,
                          properties.deviceID, vendor_name(properties.vendorID)};
  hardware.metadata["Description"] = properties.deviceName;
  if (!adapter.is_software()) {
    hardware.metadata["Discrete"] = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? "1" : "0";
  }
  if (!adapter.pci_bus_id.empty()) hardware.metadata["pci_bus_id"] = adapter.pci_bus_id;
  if (adapter.luid) hardware.metadata["LUID"] = std::to_string(*adapter.luid);
  return hardware;
}

/// Returns the device_id.
size_t read_options(const ProviderChoice& choice, vulkan::Features& features) {
  size_t index = 0;
  for (const auto& [key, text] : choice.options) {
    if (features.set(key, text)) continue;
    require(key == kDeviceId, "{} has no option '{}'; it has {}, half_storage, subgroups and tile.", kName,
            key, kDeviceId);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
    require(error == std::errc() && end == text.data() + text.size(),
            "The {} of {} must be a number from 0 on, but is '{}'.", kDeviceId, kName, text);
  }
  return index;
}

class VulkanFactory final : public ProviderFactory {
 public:
  std::string_view name() const override { return kName; }
  bool may_serve(DeviceType type) const override { return type == DeviceType::kGpu; }

  Offer offer(std::span<const HardwareDevice> /*hardware*/) const override {
    Offer offer;
    for (const vulkan::Adapter& adapter : vulkan::machine_adapters()) {
      if (!adapter.refused_because.empty()) {
        offer.refused.push_back({hardware_of(adapter), adapter.refused_because});
        continue;
      }
      const uint32_t api = adapter.properties.apiVersion;
      offer.devices.push_back(
          {.provider = std::string(kName),
           .provider_vendor = "Sardonyx",
           .hardware = hardware_of(adapter),
           .is_software = adapter.is_software(),
           .metadata = {{"version", std::string(version())},
                        {"vulkan_version", format("{}.{}", VK_VERSION_MAJOR(api), VK_VERSION_MINOR(api))}},
           .options = {{kDeviceId, std::to_string(offer.devices.size())}},
           .memory = vulkan::TensorMemory::kind_of(offer.devices.size())});
    }
    if (offer.devices.empty() && offer.refused.empty())
      offer.unavailable_because = "no Vulkan driver finds a device";
    return offer;
  }

  std::unique_ptr<Provider> create(const ProviderChoice& choice, const Options& session,
                                   const Log& log) const override {
    vulkan::Features features;
    const size_t index = read_options(choice, features);
    std::vector<std::string> listed;
    for (const ProviderDevice& device : offer({}).devices) {
      listed.push_back(format("{} ({})", listed.size(), device.hardware.metadata.at("Description")));
    }
    if (index >= listed.size()) {
      fail(ErrorCode::kProviderFailure, "there is no Vulkan device with the {} {}; this machine has {}",
           kDeviceId, index, listed);
    }
    log.info("{} uses device {}.", kName, listed[index]);
    return std::make_unique<VulkanProvider>(vulkan::Device::open(index), features,
                                            cache::Blobs(session, log));
  }

  std::optional<MachineLimits> measure_limits(size_t device) const override {
    return vulkan::measure_limits(vulkan::Device::open(device));
  }

  std::shared_ptr<DeviceMemory> memory(const ProviderDevice& device) const override {
    return vulkan::Device::open(device.index).tensors;
  }
};

}  // namespace

std::shared_ptr<const ProviderFactory> make_vulkan_factory() { return std::make_shared<VulkanFactory>(); }

}  // namespace sardonyx
