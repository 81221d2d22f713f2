#include "providers/vulkan/device.h"

#include <algorithm>
#include <array>
#include <limits>
#include <list>

#include "base/os/process.h"

namespace sardonyx::vulkan {
namespace {

bool wants_validation() {
  const std::string text = os::environment("SARDONYX_VULKAN_VALIDATION");
  require(text.empty() || text == "0" || text == "1",
          "SARDONYX_VULKAN_VALIDATION must be 0 or 1, but is '{}'", text);
  return text == "1";
}

/// Drivers reset a card whose submission takes 2 seconds. This is under half of that for the slowest cards of
/// each type, at 40 and 2 billion multiply-adds a second.
double safe_work_for(const Adapter& adapter) {
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 3e10 : 1.5e9;
}

struct OpenDevices {
  Instance instance{wants_validation()};
  std::vector<Adapter> adapters = instance.adapters();
  std::mutex mutex;
  /// Lost ones too, since sessions still refer to them.
  std::list<Device> all;
  std::map<size_t, Device*> newest;
};

}  // namespace

Device& Device::open(size_t index) {
  const DriverUse use;
  static auto* const devices = [] {
    auto* made = new OpenDevices;
    DriverUse::note_lasting_state();
    return made;
  }();
  if (index >= devices->adapters.size() || !devices->adapters[index].refused_because.empty()) {
    fail(ErrorCode::kProviderFailure, "Vulkan no longer lists device {}", index);
  }
  const std::scoped_lock lock(devices->mutex);
  Device*& device = devices->newest[index];
  if (device == nullptr || device->lost_) {
    device = &devices->all.emplace_back(devices->instance, devices->adapters[index], index);
    DriverUse::note_lasting_state();
  }
  return *device;
}

Device::Device(const Instance& instance, Adapter described, size_t index)
    : adapter(std::move(described)),
      tensors(std::make_shared<TensorMemory>(*this, index)),
      work_per_submission(safe_work_for(adapter)) {
  const float priority = 0.5F;
  auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = adapter.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto info = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  std::vector<const char*> extensions;
  if (adapter.preserves_infinities) extensions.push_back(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME);
  if (adapter.is_portability_subset) extensions.push_back(kPortabilitySubset);
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  check(instance.functions().vkCreateDevice(adapter.handle, &info, nullptr, &handle),
        format("open '{}'", adapter.properties.deviceName));
  vk = functions_of(instance.functions(), handle);
  vk.vkGetDeviceQueue(handle, adapter.queue_family, 0, &queue_);
  instance.functions().vkGetPhysicalDeviceMemoryProperties(adapter.handle, &memory_properties);
  create_layouts();
  pipeline_cache_ = make_pipeline_cache({});
}

void Device::create_layouts() {
  std::array<VkDescriptorSetLayoutBinding, kMostBindings> bindings;
  for (uint32_t i = 0; i < kMostBindings; ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
  }
  auto set = blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = kMostBindings;
  set.pBindings = bindings.data();
  set_layout = make(vk.vkCreateDescriptorSetLayout, set, "create a descriptor layout");

  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostPushBytes};
  auto layout = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout.setLayoutCount = 1;
  layout.pSetLayouts = &set_layout;
  layout.pushConstantRangeCount = 1;
  layout.pPushConstantRanges = &pushed;
  pipeline_layout = make(vk.vkCreatePipelineLayout, layout, "create a pipeline layout");
}

int64_t Device::largest_binding() const {
  const VkDeviceSize bytes = std::min<VkDeviceSize>(
      {limits().maxStorageBufferRange, adapter.largest_allocation, VkDeviceSize{1} << 31});
  return static_cast<int64_t>(bytes) / kAlignment * kAlignment;
}

void Device::check(VkResult result, std::string_view doing) {
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  vulkan::check(result, doing);
  Instance::throw_validation_messages();
}

VkPipeline Device::pipeline(Shader shader, const std::vector<uint32_t>& constants) {
  const std::scoped_lock lock(pipelines_mutex_);
  VkPipeline& pipeline = pipelines_[{shader.data(), constants}];
  if (pipeline != VK_NULL_HANDLE) return pipeline;

  VkShaderModule& shader_module = modules_[shader.data()];
  const bool is_new_shader = shader_module == VK_NULL_HANDLE;
  if (is_new_shader) {
    auto source = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    const std::vector<uint32_t> words = spirv_for(adapter, shader);
    source.codeSize = 4 * words.size();
    source.pCode = words.data();
    shader_module = make(vk.vkCreateShaderModule, source, "load a shader");
  }
  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (uint32_t i = 0; i < entries.size(); ++i) entries[i] = {i, i * 4, 4};
  const VkSpecializationInfo specialization{static_cast<uint32_t>(entries.size()), entries.data(),
                                            constants.size() * 4, constants.data()};
  auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.flags = VK_PIPELINE_CREATE_DISPATCH_BASE;
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = shader_module;
  info.stage.pName = "main";
  info.stage.pSpecializationInfo = constants.empty() ? nullptr : &specialization;
  info.layout = pipeline_layout;
  check(vk.vkCreateComputePipelines(handle, pipeline_cache_, 1, &info, nullptr, &pipeline),
        "compile a shader");
  if (is_new_shader) DriverUse::note_lasting_state();  // A driver may start its compiler only now.
  ++pipeline_count;
  return pipeline;
}

VkPipelineCache Device::make_pipeline_cache(std::string_view data) {
  auto info = blank<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  info.initialDataSize = data.size();
  info.pInitialData = data.data();
  return make(vk.vkCreatePipelineCache, info, "create a pipeline cache");
}

std::string Device::compiled_pipelines() {
  const DriverUse use;
  const std::scoped_lock lock(pipelines_mutex_);
  size_t size = 0;
  check(vk.vkGetPipelineCacheData(handle, pipeline_cache_, &size, nullptr), "measure its pipelines");
  std::string data(size, '\0');
  check(vk.vkGetPipelineCacheData(handle, pipeline_cache_, &size, data.data()), "hand out its pipelines");
  data.resize(size);
  return data;
}

void Device::add_compiled_pipelines(std::string_view data) {
  const DriverUse use;
  const std::scoped_lock lock(pipelines_mutex_);
  VkPipelineCache added = make_pipeline_cache(data);
  const VkResult result = vk.vkMergePipelineCaches(handle, pipeline_cache_, 1, &added);
  vk.vkDestroyPipelineCache(handle, added, nullptr);
  check(result, "take compiled pipelines");
}

void Device::submit(std::span<const VkCommandBuffer> commands, VkFence fence) {
  auto info = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.commandBufferCount = static_cast<uint32_t>(commands.size());
  info.pCommandBuffers = commands.data();
  const std::scoped_lock lock(queue_mutex_);
  const VkResult result = lost_ ? VK_ERROR_DEVICE_LOST : vk.vkQueueSubmit(queue_, 1, &info, fence);
  // Nothing else may be thrown once the work is under way, or nobody would wait for it.
  if (result != VK_SUCCESS) check(result, "submit work");
}

}  // namespace sardonyx::vulkan
