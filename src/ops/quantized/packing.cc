// Pack and Unpack: small codes in a stream of bits along one axis.

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/op.h"

namespace sardonyx {
namespace {

/// Groups of `group_size` digits are numbers in base `radix`, which take `width` bits each.
struct Packing {
  int64_t axis;
  int64_t radix;
  int64_t group_size;
  int width;

  explicit Packing(const Attributes& attributes) : axis(attributes.integer("axis", -1)) {
    if (attributes.has("bits")) {
      const int64_t bits = attributes.integer("bits");
      require(!attributes.has("radix") && !attributes.has("group_size"), "bits excludes {}",
              "radix and group_size");
      require(bits >= 1 && bits <= 8, "bits must be between 1 and 8, but is {}", bits);
      radix = int64_t{1} << bits;
      group_size = 1;
    } else {
      radix = attributes.integer("radix");
      group_size = attributes.integer("group_size");
      require(radix >= 2 && radix <= 256, "radix must be between 2 and 256, but is {}", radix);
      require(group_size > 0, "group_size must be positive, but is {}", group_size);
    }
    int64_t combinations = 1;
    for (int64_t i = 0; i < group_size; ++i) combinations = checked_multiply(combinations, radix);
    width = std::bit_width(static_cast<uint64_t>(combinations - 1));
  }

  Dim word_count(const Dim& codes, ElementType word) const {
    return ceil_div(ceil_div(codes, group_size) * width, bits_of(word));
  }

  /// Calls `body(first_code, code_count, code_stride, stream)` for each group of each row, in order.
  template <class Body>
  void for_each_group(const Tensor& codes, const Tensor& words, Workspace& workspace, const Body& body) const;
};

/// The bits of one row, in little-endian words that lie `stride` bytes apart.
struct BitStream {
  int64_t start;
  int64_t stride;
  int64_t word_bytes;
  int64_t position = 0;

  /// Steps over `width` bits, calling `body(byte, shift, done)` for each byte that they touch: from its bit
  /// `shift` on, it holds the bits from `done` on.
  template <class Body>
  void advance(int width, const Body& body) {
    for (int done = 0; done < width;) {
      const int64_t byte = (position + done) / 8;
      const auto shift = static_cast<int>((position + done) % 8);
      body(start + byte / word_bytes * stride + byte % word_bytes, shift, done);
      done += 8 - shift;
    }
    position += width;
  }
};

template <class Body>
void Packing::for_each_group(const Tensor& codes, const Tensor& words, Workspace& workspace,
                             const Body& body) const {
  const AxisView view = view_around(codes.shape(), axis);
  const int64_t row_words = view_around(words.shape(), axis).length;
  const auto word_bytes = static_cast<int64_t>(size_of(words.type()));
  workspace.parallel_ranges(view.outer * view.inner, 30 * view.length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t outer = row / view.inner;
      const int64_t inner = row % view.inner;
      BitStream stream{(outer * row_words * view.inner + inner) * word_bytes, view.inner * word_bytes,
                       word_bytes};
      for (int64_t i = 0; i < view.length; i += group_size) {
        body((outer * view.length + i) * view.inner + inner, std::min(group_size, view.length - i),
             view.inner, stream);
      }
    }
  });
}

constexpr Types<uint8_t, uint32_t> kWords;

struct Pack {
  Packing packing;
  ElementType word;
  explicit Pack(const Attributes& attributes)
      : packing(attributes), word(attributes.element_type("output_type", ElementType::kUint8)) {
    require(kWords.contains(word), "output_type must be uint8 or uint32, but is {}", word);
  }

  void infer(Inference& node) const {
    node.set_type(0, word);
    node.require_type(0, Types<uint8_t>{});
    Dims shape = node.shape(0);
    Dim& length = shape[normalize_axis(packing.axis, shape.size())];
    length = packing.word_count(length, word);
    node.set_shape(0, shape);
  }

  void run(const Args& args) const {
    const auto* codes = args.in<uint8_t>(0);
    auto* bytes = static_cast<uint8_t*>(args.output(0).raw_data());
    std::memset(bytes, 0, args.output(0).byte_size());
    packing.for_each_group(args.input(0), args.output(0), args.workspace(),
                           [&](int64_t first, int64_t count, int64_t stride, BitStream& stream) {
                             uint64_t number = 0;
                             for (int64_t i = count; i-- > 0;) {
                               const int64_t code = codes[first + i * stride];
                               require(code < packing.radix, "the code {} is not below the radix {}", code,
                                       packing.radix);
                               number = number * packing.radix + code;
                             }
                             stream.advance(packing.width, [&](int64_t byte, int shift, int done) {
                               bytes[byte] |= static_cast<uint8_t>(number >> done << shift);
                             });
                           });
  }
};

struct Unpack {
  Packing packing;
  explicit Unpack(const Attributes& attributes) : packing(attributes) {}

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kUint8);
    node.require_type(0, kWords);
    node.require_type(1, Types<int64_t>{});
    Dims shape = node.shape(0);
    node.shape(1, 0);
    const Dim count = node.dims(1).front();
    require(!count.is_number() || count.number() >= 0, "count must not be negative, but is {}", count);
    Dim& length = shape[normalize_axis(packing.axis, shape.size())];
    if (node.type(0) != ElementType::kUndefined)
      unify(length, packing.word_count(count, node.type(0)), "the words given and those that count needs");
    length = count;
    node.set_shape(0, shape);
  }

  void run(const Args& args) const {
    const auto* bytes = static_cast<const uint8_t*>(args.input(0).raw_data());
    auto* codes = args.out<uint8_t>(0);
    packing.for_each_group(args.output(0), args.input(0), args.workspace(),
                           [&](int64_t first, int64_t count, int64_t stride, BitStream& stream) {
                             uint64_t number = 0;
                             stream.advance(packing.width, [&](int64_t byte, int shift, int done) {
                               number |= uint64_t{bytes[byte]} >> shift << done;
                             });
                             number &= (uint64_t{1} << packing.width) - 1;
                             for (int64_t i = 0; i < count; ++i, number /= packing.radix)
                               codes[first + i * stride] = static_cast<uint8_t>(number % packing.radix);
                           });
  }
};

}  // namespace

SARDONYX_OP(onnx, Pack, Pack);
SARDONYX_OP(onnx, Unpack, Unpack, .inputs = {2, 2});

}  // namespace sardonyx
