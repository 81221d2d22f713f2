#pragma once

#include <vector>

#include "graph/args.h"
#include "providers/vulkan/command_buffer.h"
#include "providers/vulkan/plan.h"

namespace sardonyx::vulkan {

/// One caller's memory and recorded commands. It keeps the memory from plan to plan, and grows it as needed.
class Executable {
 public:
  explicit Executable(Device& device) : device_(device), commands_(device) {}

  /// After an error, nothing can run until a plan is loaded.
  void load(Plan plan);
  /// The outputs must have their shapes and memory. Throws `kInvalidArgument` for a shader's `Fault`.
  void run(const Args& args);

 private:
  /// Gives each buffer a span. Those whose lifetimes are disjoint share memory.
  std::vector<Span> place_buffers();
  void record(const std::vector<Span>& spans);

  Device& device_;
  Plan plan_;
  std::vector<Allocation> arenas_;
  Allocation upload_memory_;
  Allocation download_memory_;
  /// The host's side of each of the plan's uploads and downloads.
  std::vector<Span> upload_spans_;
  std::vector<Span> download_spans_;
  CommandBuffer commands_;
};

/// Copies tensors to memory of their own on the device.
std::vector<Allocation> upload_weights(Device& device, const std::vector<Tensor>& weights);

}  // namespace sardonyx::vulkan
