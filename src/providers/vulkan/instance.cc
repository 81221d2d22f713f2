#include "providers/vulkan/instance.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <utility>

#include "base/error.h"

namespace sardonyx::vulkan {
namespace {

/// The first message only: later ones mostly follow from it.
std::atomic<std::string*> validation_message = nullptr;

VKAPI_ATTR VkBool32 VKAPI_CALL keep_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                            VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                            const VkDebugUtilsMessengerCallbackDataEXT* data,
                                            void* /*user*/) {
  auto* message = new std::string(data->pMessage);
  std::string* none = nullptr;
  if (!validation_message.compare_exchange_strong(none, message)) delete message;
  return VK_FALSE;
}

/// Calls one of Vulkan's functions that first count and then fill.
template <class Item, class Fill>
std::vector<Item> listed(const Fill& fill) {
  uint32_t count = 0;
  fill(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count);
  fill(&count, items.data());
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions,
                             [&](const VkExtensionProperties& each) { return name == each.extensionName; });
}

std::vector<VkExtensionProperties> loaders_extensions() {
  const auto enumerate = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      loader()(nullptr, "vkEnumerateInstanceExtensionProperties"));
  return listed<VkExtensionProperties>(
      [&](uint32_t* count, auto* items) { check(enumerate(nullptr, count, items), "start"); });
}

int preference_of(const Adapter& adapter) {
  constexpr VkPhysicalDeviceType kOrder[] = {
      VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
      VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER, VK_PHYSICAL_DEVICE_TYPE_CPU};
  if (!adapter.refused_because.empty()) return std::size(kOrder) + 1;
  return static_cast<int>(std::ranges::find(kOrder, adapter.properties.deviceType) - kOrder);
}

}  // namespace

