#include "providers/vulkan/pipeline_file.h"

namespace sardonyx::vulkan {
namespace {

constexpr std::string_view kKind = "pipelines";

/// Drivers should refuse the data of others, but some have crashed on it.
std::string key_of(const VkPhysicalDeviceProperties& properties) {
  std::string key = format("{} {} {} ", properties.vendorID, properties.deviceID, properties.driverVersion);
  return key.append(std::begin(properties.pipelineCacheUUID), std::end(properties.pipelineCacheUUID));
}

}  // namespace

PipelineFile::PipelineFile(Device& device, cache::Blobs blobs)
    : device_(device), blobs_(std::move(blobs)), key_(key_of(device.adapter.properties)) {
  load();
}

size_t PipelineFile::load() {
  const std::optional<std::string> data = blobs_.read(kKind, key_);
  if (data) device_.add_compiled_pipelines(*data);
  return data ? data->size() : 0;
}

void PipelineFile::update() {
  const size_t count = device_.pipeline_count;
  if (!blobs_.is_enabled() || pipelines_seen_.exchange(count) == count) return;
  // Another process may have added to the file meanwhile.
  const size_t stored = load();
  if (const std::string data = device_.compiled_pipelines(); data.size() > stored)
    blobs_.write(kKind, key_, data);
}

}  // namespace sardonyx::vulkan
