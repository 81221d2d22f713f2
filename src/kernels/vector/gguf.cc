#include "kernels/vector/gguf.h"

#include <bit>

#include "kernels/vector/convert.h"

// A run of codes can be as short as eight.
#ifndef SARDONYX_WITHOUT_AVX512
#define SARDONYX_WITHOUT_AVX512
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/gguf.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= 8);

/// The elements of a block that one vector takes.
struct At {
  /// Of 32 elements, which is where scales change.
  unsigned group;
  unsigned within;

  unsigned index() const { return 32 * group + within; }
  unsigned half_group() const { return 2 * group + within / 16; }
};

/// The fields of one block.
struct Fields {
  const uint8_t* bytes;

  int operator[](unsigned offset) const { return bytes[offset]; }

  HWY_INLINE float half(unsigned offset) const {
    const uint32_t bits = bytes[offset] | bytes[offset + 1] << 8;
    const uint32_t magnitude = bits & 0x7FFF;
    const uint32_t bias = magnitude < 0x7C00 ? (127 - 15) << 23 : (255 - 31) << 23;
    const uint32_t widened = magnitude < 0x400
                                 ? std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                                 : (magnitude << 13) + bias;
    return std::bit_cast<float>(widened | (bits & 0x8000) << 16);
  }

  float single(unsigned offset) const {
    float value = 0;
    std::memcpy(&value, bytes + offset, sizeof(value));
    return value;
  }

  /// Code `i` of an array in which each `span` bytes hold `span` codes in their lowest bits, then `span` in
  /// the next bits, and so on.
  HWY_INLINE int code(unsigned offset, unsigned bits, unsigned span, unsigned i) const {
    return bytes[offset + byte_of(bits, span, i)] >> shift_of(bits, span, i) & ((1 << bits) - 1);
  }

  /// The same for a vector of codes. The span is 1, or at least 8.
  HWY_INLINE Words codes(unsigned offset, unsigned bits, unsigned span, At at) const {
    const unsigned first = offset + byte_of(bits, span, at.index());
    const auto shift = static_cast<int>(shift_of(bits, span, at.index()));
    const Words mask = word((1 << bits) - 1);
    if (span > 1) return hn::And(hn::ShiftRightSame(unsigned_bytes(first), shift), mask);
    const int stream = bits * kLanes > 8 ? bytes[first] | bytes[first + 1] << 8 : bytes[first];
    return hn::And(hn::Shr(word(stream >> shift), hn::Mul(hn::Iota(kWords, 0), word(static_cast<int>(bits)))),
                   mask);
  }

  HWY_INLINE Words unsigned_bytes(unsigned offset) const {
    return hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), bytes + offset));
  }
  HWY_INLINE Words signed_bytes(unsigned offset) const {
    return hn::PromoteTo(
        kWords, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), reinterpret_cast<const int8_t*>(bytes) + offset));
  }

  static unsigned byte_of(unsigned bits, unsigned span, unsigned i) {
    return i / (span * 8 / bits) * span + i % span;
  }
  static unsigned shift_of(unsigned bits, unsigned span, unsigned i) { return i / span % (8 / bits) * bits; }
};

HWY_INLINE float times(float scale, int level) { return scale * static_cast<float>(level); }
HWY_INLINE Floats times(float scale, Words levels, int zero = 0) {
  return hn::Mul(splat(scale), hn::ConvertTo(kF32, hn::Sub(levels, word(zero))));
}
HWY_INLINE Floats plus(Floats x, float term) { return hn::Add(x, splat(term)); }

template <int kLowBits>
HWY_INLINE Words joined(Words low, Words high) {
  return hn::Or(low, hn::ShiftLeft<kLowBits>(high));
}

/// The entries that codes of four bits name.
HWY_INLINE Words look_up(const int8_t (&table)[16], Words codes) {
#if HWY_TARGET == HWY_SCALAR
  return word(table[hn::GetLane(codes)]);
#else
  const hn::Repartition<int8_t, FloatTag> bytes;
  // Each entry lands in its lane's highest byte, from where the shift extends its sign.
  const auto entries =
      hn::TableLookupBytes(hn::LoadDup128(bytes, table), hn::BitCast(bytes, hn::ShiftLeft<24>(codes)));
  return hn::ShiftRight<24>(hn::BitCast(kWords, entries));
#endif
}

alignas(16) constexpr int8_t kUnevenLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of a 4-bit float, without its negative zero.
alignas(16) constexpr int8_t kDoubledFloat4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

