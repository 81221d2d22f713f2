#include "ops/attention/cache_format.h"

#include "ops/attention/cache.h"

namespace sardonyx {

CacheFormat::CacheFormat(const Attributes& attributes, std::string_view mode, int past_input, int scale_input)
    : mode_(attributes.choice(mode, {"NONE", "PER_TENSOR", "PER_CHANNEL"}, Mode::kNone)),
      bits_(attributes.integer("kv_cache_bit_width", 0)),
      past_input_(past_input),
      scale_input_(scale_input) {
  require(mode_ == Mode::kNone ? bits_ == 0 : bits_ == 4 || bits_ == 8,
          "kv_cache_bit_width is {}, but must be 4 or 8 if {} is set, and otherwise 0", bits_, mode);
}

ElementType CacheFormat::checked_type(const Inference& node, int like) const {
  const bool has_past = node.has_input(past_input_);
  if (bits_ == 0) {
    require_cache_type(node, like, past_input_);
    return node.type(has_past ? past_input_ : like);
  }
  require(node.has_input(scale_input_), "a quantised cache needs k_scale and v_scale");
  node.require_type(scale_input_, Types<float>{});
  if (!has_past) return code_type();
  if (bits_ == 4 || node.type(past_input_) != ElementType::kFloat8E4M3FN)
    node.require_type(past_input_, Types<int8_t, uint8_t>{});
  return node.type(past_input_);
}

Dims CacheFormat::stored_dims(const Inference& node, Dims heads) const {
  if (bits_ == 0) return heads;
  unify(product(node.shape(scale_input_)), mode_ == Mode::kPerChannel ? heads[1] * heads[3] : 1,
        "the number of a cache's scales and that which its quant_type asks for");
  if (bits_ == 8) return heads;
  const Dim size = std::exchange(heads[3], floor_div(heads[3], 2));
  require(!differ(heads[3] * 2, size), "a 4-bit cache needs an even head size, but it is {}", size);
  return heads;
}

ElementType CacheFormat::type(const Args& args) const {
  if (args.has_input(past_input_)) return args.input(past_input_).type();
  return bits_ == 0 ? ElementType::kFloat : code_type();
}

Heads CacheFormat::heads_in(const Tensor& cache) const {
  Heads heads = Heads::of(cache);
  if (bits_ != 4) return heads;
  heads.encoding = Encoding::kNibbles;
  for (int64_t* count : {&heads.size, &heads.batch_stride, &heads.head_stride, &heads.position_stride})
    *count *= 2;
  return heads;
}

CacheScales CacheFormat::scales(const Args& args, int64_t features) const {
  if (bits_ == 0) return {};
  const float* given = args.in<float>(scale_input_);
  float* scales = args.workspace().scratch<float>(features);
  float* inverses = args.workspace().scratch<float>(features);
  for (int64_t i = 0; i < features; ++i) {
    scales[i] = given[mode_ == Mode::kPerChannel ? i : 0];
    inverses[i] = scales[i] != 0 ? 1 / scales[i] : 1;
  }
  return {scales, inverses};
}

}  // namespace sardonyx
