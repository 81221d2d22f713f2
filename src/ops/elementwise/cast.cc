// Conversions between element types. A type that C++ lacks is decoded to one that holds its every value, or
// encoded from one; between those, a plain loop converts.

#include <bit>
#include <cmath>

#include "base/stop_checks.h"
#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/simd/double_math.h"
#include "kernels/vector/convert.h"
#include "ops/elementwise/content.h"
#include "ops/elementwise/function.h"
#include "ops/elementwise/number_text.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

using namespace elementwise;
using enum ElementType;

constexpr auto kNative = kNumbers + kBools;
constexpr int64_t kPieceSize = 1024;

template <class To>
struct ConvertTo {
  template <class From>
  To operator()(From x) const {
    if constexpr (std::is_same_v<To, bool>) {
      return x != 0;
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      return truncated<To>(x);
    } else {
      return static_cast<To>(x);
    }
  }
};

void saturate_to_int32(const float* from, int32_t* to, int64_t count) {
  kernels::float_to_int32(from, to, count);
}

[[gnu::noinline]] void saturate_to_int32(const double* from, int32_t* to, int64_t count) {
  generate<Weight::kLight>(to, count, [from](int64_t i) {
    using kernels::doubles::choose;
    const double x = from[i];
    return static_cast<int32_t>(
        choose(x < 0x1p31, choose(x > -0x1p31, x, -0x1p31), choose(x > 0, 0x1p31 - 1, 0)));
  });
}

template <class From>
[[gnu::noinline]] bool all_fit_int32(const From* from, int64_t count) {
  return kernels::find_index(0, count, [from](int64_t i) { return !(std::abs(from[i]) < 0x1p31F); }) == count;
}

/// Rounds to an odd last bit where it must round, so that a half can be rounded from it as from the double.
float rounded_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const uint32_t towards_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0);
  return std::bit_cast<float>(towards_zero | (nearest != x ? 1 : 0));
}

/// For at most `kPieceSize` elements.
template <class From, class To>
void convert_loop(const Stretch& stretch) {
  const auto* from = static_cast<const From*>(stretch.in[0].data);
  auto* to = static_cast<Stored<To>*>(stretch.out);
  constexpr bool kTruncates =
      std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>;
  if constexpr (kTruncates && std::is_same_v<To, int32_t>) {
    saturate_to_int32(from, to, stretch.count);
  } else if constexpr (kTruncates) {
    // Vectors truncate to int32 only.
    if (sizeof(To) >= 4 && !all_fit_int32(from, stretch.count))
      return generate<Weight::kHeavy>(to, stretch.count, [=](int64_t i) { return truncated<To>(from[i]); });
    int32_t wide[kPieceSize];
    saturate_to_int32(from, wide, stretch.count);
    convert_loop<int32_t, Unsigned<To>>({{{{wide}}}, to, stretch.count});
  } else {
    generate<Weight::kLight>(to, stretch.count,
                             [=](int64_t i) { return static_cast<Stored<To>>(ConvertTo<To>{}(from[i])); });
  }
}

/// Null if there is nothing to convert.
ElementLoop native_loop(ElementType from, ElementType to) {
  ElementLoop loop = nullptr;
  if (from == to) return loop;
  dispatch_kept(kNumbers, from == kBool ? kUint8 : from, [&]<class From>() {
    dispatch_kept(kNative, to, [&]<class To>() {
      // Between integers, the sign of the target makes no difference to the bits.
      if constexpr (std::is_integral_v<From> && std::is_integral_v<To> && std::is_signed_v<To>) {
        loop = convert_loop<From, std::make_unsigned_t<To>>;
      } else {
        loop = convert_loop<From, To>;
      }
    });
  });
  return loop;
}

/// The native type through which elements of `type` are read.
ElementType decoded_type(ElementType type) {
  return kNative.contains(type) ? type : is_float(type) ? kFloat : kInt8;
}

/// The native type from which elements of `type` are written, given what they are read as.
ElementType encoded_type(ElementType type, ElementType source) {
  if (kNative.contains(type)) return type;
  // Going through float would round a double twice.
  if (is_float(source)) return source;
  return is_float(type) ? kFloat : kInt8;
}

/// Of an integer type of less than a byte.
int lowest_of(ElementType type) { return type == kInt4 ? -8 : type == kInt2 ? -2 : 0; }

enum class Rounding { kUp, kDown, kNearest };

/// The power of two that `value` rounds to, if that is not the nearest.
double rounded_for_exponent(double value, Rounding rounding) {
  if (rounding == Rounding::kNearest || !std::isfinite(value) || value == 0) return value;
  const double below = std::ldexp(1.0, std::ilogb(value));
  return rounding == Rounding::kUp && below < std::abs(value) ? 2 * below : below;
}

/// Converts pieces of one numeric type to another.
class Conversion {
 public:
  static constexpr int64_t kScratchSize = kPieceSize * (sizeof(float) + sizeof(double));

