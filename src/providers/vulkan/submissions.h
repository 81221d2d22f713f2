#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "base/workspace.h"
#include "providers/vulkan/command_buffer.h"

namespace sardonyx::vulkan {

/// Turns one caller's stream of commands into command buffers, and submits those.
///
/// A submission ends where its work reaches the device's limit, so that no watchdog fires. A command buffer
/// also ends where new commands meet old ones, so that what stays the same from run to run is only replayed.
///
/// Its destructor waits for the device, so declare it after the memory that its commands use.
class Submissions {
 public:
  Submissions(Device& device, const Workspace& caller) : device_(device), caller_(caller) {}
  Submissions(const Submissions&) = delete;
  Submissions& operator=(const Submissions&) = delete;
  ~Submissions();

  /// Each at most once between two calls of `finish`.
  void add(const std::shared_ptr<KeptCommand>& kept);
  /// What the commands have written is then visible to the host.
  void finish();

 private:
  struct Recording {
    std::vector<std::weak_ptr<KeptCommand>> commands;
    std::unique_ptr<CommandBuffer> buffer;
  };
  struct Fence {
    VkFence handle = VK_NULL_HANDLE;
    bool is_pending = false;
  };

  void close_buffer();
  std::unique_ptr<CommandBuffer> spare_buffer();
  void submit();
  void wait_for(Fence& fence);

  Device& device_;
  const Workspace& caller_;
  /// By their first commands.
  std::map<const KeptCommand*, Recording> recordings_;
  /// The commands of the next buffer, and the buffers and the work of the next submission.
  std::vector<std::shared_ptr<KeptCommand>> open_;
  bool open_is_new_ = false;
  std::vector<VkCommandBuffer> closed_;
  double work_ = 0;
  int buffers_since_finish_ = 0;
  /// Few submissions are under way at once, so a run that is stopped leaves the device little to do.
  std::array<Fence, 3> fences_;
  size_t next_fence_ = 0;
};

}  // namespace sardonyx::vulkan