Instance::Instance(bool validates) {
  // A loader for Vulkan 1.0 lacks this function.
  if (loader()(nullptr, "vkEnumerateInstanceVersion") == nullptr)
    check(VK_ERROR_INCOMPATIBLE_DRIVER, "start");
  auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Sardonyx";
  application.apiVersion = VK_API_VERSION_1_1;
  auto info = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  std::vector<const char*> extensions;
  // The loader hides drivers that lack some of Vulkan's graphics, as MoltenVK does, unless they are asked
  // for. Older headers have neither name.
  constexpr const char* kPortability = "VK_KHR_portability_enumeration";
  constexpr VkInstanceCreateFlags kListPortableDrivers = 0x1;
  if (has_extension(loaders_extensions(), kPortability)) {
    extensions.push_back(kPortability);
    info.flags = kListPortableDrivers;
  }

  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const VkValidationFeatureEnableEXT synchronization =
      VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  auto features = blank<VkValidationFeaturesEXT>(VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT);
  features.enabledValidationFeatureCount = 1;
  features.pEnabledValidationFeatures = &synchronization;
  if (validates) {
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    extensions.push_back(VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME);
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(loader()(nullptr, "vkCreateInstance"));
  check(create(&info, nullptr, &handle_), "start");
  functions_ = functions_of(handle_);
  if (!validates) return;

  auto listener =
      blank<VkDebugUtilsMessengerCreateInfoEXT>(VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
  listener.messageSeverity =
      VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
  listener.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT;
  listener.pfnUserCallback = keep_message;
  const auto listen = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
      loader()(handle_, "vkCreateDebugUtilsMessengerEXT"));
  check(listen(handle_, &listener, nullptr, &messenger_), "listen to the validation layer");
}

Instance::~Instance() {
  if (messenger_ != VK_NULL_HANDLE) {
    reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(
        loader()(handle_, "vkDestroyDebugUtilsMessengerEXT"))(handle_, messenger_, nullptr);
  }
  functions_.vkDestroyInstance(handle_, nullptr);
}

void Instance::throw_validation_messages() {
  if (validation_message == nullptr) return;
  const std::unique_ptr<std::string> message(validation_message.exchange(nullptr));
  if (message) fail(ErrorCode::kFail, "Vulkan's validation layer reports: {}", *message);
}

Adapter Instance::describe(VkPhysicalDevice handle) const {
  Adapter adapter{handle};
  functions_.vkGetPhysicalDeviceProperties(handle, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_1) {
    adapter.refused_because = "its driver offers Vulkan 1.0, and 1.1 is needed";
    return adapter;
  }

  const auto extensions = listed<VkExtensionProperties>([&](uint32_t* count, auto* items) {
    check(functions_.vkEnumerateDeviceExtensionProperties(handle, nullptr, count, items), "list extensions");
  });
  adapter.is_portability_subset = has_extension(extensions, kPortabilitySubset);
  const bool tells_bus = has_extension(extensions, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
  auto bus = blank<VkPhysicalDevicePCIBusInfoPropertiesEXT>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
  auto sizes = blank<VkPhysicalDeviceMaintenance3Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  auto all = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  auto subgroups =
      blank<VkPhysicalDeviceSubgroupProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  auto floats = blank<VkPhysicalDeviceFloatControlsProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
  auto ids = blank<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
  const auto ask_for = [&](auto& properties) { properties.pNext = std::exchange(all.pNext, &properties); };
  ask_for(sizes);
  ask_for(subgroups);
  ask_for(ids);
  if (tells_bus) ask_for(bus);
  if (has_extension(extensions, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) ask_for(floats);
  functions_.vkGetPhysicalDeviceProperties2(handle, &all);
  adapter.shuffles = (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                     (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
  adapter.preserves_infinities = floats.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE;
  adapter.largest_allocation = sizes.maxMemoryAllocationSize;
  if (ids.deviceLUIDValid != VK_FALSE) adapter.luid = std::bit_cast<uint64_t>(ids.deviceLUID);
  if (tells_bus) {
    adapter.pci_bus_id =
        format("{:04x}:{:02x}:{:02x}.{:x}", bus.pciDomain, bus.pciBus, bus.pciDevice, bus.pciFunction);
  }

  const auto families = listed<VkQueueFamilyProperties>([&](uint32_t* count, auto* items) {
    functions_.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items);
  });
  // A queue without graphics, where there is one, does not hold up the desktop.
  const auto family = std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& each) {
    return (each.queueFlags & VK_QUEUE_COMPUTE_BIT) == 0    ? 0
           : (each.queueFlags & VK_QUEUE_GRAPHICS_BIT) != 0 ? 1
                                                            : 2;
  });
  adapter.queue_family = static_cast<uint32_t>(family - families.begin());
  const uint32_t bindings = adapter.properties.limits.maxPerStageDescriptorStorageBuffers;
  if (family == families.end() || (family->queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) {
    adapter.refused_because = "it has no queue that computes";
  } else if (bindings < kMostBindings) {
    adapter.refused_because =
        format("it gives a shader {} storage buffers, and {} are needed", bindings, kMostBindings);
  }
  return adapter;
}

std::vector<Adapter> Instance::adapters() const {
  const auto handles = listed<VkPhysicalDevice>([&](uint32_t* count, auto* items) {
    const VkResult result = functions_.vkEnumeratePhysicalDevices(handle_, count, items);
    // The loader's answer where drivers are installed and none finds its hardware.
    if (result == VK_ERROR_INITIALIZATION_FAILED) {
      *count = 0;
    } else {
      check(result, "list devices");
    }
  });
  std::vector<Adapter> adapters;
  adapters.reserve(handles.size());
  for (VkPhysicalDevice handle : handles) {
    Adapter adapter = describe(handle);
    const auto after_its_kind = std::ranges::upper_bound(adapters, preference_of(adapter), {}, preference_of);
    adapters.insert(after_its_kind, std::move(adapter));
  }
  return adapters;
}

const std::vector<Adapter>& machine_adapters() {
  const DriverUse use;
  static const auto* const adapters = [] {
    auto* found = new std::vector<Adapter>(Instance(false).adapters());
    for (Adapter& adapter : *found) adapter.handle = VK_NULL_HANDLE;
    return found;
  }();
  return *adapters;
}

}  // namespace sardonyx::vulkan
