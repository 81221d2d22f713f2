#pragma once

// The work of one region for one set of shapes, before it has memory.

#include <bit>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "providers/vulkan/memory.h"
#include "providers/vulkan/shaders.h"
#include "sardonyx/tensor.h"

namespace sardonyx::vulkan {

/// A position in `Plan::buffers`.
using BufferId = int;

/// Numbers as a shader takes them.
class Words {
 public:
  struct Word {
    /// Throws a provider failure if the number does not fit.
    Word(int64_t number);
    template <class T>
      requires std::is_integral_v<T> || std::is_enum_v<T>
    Word(T number) : Word(static_cast<int64_t>(number)) {}
    Word(float number) : bits(std::bit_cast<uint32_t>(number)) {}

    uint32_t bits;
  };

  Words() = default;
  Words(std::initializer_list<Word> words) { append(words); }
  void append(std::initializer_list<Word> words) {
    for (const Word word : words) bits_.push_back(word.bits);
  }

  const std::vector<uint32_t>& bits() const { return bits_; }

 private:
  std::vector<uint32_t> bits_;
};

struct Dispatch {
  Shader shader;
  /// Specialisation constants, by their ids.
  Words constants;
  /// Push constants.
  Words parameters;
  /// The bindings, in order.
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  int64_t groups;
  /// How often, at most, one thread goes round its loops. Needed only where it depends on a size.
  int64_t loop_rounds = 0;
};

/// What a shader leaves in the buffer of shaders/fault.glsl.
struct Fault {
  uint32_t raised;
  uint32_t detail;
  int64_t value;
};

struct Plan {
  struct Buffer {
    int64_t bytes;
    /// Where a weight lies.
    std::optional<Span> resident = {};
  };
  /// What is copied to a buffer as each run starts: one of the region's inputs, or else a value.
  struct Upload {
    BufferId buffer;
    int input = -1;
    Tensor value = {};
  };
  /// What is copied from a buffer as each run ends: one of the region's outputs, or else a `Fault`.
  struct Download {
    BufferId buffer;
    int output = -1;
    std::function<std::string(const Fault&)> describe = {};
  };

  BufferId add_buffer(Buffer buffer) {
    buffers.push_back(buffer);
    return static_cast<BufferId>(buffers.size() - 1);
  }

  std::vector<Buffer> buffers;
  std::vector<Upload> uploads;
  std::vector<Dispatch> dispatches;
  std::vector<Download> downloads;
};

}  // namespace sardonyx::vulkan
