#pragma once

#include <memory>
#include <vector>

#include "providers/vulkan/pipeline_file.h"
#include "providers/vulkan/plan.h"
#include "providers/vulkan/submissions.h"
#include "tensor/device_memory.h"

namespace sardonyx::vulkan {

/// One caller's work on a device, with the memory that its copies pass through and its steps' temporaries.
class Queue final : public DeviceQueue {
 public:
  Queue(Device& device, const Workspace& caller, PipelineFile* pipelines = nullptr)
      : device_(device), pipelines_(pipelines), submissions_(device, caller) {}

  void end_run() override {
    if (pipelines_ != nullptr) pipelines_->update();
  }
  void copy(const Tensor& from, Tensor& to) override;
  /// Throws `kInvalidArgument` if a shader has raised a fault.
  void finish() override;

  void add(const std::shared_ptr<KeptCommand>& kept) { submissions_.add(kept); }
  /// Has `finish` look for a fault in that span. `describe` must last until then.
  void watch(const Span& fault, const FaultDescriber& describe);
  /// The memory of a step's `i`th temporary, which all steps share.
  Span temporary(size_t i, int64_t bytes);

 private:
  /// Memory that the host reaches, handed out in order and taken back by `finish`.
  struct Staging {
    Allocation memory;
    int64_t used = 0;
  };
  struct Temporary {
    std::shared_ptr<void> address;
    Span span;
  };
  /// What waits in the staging memory once the device has finished: a piece of a tensor, or else a fault.
  struct Arrival {
    const std::byte* staged;
    Tensor target = {};
    const FaultDescriber* describe = nullptr;
  };

  Span stage(Staging& staging, MemoryPool& pool, int64_t bytes);
  void add_copy(const Span& from, const Span& to);

  Device& device_;
  PipelineFile* pipelines_;
  Staging uploads_;
  Staging downloads_;
  std::vector<Temporary> temporaries_;
  std::vector<Arrival> arrivals_;
  /// In their order since the last `finish`, so a run that copies as the last one did makes no new command.
  std::vector<std::shared_ptr<KeptCommand>> copies_;
  size_t copy_count_ = 0;
  Submissions submissions_;
};

}  // namespace sardonyx::vulkan