  Conversion(ElementType from, ElementType to, bool saturate, Rounding rounding)
      : from_(from),
        to_(to),
        encoded_(encoded_type(to, decoded_type(from))),
        loop_(native_loop(decoded_type(from), encoded_)),
        saturate_(saturate && bits_of(to) == 8),
        rounding_(rounding) {
    if (!is_float(from) || size_of(from) > 1) return;
    for (int bits = 0; bits < 1 << bits_of(from); ++bits) {
      values_.push_back(decode_narrow_float(from, static_cast<uint16_t>(bits)));
    }
  }

  /// If it takes only one.
  ElementLoop single_loop() const { return kNative.contains(from_) && to_ == encoded_ ? loop_ : nullptr; }

  void convert(const void* from, void* to, int64_t count, std::byte* scratch) const {
    const bool encodes = to_ != encoded_;
    if (!kNative.contains(from_)) {
      void* decoded = loop_ != nullptr || encodes ? scratch : to;
      decode(from, decoded, count);
      from = decoded;
    }
    if (loop_ != nullptr) {
      void* converted = encodes ? scratch + kPieceSize * sizeof(float) : to;
      loop_({{{{from}}}, converted, count});
      from = converted;
    }
    if (encodes) {
      encode(from, to, count);
    } else if (from != to) {
      std::memcpy(to, from, static_cast<size_t>(count) * size_of(to_));
    }
  }

 private:
  void decode(const void* from, void* to, int64_t count) const {
    auto* floats = static_cast<float*>(to);
    if (from_ == kFloat16)
      return kernels::float16_to_float(static_cast<const uint16_t*>(from), floats, count);
    if (from_ == kBfloat16)
      return kernels::bfloat16_to_float(static_cast<const uint16_t*>(from), floats, count);
    const auto* bytes = static_cast<const uint8_t*>(from);
    const int mask = (1 << bits_of(from_)) - 1;
    if (is_float(from_)) {
      for (int64_t i = 0; i < count; ++i) floats[i] = values_[bytes[i] & mask];
      return;
    }
    const int sign = -lowest_of(from_);
    generate<Weight::kLight>(static_cast<int8_t*>(to), count, [=](int64_t i) {
      return static_cast<int8_t>(((bytes[i] & mask) ^ sign) - sign);
    });
  }

  void encode(const void* from, void* to, int64_t count) const {
    auto* bytes = static_cast<uint8_t*>(to);
    if (encoded_ == kInt8) {
      const auto* wide = static_cast<const uint8_t*>(from);
      const int mask = (1 << bits_of(to_)) - 1;
      return generate<Weight::kLight>(bytes, count,
                                      [=](int64_t i) { return static_cast<uint8_t>(wide[i] & mask); });
    }
    const auto* floats = static_cast<const float*>(from);
    const auto* doubles = static_cast<const double*>(from);
    if (is_integer(to_)) {
      // The standard leaves open what a number out of range becomes. Its examples make it 0.
      const int range = 1 << bits_of(to_);
      const int lowest = lowest_of(to_);
      for (int64_t i = 0; i < count; ++i) {
        const double value = encoded_ == kFloat ? floats[i] : doubles[i];
        const bool fits = value > lowest - 1 && value < lowest + range;
        bytes[i] = static_cast<uint8_t>(fits ? static_cast<int>(value) & (range - 1) : 0);
      }
      return;
    }
    if (is_half(to_)) {
      float narrowed[kPieceSize];
      if (encoded_ == kDouble) {
        generate<Weight::kMedium>(narrowed, count, [=](int64_t i) { return rounded_to_odd(doubles[i]); });
        floats = narrowed;
      }
      return (to_ == kFloat16 ? kernels::float_to_float16 : kernels::float_to_bfloat16)(
          floats, static_cast<uint16_t*>(to), count);
    }
    for (int64_t i = 0; i < count; ++i) {
      double value = encoded_ == kFloat ? floats[i] : doubles[i];
      if (to_ == kFloat8E8M0) value = rounded_for_exponent(value, rounding_);
      bytes[i] = static_cast<uint8_t>(encode_narrow_float(to_, value, saturate_));
    }
  }

  ElementType from_;
  ElementType to_;
  ElementType encoded_;
  ElementLoop loop_;
  bool saturate_;
  Rounding rounding_;
  /// Of every bit pattern of a float of one byte.
  std::vector<float> values_;
};

void require_castable(ElementType type) {
  require(type != kComplex64 && type != kComplex128, "elements of type {} cannot be cast", type);
}

struct Cast {
  ElementType to;
  bool saturate;
  Rounding rounding;
  explicit Cast(const Attributes& attributes)
      : to(attributes.element_type("to")),
        saturate(attributes.flag("saturate", true)),
        rounding(attributes.choice("round_mode", {"up", "down", "nearest"}, Rounding::kUp)) {
    require(to != kUndefined, "elements cannot be cast to the type {}", to);
    require_castable(to);
  }