HWY_INLINE Words five_bits(Fields b, unsigned offset, At at) {
  return joined<4>(b.codes(offset + 4, 4, 16, at), b.codes(offset, 1, 1, at));
}

/// Q4_K and Q5_K have a scale and a minimum of six bits for each group.
HWY_INLINE Floats with_six_bit_scales(Fields b, unsigned group, Words levels) {
  const auto six_bits = [&](unsigned which) {
    const unsigned offset = 4 + 4 * which + group % 4;
    return group < 4 ? b[offset] & 63 : (b[8 + group] >> (4 * which) & 15) | b[offset] >> 6 << 4;
  };
  return plus(times(times(b.half(0), six_bits(0)), levels), -times(b.half(2), six_bits(1)));
}

HWY_INLINE Floats q1_0(Fields b, At at) {
  return times(b.half(0), hn::ShiftLeft<1>(b.codes(2, 1, 1, at)), 1);
}
HWY_INLINE Floats q2_0(Fields b, At at) { return times(b.half(0), b.codes(2, 2, 1, at), 1); }
HWY_INLINE Floats q4_0(Fields b, At at) { return times(b.half(0), b.codes(2, 4, 16, at), 8); }
HWY_INLINE Floats q4_1(Fields b, At at) { return plus(times(b.half(0), b.codes(4, 4, 16, at)), b.half(2)); }
HWY_INLINE Floats q5_0(Fields b, At at) { return times(b.half(0), five_bits(b, 2, at), 16); }
HWY_INLINE Floats q5_1(Fields b, At at) { return plus(times(b.half(0), five_bits(b, 4, at)), b.half(2)); }
HWY_INLINE Floats q8_0(Fields b, At at) { return times(b.half(0), b.signed_bytes(2 + at.index())); }
HWY_INLINE Floats q8_1(Fields b, At at) { return times(b.half(0), b.signed_bytes(4 + at.index())); }
HWY_INLINE Floats q2_k(Fields b, At at) {
  const int scales = b[at.half_group()];
  return plus(times(times(b.half(80), scales & 15), b.codes(16, 2, 32, at)), -times(b.half(82), scales >> 4));
}
HWY_INLINE Floats q3_k(Fields b, At at) {
  const int scale = (b.code(96, 4, 8, at.half_group()) | b.code(104, 2, 4, at.half_group()) << 4) - 32;
  return times(times(b.half(108), scale), joined<2>(b.codes(32, 2, 32, at), b.codes(0, 1, 32, at)), 4);
}
HWY_INLINE Floats q4_k(Fields b, At at) { return with_six_bit_scales(b, at.group, b.codes(16, 4, 32, at)); }
HWY_INLINE Floats q5_k(Fields b, At at) {
  return with_six_bit_scales(b, at.group, joined<4>(b.codes(48, 4, 32, at), b.codes(16, 1, 32, at)));
}
HWY_INLINE Floats q6_k(Fields b, At at) {
  const float scale = times(b.half(208), static_cast<int8_t>(b[192 + at.half_group()]));
  return times(scale, joined<4>(b.codes(0, 4, 64, at), b.codes(128, 2, 32, at)), 32);
}
HWY_INLINE Floats q8_k(Fields b, At at) { return times(b.single(0), b.signed_bytes(4 + at.index())); }
HWY_INLINE Floats iq4_nl(Fields b, At at) {
  return times(b.half(0), look_up(kUnevenLevels, b.codes(2, 4, 16, at)));
}
HWY_INLINE Floats iq4_xs(Fields b, At at) {
  const int scale = (b.code(4, 4, 1, at.group) | b.code(2, 2, 1, at.group) << 4) - 32;
  return times(times(b.half(0), scale), look_up(kUnevenLevels, b.codes(8, 4, 16, at)));
}
/// Each byte is a fraction, whose leading digits in base 3 are the codes.
HWY_INLINE Floats tq1_0(Fields b, At at) {
  constexpr int kPowers[] = {1, 3, 9, 27, 81};
  const unsigned offset = at.index() < 160 ? 0 : at.index() < 240 ? 32 : 48;
  const unsigned span_bits = at.index() < 160 ? 5 : at.index() < 240 ? 4 : 2;
  HWY_ALIGN int32_t digits[kLanes];
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const unsigned i = at.index() + lane - 5 * offset;
    digits[lane] = (b[offset + i % (1U << span_bits)] * kPowers[i >> span_bits] & 255) * 3 / 256;
  }
  return times(b.half(52), hn::Load(kWords, digits), 1);
}
HWY_INLINE Floats tq2_0(Fields b, At at) { return times(b.half(64), b.codes(0, 2, 32, at), 1); }
HWY_INLINE Floats mxfp4(Fields b, At at) {
  // 2^(byte - 128), of which the two least are denormal.
  const auto scale = std::bit_cast<float>(b[0] < 2 ? 0x200000 << b[0] : (b[0] - 1) << 23);
  return times(scale, look_up(kDoubledFloat4, b.codes(1, 4, 16, at)));
}
HWY_INLINE Floats nvfp4(Fields b, At at) {
  const int bits = b[at.half_group()];
  const int significand = (bits & 7) | ((bits & 0x78) != 0 ? 8 : 0);
  const float scale = bits == 127 ? 0 : times(0x1p-11F, significand << std::max(bits >> 3 & 15, 1));
  return times(scale, look_up(kDoubledFloat4, b.codes(4, 4, 8, at)));
}

