// DequantizePacked and GatherPacked, for the block formats of GGUF files.

#include <algorithm>
#include <utility>

#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/vector/gguf.h"

namespace sardonyx {
namespace {

using Format = kernels::GgufFormat;

const Format& format_named(std::string_view name) {
  const std::span<const Format> formats = kernels::gguf_formats();
  const auto format = std::ranges::find(formats, name, &Format::name);
  if (format == formats.end()) fail(ErrorCode::kNotImplemented, "the format '{}' is not supported", name);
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
        args.input(0).size() / format->bytes, format->elements, [&](int64_t begin, int64_t end) {
          format->decode(bytes + begin * format->bytes, end - begin, y + begin * format->elements);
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
    args.workspace().parallel_ranges(std::ssize(rows), width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = rows[i] >= 0 && rows[i] < table[0] ? rows[i] : 0;
        format->decode(args.in<uint8_t>(0) + row * table[1], width / format->elements,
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
