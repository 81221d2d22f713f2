#pragma once

// The work of one node for one set of shapes, wherever its tensors lie.

#include <bit>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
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
  /// Of all its threads, in multiply-adds or the like; rather too much than too little. It decides where
  /// submissions are cut. Left at 0, it follows from `groups` and `loop_rounds`.
  double work = 0;
};

/// What a shader leaves in the buffer of shaders/fault.glsl.
struct Fault {
  uint32_t raised;
  uint32_t detail;
  int64_t value;
};

using FaultDescriber = std::function<std::string(const Fault&)>;

struct Plan {
  struct Buffer {
    enum class Role { kInput, kOutput, kTemporary, kConstant };

    Role role;
    /// Among those of its role.
    int position;
    int64_t bytes;
  };

  std::vector<Buffer> buffers;
  int temporary_count = 0;
  std::vector<Tensor> constants;
  std::vector<Dispatch> dispatches;
  /// From and to, after the dispatches.
  std::optional<std::pair<BufferId, BufferId>> last_copy;
  std::vector<std::pair<BufferId, FaultDescriber>> faults;
};

}  // namespace sardonyx::vulkan