/// With the formula inlined and unrolled, what a group shares is worked out once.
template <auto kFormula, unsigned kElements, int kBytes>
void decode(const uint8_t* HWY_RESTRICT block, int64_t count, float* HWY_RESTRICT to) {
  for (; count > 0; --count, block += kBytes) {
    for (unsigned group = 0; group < kElements / 32; ++group, to += 32) {
#if HWY_TARGET != HWY_SCALAR
      HWY_UNROLL(8)
#endif
      for (unsigned within = 0; within < 32; within += kLanes)
        store(kFormula({block}, {group, within}), to + within);
    }
  }
}

template <auto kFormula, int kElements, int kBytes>
constexpr GgufFormat in_blocks(std::string_view name) {
  return {name, kElements, kBytes, decode<kFormula, kElements, kBytes>};
}

void copy_floats(const uint8_t* from, int64_t count, float* to) {
  std::memcpy(to, from, count * sizeof(float));
}

/// Through a copy, since halves must be aligned.
template <auto kWiden>
void widen_halves(const uint8_t* from, int64_t count, float* to) {
  constexpr int64_t kPiece = 512;
  uint16_t halves[kPiece];
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t size = std::min(kPiece, count - first);
    std::memcpy(halves, from + 2 * first, 2 * size);
    kWiden(halves, to + first, size);
  }
}

constexpr GgufFormat kFormats[] = {
    in_blocks<q1_0, 128, 18>("gguf:q1_0"),
    in_blocks<q2_0, 64, 18>("gguf:q2_0"),
    in_blocks<q4_0, 32, 18>("gguf:q4_0"),
    in_blocks<q4_1, 32, 20>("gguf:q4_1"),
    in_blocks<q5_0, 32, 22>("gguf:q5_0"),
    in_blocks<q5_1, 32, 24>("gguf:q5_1"),
    in_blocks<q8_0, 32, 34>("gguf:q8_0"),
    in_blocks<q8_1, 32, 36>("gguf:q8_1"),
    in_blocks<q2_k, 256, 84>("gguf:q2_k"),
    in_blocks<q3_k, 256, 110>("gguf:q3_k"),
    in_blocks<q4_k, 256, 144>("gguf:q4_k"),
    in_blocks<q5_k, 256, 176>("gguf:q5_k"),
    in_blocks<q6_k, 256, 210>("gguf:q6_k"),
    in_blocks<q8_k, 256, 292>("gguf:q8_k"),
    in_blocks<iq4_nl, 32, 18>("gguf:iq4_nl"),
    in_blocks<iq4_xs, 256, 136>("gguf:iq4_xs"),
    in_blocks<tq1_0, 256, 54>("gguf:tq1_0"),
    in_blocks<tq2_0, 256, 66>("gguf:tq2_0"),
    in_blocks<mxfp4, 32, 17>("gguf:mxfp4"),
    in_blocks<nvfp4, 64, 36>("gguf:nvfp4"),
    {"gguf:f32", 1, 4, copy_floats},
    {"gguf:f16", 1, 2, widen_halves<float16_to_float>},
    {"gguf:bf16", 1, 2, widen_halves<bfloat16_to_float>},
};

}  // namespace

std::span<const GgufFormat> gguf_formats() { return kFormats; }

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

std::span<const GgufFormat> gguf_formats() { return SARDONYX_DISPATCH(gguf_formats)(); }

}  // namespace sardonyx::kernels
#endif
