#include "providers/vulkan/vulkan_provider.h"

#include <algorithm>
#include <charconv>

#include "graph/op.h"
#include "providers/devices/hardware.h"
#include "providers/partition/regions.h"
#include "providers/vulkan/node_kernel.h"
#include "providers/vulkan/queue.h"
#include "providers/vulkan/support.h"
#include "providers/widen_halves.h"
#include "sardonyx/session.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = kVulkanProviderName;
constexpr char kDeviceId[] = "device_id";

/// Marks a node that the host computes. No file can, since such names are dropped as it is read.
constexpr char kOnHost[] = "__on_host";

/// The device holds halves as floats, so there their Cast to float is a view.
struct Widen {
  static void infer(Inference& node) { node.output(0) = Type::tensor(ElementType::kFloat, node.shape(0)); }
};
constinit const OpDef kWiden = detail::define_op<Widen>(domains::sardonyx, "Widen", {.traits = kView});

bool widens_halves(const Node& node) {
  return node.is("Cast") && is_half(node.inputs[0]->type.element) &&
         node.output()->type.element == ElementType::kFloat;
}

class VulkanProvider final : public Provider {
 public:
  VulkanProvider(vulkan::Device& device, cache::Blobs blobs)
      : device_(device), pipelines_(device, std::move(blobs)) {}

  std::string_view name() const override { return kName; }

  std::optional<std::string> decline(const Node& node) const override {
    return vulkan::objection_to(node, device_.largest_binding());
  }

  void lower(Graph& graph, Optimizer& optimizer) const override {
    widen_halves(graph, *this, optimizer);
    for (const Node* region : gather_regions(graph, *this)) {
      const Graph& body = region->subgraph("body");
      for (Node* node : vulkan::host_work_in(body, device_.largest_binding()))
        node->attributes.set(kOnHost, int64_t{1});
      for (Node* node : body.nodes()) {
        if (widens_halves(*node) && !node->attributes.has(kOnHost)) node->op = &kWiden;
      }
    }
  }

  bool runs_node_by_node(const Node& /*region*/) const override { return true; }
  std::shared_ptr<DeviceMemory> memory() const override { return device_.tensors; }
  std::unique_ptr<DeviceQueue> make_queue(const Workspace& caller) const override {
    return std::make_unique<vulkan::Queue>(device_, caller, &pipelines_);
  }

  bool reads_on_host(const Node& node, size_t input) const override {
    return node.attributes.has(kOnHost) ||
           (node.op != &kWiden && vulkan::find_operator(*node.op)->reads_on_host(input));
  }
  bool writes_on_host(const Node& node, size_t /*output*/) const override {
    return node.attributes.has(kOnHost);
  }

  std::unique_ptr<Kernel> compile(Node& node) const override {
    if (node.attributes.has(kOnHost) || node.op->has(kView)) return node.take_kernel();
    return vulkan::compile_node(node, device_);
  }

 private:
  vulkan::Device& device_;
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
  return hardware;
}

size_t chosen_device(const ProviderChoice& choice) {
  size_t index = 0;
  for (const auto& [key, text] : choice.options) {
    require(key == kDeviceId, "{} has no option '{}'; its one option is '{}'.", kName, key, kDeviceId);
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
    const size_t index = chosen_device(choice);
    std::vector<std::string> listed;
    for (const ProviderDevice& device : offer({}).devices) {
      listed.push_back(format("{} ({})", listed.size(), device.hardware.metadata.at("Description")));
    }
    if (index >= listed.size()) {
      fail(ErrorCode::kProviderFailure, "there is no Vulkan device with the {} {}; this machine has {}",
           kDeviceId, index, listed);
    }
    log.info("{} uses device {}.", kName, listed[index]);
    return std::make_unique<VulkanProvider>(vulkan::Device::open(index), cache::Blobs(session, log));
  }

  std::shared_ptr<DeviceMemory> memory(const ProviderDevice& device) const override {
    return vulkan::Device::open(device.index).tensors;
  }
};

}  // namespace

std::shared_ptr<const ProviderFactory> make_vulkan_factory() { return std::make_shared<VulkanFactory>(); }

}  // namespace sardonyx
