#pragma once

// How GroupQueryAttention stores keys or values: as floats of 32 or 16 bits, or as codes of 8 or 4 times a
// scale.

#include "graph/attributes.h"
#include "ops/attention/heads.h"

namespace sardonyx {

/// One of each for every feature of every head. They are null unless the cache holds codes.
struct CacheScales {
  const float* scales = nullptr;
  const float* inverses = nullptr;
};

class CacheFormat {
 public:
  /// `mode` names the attribute that says which features share a scale.
  CacheFormat(const Attributes& attributes, std::string_view mode, int past_input, int scale_input);

  /// The cache's element type, for new positions like those of input `like`.
  ElementType checked_type(const Inference& node, int like) const;
  /// The shape of the tensor that holds heads of this shape. Checks the scales against it.
  Dims stored_dims(const Inference& node, Dims heads) const;

  ElementType type(const Args& args) const;
  Encoding encoding(const Args& args) const {
    return bits_ == 4 ? Encoding::kNibbles : encoding_of(type(args));
  }
  int64_t stored_size(int64_t head_size) const { return bits_ == 4 ? head_size / 2 : head_size; }
  Heads heads_in(const Tensor& cache) const;
  /// In scratch memory.
  CacheScales scales(const Args& args, int64_t features) const;

 private:
  enum class Mode { kNone, kPerTensor, kPerChannel };

  ElementType code_type() const { return bits_ == 4 ? ElementType::kUint8 : ElementType::kInt8; }

  Mode mode_;
  /// 0 for floats.
  int64_t bits_;
  int past_input_;
  int scale_input_;
};

}  // namespace sardonyx
