// DequantizePacked, for the block formats of GGUF files.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/builder.h"
#include "graph/op.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

/// The fields of one block.
struct Fields {
  const uint8_t* bytes;

  int operator[](int offset) const { return bytes[offset]; }
  int signed_byte(int offset) const { return static_cast<int8_t>(bytes[offset]); }
  float half(int offset) const {
    return decode_narrow_float(ElementType::kFloat16, bytes[offset] | bytes[offset + 1] << 8);
  }
  float single(int offset) const {
    float value = 0;
    std::memcpy(&value, bytes + offset, sizeof(value));
    return value;
  }
  /// Code `i` of an array in which each `span` bytes hold `span` codes in their lowest bits, then `span` in
  /// the next bits, and so on.
  int code(int offset, int bits, int span, int i) const {
    const int planes = 8 / bits;
    return bytes[offset + i / (span * planes) * span + i % span] >> (i / span % planes * bits) &
           ((1 << bits) - 1);
  }
};

constexpr int8_t kUnevenLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

/// Twice the value of a 4-bit float, without its negative zero.
int doubled_float4(int code) {
  constexpr int kMagnitudes[] = {0, 1, 2, 3, 4, 6, 8, 12};
  return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
}

float times(float scale, int level) { return scale * static_cast<float>(level); }

int five_bits(Fields b, int offset, int i) {
  return b.code(offset + 4, 4, 16, i) | b.code(offset, 1, 1, i) << 4;
}

/// Q4_K and Q5_K have a scale and a minimum of six bits for each 32 elements.
float with_six_bit_scales(Fields b, int i, int level) {
  const int group = i / 32;
  const auto six_bits = [&](int which) {
    const int offset = 4 + 4 * which + group % 4;
    return group < 4 ? b[offset] & 63 : (b[8 + group] >> (4 * which) & 15) | b[offset] >> 6 << 4;
  };
  return times(times(b.half(0), six_bits(0)), level) - times(b.half(2), six_bits(1));
}

/// Each byte is a fraction, whose leading digits in base 3 are the codes.
float ternary(Fields b, int i) {
  constexpr int kPowers[] = {1, 3, 9, 27, 81};
  const int offset = i < 160 ? 0 : i < 240 ? 32 : 48;
  const int span = i < 160 ? 32 : i < 240 ? 16 : 4;
  const int within = i - 5 * offset;
  return times(b.half(52), (b[offset + within % span] * kPowers[within / span] & 255) * 3 / 256 - 1);
}

