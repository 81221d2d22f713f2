#pragma once

#include <memory>
#include <vector>

#include "providers/vulkan/memory.h"

namespace sardonyx::vulkan {

/// A dispatch or a copy, with its memory.
struct Command {
  /// A rectangle of workgroups.
  struct Groups {
    uint32_t x = 0;
    uint32_t y = 0;
    uint32_t width = 0;
    uint32_t height = 0;

    bool operator==(const Groups&) const = default;
  };

  static Command copy(const Span& from, const Span& to) {
    return {.spans = {from, to}, .read_count = 1, .work = static_cast<double>(from.bytes)};
  }

  /// Null for a copy of the first span to the second.
  VkPipeline pipeline = VK_NULL_HANDLE;
  /// The shader's bindings, of which it reads the first `read_count` and writes the others.
  std::vector<Span> spans;
  size_t read_count = 0;
  std::vector<uint32_t> parameters = {};
  Groups groups = {};
  /// As `Dispatch::work`.
  double work = 0;

  bool operator==(const Command&) const = default;
};

/// A command that is given to a queue again and again. The queue knows it by its address, and replays what it
/// has recorded for it.
struct KeptCommand {
  const Command command;
  bool is_new = true;
};

/// Leaves `kept` alone if it holds an equal command.
inline void keep(std::shared_ptr<KeptCommand>& kept, Command command) {
  if (!kept || kept->command != command)
    kept = std::make_shared<KeptCommand>(KeptCommand{std::move(command)});
}

}  // namespace sardonyx::vulkan
