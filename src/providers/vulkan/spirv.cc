#include "providers/vulkan/spirv.h"

#include <bit>

#include "providers/vulkan/instance.h"

namespace sardonyx::vulkan {
namespace {

// The numbers of the SPIR-V specification.
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kOpExtension = 10;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpCopyObject = 83;
constexpr uint32_t kOpGroupNonUniformShuffleXor = 346;
constexpr uint32_t kShuffleCapability = 65;
constexpr uint32_t kPreserveCapability = 4466;
constexpr uint32_t kPreserveMode = 4461;
constexpr uint32_t kLocalSizeMode = 17;

std::vector<uint32_t> decompressed(Shader shader) {
  std::vector<uint32_t> words;
  int shift = 0;
  for (const uint32_t byte : shader) {
    if (shift == 0) words.push_back(0);
    words.back() |= (byte & 0x7F) << shift;
    shift = byte < 0x80 ? 0 : shift + 7;
  }
  return words;
}

}  // namespace

std::vector<uint32_t> spirv_for(const Adapter& adapter, Shader shader) {
  const std::vector<uint32_t> words = decompressed(shader);
  std::vector<uint32_t> fitted(words.begin(), words.begin() + kHeaderWords);
  const auto emit = [&](uint32_t opcode, std::span<const uint32_t> operands) {
    fitted.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
    fitted.insert(fitted.end(), operands.begin(), operands.end());
  };
  bool must_declare = adapter.preserves_infinities;
  for (size_t i = kHeaderWords; i < words.size(); i += words[i] >> 16) {
    const uint32_t opcode = words[i] & 0xFFFF;
    const auto operands = std::span(words).subspan(i + 1, (words[i] >> 16) - 1);
    // Capabilities come first, and extensions next.
    if (must_declare && opcode != kOpCapability) {
      constexpr std::array<char, 24> kExtension = {"SPV_KHR_float_controls"};
      emit(kOpCapability, std::array{kPreserveCapability});
      emit(kOpExtension, std::bit_cast<std::array<uint32_t, kExtension.size() / 4>>(kExtension));
      must_declare = false;
    }
    if (adapter.preserves_infinities && opcode == kOpExecutionMode && operands[1] == kLocalSizeMode)
      emit(kOpExecutionMode, std::array<uint32_t, 3>{operands[0], kPreserveMode, 32});
    if (!adapter.shuffles && opcode == kOpGroupNonUniformShuffleXor) {
      emit(kOpCopyObject, std::array{operands[0], operands[1], operands[3]});
    } else if (adapter.shuffles || opcode != kOpCapability || operands[0] != kShuffleCapability) {
      emit(opcode, operands);
    }
  }
  return fitted;
}

}  // namespace sardonyx::vulkan
