#pragma once

#include <atomic>

#include "cache/blobs.h"
#include "providers/vulkan/device.h"

namespace sardonyx::vulkan {

/// Keeps a device's compiled pipelines in a session's cache folder, if it has one. Any thread may use it.
class PipelineFile {
 public:
  /// Gives the device what earlier processes have compiled.
  PipelineFile(Device& device, cache::Blobs blobs);

  /// Writes the file anew if the device has compiled anything that it lacks.
  void update();

 private:
  /// Returns its size.
  size_t load();

  Device& device_;
  cache::Blobs blobs_;
  std::string key_;
  std::atomic<size_t> pipelines_seen_ = 0;
};

}  // namespace sardonyx::vulkan