float nvfp4(Fields b, int i) {
  const int bits = b[i / 16];
  const float scale = bits == 127 ? 0
                                  : std::ldexp(static_cast<float>((bits & 7) | ((bits & 0x78) != 0 ? 8 : 0)),
                                               std::max(bits >> 3 & 15, 1) - 11);
  return times(scale, doubled_float4(b.code(4, 4, 8, i)));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  float (*element)(Fields b, int i);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](Fields b, int i) { return times(b.half(0), 2 * b.code(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, [](Fields b, int i) { return times(b.half(0), b.code(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", 32, 18, [](Fields b, int i) { return times(b.half(0), b.code(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](Fields b, int i) { return times(b.half(0), b.code(4, 4, 16, i)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](Fields b, int i) { return times(b.half(0), five_bits(b, 2, i) - 16); }},
    {"gguf:q5_1", 32, 24, [](Fields b, int i) { return times(b.half(0), five_bits(b, 4, i)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](Fields b, int i) { return times(b.half(0), b.signed_byte(2 + i)); }},
    {"gguf:q8_1", 32, 36, [](Fields b, int i) { return times(b.half(0), b.signed_byte(4 + i)); }},
    {"gguf:q2_k", 256, 84,
     [](Fields b, int i) {
       return times(times(b.half(80), b[i / 16] & 15), b.code(16, 2, 32, i)) -
              times(b.half(82), b[i / 16] >> 4);
     }},
    {"gguf:q3_k", 256, 110,
     [](Fields b, int i) {
       const int scale = (b.code(96, 4, 8, i / 16) | b.code(104, 2, 4, i / 16) << 4) - 32;
       return times(times(b.half(108), scale), (b.code(32, 2, 32, i) | b.code(0, 1, 32, i) << 2) - 4);
     }},
    {"gguf:q4_k", 256, 144, [](Fields b, int i) { return with_six_bit_scales(b, i, b.code(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176,
     [](Fields b, int i) {
       return with_six_bit_scales(b, i, b.code(48, 4, 32, i) | b.code(16, 1, 32, i) << 4);
     }},
    {"gguf:q6_k", 256, 210,
     [](Fields b, int i) {
       return times(times(b.half(208), b.signed_byte(192 + i / 16)),
                    (b.code(0, 4, 64, i) | b.code(128, 2, 32, i) << 4) - 32);
     }},
    {"gguf:q8_k", 256, 292, [](Fields b, int i) { return times(b.single(0), b.signed_byte(4 + i)); }},
    {"gguf:iq4_nl", 32, 18,
     [](Fields b, int i) { return times(b.half(0), kUnevenLevels[b.code(2, 4, 16, i)]); }},
    {"gguf:iq4_xs", 256, 136,
     [](Fields b, int i) {
       const int scale = (b.code(4, 4, 1, i / 32) | b.code(2, 2, 1, i / 32) << 4) - 32;
       return times(times(b.half(0), scale), kUnevenLevels[b.code(8, 4, 16, i)]);
     }},
    {"gguf:tq1_0", 256, 54, ternary},
    {"gguf:tq2_0", 256, 66, [](Fields b, int i) { return times(b.half(64), b.code(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17,
     [](Fields b, int i) {
       return times(std::ldexp(1.0F, b[0] - 128), doubled_float4(b.code(1, 4, 16, i)));
     }},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

/// Decodes to float.
struct DecodeBlocks {
  const Format* format;
  Shape shape;
  explicit DecodeBlocks(const Attributes& attributes)
      : format(std::ranges::find(kFormats, attributes.text("format"), &Format::name)),
        shape(attributes.integers("shape")) {
    if (format == std::end(kFormats))
      fail(ErrorCode::kNotImplemented, "the format '{}' is not supported", attributes.text("format"));
    require(!shape.empty() && shape.back() % format->elements == 0,
            "the shape {} must end in a multiple of {}", shape, format->elements);
  }

  void infer(Inference& node) const {
    const int64_t bytes = checked_multiply(element_count(shape) / format->elements, format->bytes);
    node.output(0) = Type::tensor(ElementType::kFloat, to_dims(shape));
    node.require_type(0, Types<uint8_t>{});
    unify(node.shape(0, 1)[0], bytes, "the bytes given and those that the shape needs");
  }

  void run(const Args& args) const {
    const auto* bytes = args.in<uint8_t>(0);
    auto* y = args.out<float>(0);
    args.workspace().parallel_ranges(
        args.input(0).size() / format->bytes, 30 * format->elements, [&](int64_t begin, int64_t end) {
          for (int64_t block = begin; block < end; ++block) {
            for (int i = 0; i < format->elements; ++i)
              y[block * format->elements + i] = format->element({bytes + block * format->bytes}, i);
          }
        });
  }
};

std::vector<Edge*> expand_dequantize_packed(Builder& graph, const Node& node) {
  const ElementType type = node.attributes.element_type("output_dtype", ElementType::kFloat);
  require(kFloats.contains(type) || is_half(type), "output_dtype cannot be {}", type);
  Attributes layout = node.attributes;
  layout.erase("output_dtype");
  return {graph.cast(graph.emit("sardonyx.DecodeBlocks", node.inputs, layout), type)};
}

}  // namespace

SARDONYX_OP(onnx, DequantizePacked, Composite<expand_dequantize_packed>);
SARDONYX_OP(sardonyx, DecodeBlocks, DecodeBlocks);

}  // namespace sardonyx
