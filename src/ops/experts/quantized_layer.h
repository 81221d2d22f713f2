#pragma once

// One layer of QMoE's experts. Each form of its weights is rewritten, without loss, as the integer codes in
// blocks that the engine multiplies by.

#include <vector>

#include "graph/kernel.h"
#include "kernels/gemm/int4_gemm.h"

namespace sardonyx {

class Attributes;

class QuantizedLayer {
 public:
  /// Positions among the node's inputs.
  struct Inputs {
    int codes;
    int scales;
    int zero_points;
    int global_scales;
  };
  struct Sizes {
    int64_t experts;
    int64_t depth;
    int64_t columns;
    /// Scales in a column.
    int64_t blocks;
  };

  /// `own_bits` names the attribute that may give this layer a width of its own.
  QuantizedLayer(const Attributes& attributes, std::string_view own_bits, const Inputs& inputs);

  int bits() const { return bits_; }
  Sizes sizes(const Shape& codes, const Shape& scales) const;
  Sizes check(const Inference& node) const;

  /// Packs weights that are constant, and have been checked.
  void prepare(Preparation& preparation);
  /// What has been prepared; or else the same, in scratch memory.
  kernels::PackedBlocks packed(const Args& args, int64_t expert) const;

 private:
  class Expert;
  enum class Layout { kColumns, kRows, kCutlassTiles };

  int64_t given_block_size(const Sizes& sizes) const;

  Inputs inputs_;
  int bits_;
  int64_t block_size_;
  bool holds_floats_;
  Layout layout_;
  std::vector<kernels::PackedBlocks> packed_;
};

}  // namespace sardonyx