  void infer(Inference& node) const {
    node.set_type(0, to);
    require_castable(node.type(0));
    node.set_shape(0, node.shape(0));
    infer_content(node, [&](const Dims& in) {
      return to == kBool ? content::negation(content::equal(in[0], 0)) : in[0];
    });
  }

  struct Plan {
    Broadcast pieces;
    Conversion conversion;
  };

  /// Casts with strings have no plan.
  std::optional<Plan> bind(const Args& args) const {
    const ElementType from = args.input(0).type();
    if (from == kString || to == kString) return std::nullopt;
    const bool encodes_slowly = is_float(to) && size_of(to) == 1;
    return Plan{Broadcast(args, 1, {.cost = encodes_slowly ? 400 : 4, .piece_size = kPieceSize}),
                Conversion(from, to, saturate, rounding)};
  }

  void run(const std::optional<Plan>& plan, const Args& args) const {
    const Tensor& input = args.input(0);
    Tensor& output = args.output(0);
    if (input.type() == to) {
      if (input.raw_data() != output.raw_data())
        copy_elements(to, input.raw_data(), output.raw_data(), input.size());
    } else if (!plan) {
      auto* scratch = args.workspace().scratch<std::byte>(Conversion::kScratchSize);
      StopChecks checks(args.workspace());
      to == kString ? print(input, output, scratch, checks) : read(input, output, scratch, checks);
    } else if (const ElementLoop loop = plan->conversion.single_loop()) {
      plan->pieces.apply(args, loop);
    } else {
      const auto convert = [&](const Broadcast::Piece& piece) {
        plan->conversion.convert(piece.in[0].data, piece.out, piece.count, piece.scratch);
      };
      plan->pieces.for_each(args, convert, Conversion::kScratchSize);
    }
  }

  static constexpr Types<float, double, int64_t, uint64_t> kTextual = {};
  static constexpr int64_t kTextCycles = 300;

  /// The type in which numbers of this type are printed and read.
  static ElementType textual_type(ElementType type) {
    return kTextual.contains(type) ? type : is_float(type) ? kFloat : kInt64;
  }

  void print(const Tensor& input, Tensor& output, std::byte* scratch, StopChecks& checks) const {
    const Conversion conversion(input.type(), textual_type(input.type()), saturate, rounding);
    const auto* from = static_cast<const std::byte*>(input.raw_data());
    dispatch(kTextual, textual_type(input.type()), [&]<class T>() {
      for (int64_t i = 0; i < input.size(); ++i) {
        checks.count(kTextCycles);
        T value = 0;
        conversion.convert(from + i * size_of(input.type()), &value, 1, scratch);
        output.data<std::string>()[i] = number_text(value);
      }
    });
  }

  void read(const Tensor& input, Tensor& output, std::byte* scratch, StopChecks& checks) const {
    const ElementType type = to == kBool ? kDouble : textual_type(to);
    const Conversion conversion(type, to, saturate, rounding);
    dispatch(kTextual, type, [&]<class T>() {
      for (int64_t i = 0; i < input.size(); ++i) {
        checks.count(kTextCycles);
        const T value = parse_number<T>(input.data<std::string>()[i]);
        conversion.convert(&value, static_cast<std::byte*>(output.raw_data()) + i * size_of(to), 1, scratch);
      }
    });
  }
};

std::vector<Edge*> expand_cast_like(Builder& graph, const Node& node) {
  const ElementType to = node.input(1)->type.element;
  // Only a branch that cannot run has values of no type.
  if (to == kUndefined) return {node.input(0)};
  Attributes attributes = node.attributes;
  return {graph.emit("Cast", {node.input(0)}, attributes.set("to", static_cast<int64_t>(to)))};
}

struct BitCast {
  ElementType to;
  explicit BitCast(const Attributes& attributes) : to(attributes.element_type("to")) {}

  void infer(Inference& node) const {
    node.set_type(0, to);
    const ElementType from = node.type(0);
    require(to != kUndefined && to != kString && from != kString, "{} cannot be reinterpreted as {}", from,
            to);
    require(from == kUndefined || bits_of(from) == bits_of(to), "{} and {} differ in width", from, to);
    node.set_shape(0, node.shape(0));
  }

  void run(const Args& args) const {
    const auto* from = static_cast<const uint8_t*>(args.input(0).raw_data());
    Tensor& output = args.output(0);
    if (to == kBool) {
      // Other kernels rely on a bool being 0 or 1.
      std::transform(from, from + output.size(), output.data<bool>(), [](uint8_t byte) { return byte != 0; });
    } else {
      std::memmove(output.raw_data(), from, output.byte_size());
    }
  }
};

}  // namespace

SARDONYX_OP(onnx, Cast, Cast, .traits = kElementwise | kTakesHalves);
SARDONYX_OP(onnx, CastLike, Composite<expand_cast_like>, .inputs = {2, 2}, .traits = kTakesHalves);
SARDONYX_OP(onnx, BitCast, BitCast, .traits = kElementwise | kTakesHalves);

}  // namespace sardonyx
