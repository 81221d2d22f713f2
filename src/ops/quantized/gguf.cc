// DequantizePacked and GatherPacked, for the block formats of GGUF files.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "graph/builder.h"
#include "graph/op.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

/// Being `const`, it is called once for a block's scale and not for each element.
[[gnu::const, gnu::noinline]] float half_from(int bits) {
  return decode_narrow_float(ElementType::kFloat16, bits);
}

/// The fields of one block.
struct Fields {
  const uint8_t* bytes;

  int operator[](int offset) const { return bytes[offset]; }
  int signed_byte(int offset) const { return static_cast<int8_t>(bytes[offset]); }
  float half(int offset) const { return half_from(bytes[offset] | bytes[offset + 1] << 8); }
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

    {"gguf:f32", 1, 4, [](Fields b, int) { return b.single(0); }},
    {"gguf:f16", 1, 2, [](Fields b, int) { return b.half(0); }},
    {"gguf:bf16", 1, 2, [](Fields b, int) { return std::bit_cast<float>(b[0] << 16 | b[1] << 24); }},
};

const Format& format_named(std::string_view name) {
  const Format* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == std::end(kFormats))
    fail(ErrorCode::kNotImplemented, "the format '{}' is not supported", name);
  return *format;
}

/// By ggml's numbers.
const Format& format_numbered(int64_t number) {
  constexpr std::pair<int, std::string_view> kNames[] = {
      {0, "f32"},     {1, "f16"},    {2, "q4_0"},     {6, "q5_0"},    {8, "q8_0"},
      {13, "q5_k"},   {14, "q6_k"},  {16, "iq2_xxs"}, {17, "iq2_xs"}, {18, "iq3_xxs"},
      {20, "iq4_nl"}, {22, "iq2_s"}, {23, "iq4_xs"},  {30, "bf16"},   {42, "q2_0"}};
  for (const auto& [known, name] : kNames) {
    if (known == number) return format_named(format("gguf:{}", name));
  }
  fail("packed_type {} names no format", number);
}

/// With the formula inlined, what a run of elements shares is worked out once.
template <size_t kIndex>
[[gnu::flatten]] void decode_format(const uint8_t* __restrict block, int64_t count, float* __restrict to) {
  constexpr Format kFormat = kFormats[kIndex];
  constexpr unsigned kRun = std::min(kFormat.elements, 16);
  for (; count > 0; --count, block += kFormat.bytes) {
    for (unsigned run = 0; run < kFormat.elements / kRun; ++run) {
#pragma GCC unroll 16
      for (unsigned i = 0; i < kRun; ++i) *to++ = kFormat.element({block}, static_cast<int>(run * kRun + i));
    }
  }
}

void decode_blocks(const Format& format, const uint8_t* bytes, int64_t count, float* to) {
  constexpr auto kDecoders = []<size_t... kAll>(std::index_sequence<kAll...>) {
    return std::array{decode_format<kAll>...};
  }(std::make_index_sequence<std::size(kFormats)>());
  kDecoders[&format - kFormats](bytes, count, to);
}

/// Decodes to float.
struct DecodeBlocks {
  const Format* format;
  Shape shape;
  explicit DecodeBlocks(const Attributes& attributes)
      : format(&format_named(attributes.text("format"))), shape(attributes.integers("shape")) {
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
        args.input(0).size() / format->bytes, 6 * format->elements, [&](int64_t begin, int64_t end) {
          decode_blocks(*format, bytes + begin * format->bytes, end - begin, y + begin * format->elements);
        });
  }
};

/// Decodes some rows of a table to float. An index that names none takes the first.
struct DecodeRows {
  const Format* format;
  int64_t width;
  explicit DecodeRows(const Attributes& attributes)
      : format(&format_numbered(attributes.integer("packed_type"))), width(attributes.integer("K")) {
    require(width > 0 && width % format->elements == 0, "K must be a positive multiple of {}, but is {}",
            format->elements, width);
  }

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kFloat);
    node.require_type(0, Types<uint8_t>{});
    node.require_type(1, kIndices);
    Dims shape = node.shape(1);
    shape.emplace_back(width);
    node.set_shape(0, std::move(shape));
    require(node.shape(0, 2)[0] != 0, "the table has no rows");
    unify(node.shape(0)[1], Dim(width / format->elements) * format->bytes,
          "the bytes of a row and those that K needs");
  }

  void run(const Args& args) const {
    const Shape& table = args.input(0).shape();
    const std::vector<int64_t> rows = to_ints(args.input(1));
    args.workspace().parallel_ranges(std::ssize(rows), 6 * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = rows[i] >= 0 && rows[i] < table[0] ? rows[i] : 0;
        decode_blocks(*format, args.in<uint8_t>(0) + row * table[1], width / format->elements,
                      args.out<float>(0) + i * width);
      }
    });
  }
};

std::vector<Edge*> decode_and_cast(Builder& graph, const Node& node, std::string_view decoder,
                                   ElementType usual) {
  const ElementType type = node.attributes.element_type("output_dtype", usual);
  require(kFloats.contains(type) || is_half(type), "output_dtype cannot be {}", type);
  Attributes layout = node.attributes;
  layout.erase("output_dtype");
  return {graph.cast(graph.emit(decoder, node.inputs, layout), type)};
}

std::vector<Edge*> expand_dequantize_packed(Builder& graph, const Node& node) {
  return decode_and_cast(graph, node, "sardonyx.DecodeBlocks", ElementType::kFloat);
}

std::vector<Edge*> expand_gather_packed(Builder& graph, const Node& node) {
  return decode_and_cast(graph, node, "sardonyx.DecodeRows", ElementType::kBfloat16);
}

}  // namespace

SARDONYX_OP(onnx, DequantizePacked, Composite<expand_dequantize_packed>);
SARDONYX_OP(microsoft, GatherPacked, Composite<expand_gather_packed>, .inputs = {2, 2});
SARDONYX_OP(sardonyx, DecodeBlocks, DecodeBlocks);
SARDONYX_OP(sardonyx, DecodeRows, DecodeRows, .inputs = {2, 2});

}  // namespace sardonyx
