#pragma once

// A product for any tile, which the test and the benchmark of the tiles share.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "kernels/gemm/half_gemm.h"
#include "kernels/gemm/int4_gemm.h"
#include "kernels/gemm/int8_gemm.h"
#include "tile_list.h"

namespace sardonyx::kernels {

/// Makes the products choose this tile, and returns its full name.
inline std::string select_tile(const Tile& tile) {
  active_features() = tile.features;
  return std::string(active_isa()) + " " + std::string(tile.name);
}

inline bool rounds_rows(const Tile& tile) {
  return tile.operands == Operands::kS8Q4 || tile.operands == Operands::kS8Q8;
}

struct TileOptions {
  /// Each row lies in this many pieces, with gaps between them. Not for halves or blocks.
  int64_t pieces = 1;
  int64_t block_size = 32;
  ScaleType scale_type = ScaleType::kBfloat16;
  /// Codes of the full range with zero points; otherwise 8-bit ones are small, as trained weights are.
  bool has_zero_points = false;
  /// The same weights as int8, for 8-bit products.
  bool has_signed_codes = false;
  /// A bias, a residual that is the result itself, and Relu.
  bool has_epilogue = false;
  /// Scales float rows. With 1 all operands are whole numbers, so that sums are exact in any order.
  float unit = 1;
};

class TileProblem {
 public:
  /// What lies beside the result, and must stay.
  static constexpr float kGuard = -12345;

  TileProblem(const Tile& tile, ProductSize size, TileOptions options, Workspace& workspace)
      : tile_(tile), size_(size), options_(options) {
    const int64_t pieces = has_blocks() || has_halves() ? 1 : options.pieces;
    const int64_t gap = has_blocks() ? 0 : 3;
    const int64_t length = size.depth / pieces;
    for (int64_t i = 0; i < pieces; ++i) pieces_.push_back(i * (length + gap));
    a_stride_ = pieces * (length + gap);
    floats_.resize(size.rows * a_stride_, kGuard);
    bytes_.resize(floats_.size(), 0xFF);
    for (int64_t i = 0; i < size.rows; ++i) {
      for (int64_t k = 0; k < size.depth; ++k) {
        const int64_t at = i * a_stride_ + pieces_[k / length] + k % length;
        floats_[at] = static_cast<float>(left(i, k)) * options.unit;
        bytes_[at] = static_cast<uint8_t>(left(i, k) + kRowZeroPoint);
      }
    }
    for (int64_t j = 0; j < size.columns; ++j) bias_.push_back(static_cast<float>(random(j, -1, 99)));
    c_stride_ = size.columns + gap;
    c_.resize((size.rows + 1) * c_stride_, kGuard);
    const ScratchScope scope(workspace);
    if (tile.packing == Packing::kFloats) {
      prepare_floats();
    } else if (has_halves()) {
      prepare_halves(workspace);
    } else {
      has_blocks() ? prepare_blocks(workspace) : prepare_bytes(workspace);
    }
  }
  TileProblem(const TileProblem&) = delete;
  TileProblem& operator=(const TileProblem&) = delete;

  int64_t packed_bytes() const { return packed_bytes_; }

  /// The result's rows, among guards.
  const std::vector<float>& run(Workspace& workspace) {
    Epilogue epilogue;
    if (options_.has_epilogue) {
      for (int64_t i = 0; i < size_.rows; ++i) {
        for (int64_t j = 0; j < size_.columns; ++j) c_[i * c_stride_ + j] = residual(i, j);
      }
      epilogue = {bias_.data(), c_.data(), Activation::relu()};
    }
    const ScratchScope scope(workspace);
    multiply_(epilogue, workspace);
    return c_;
  }

  /// The same by the definition, for a `unit` of 1.
  std::vector<float> expected() const {
    std::vector<float> c(c_.size(), kGuard);
    std::vector<int> column(size_.depth);
    for (int64_t j = 0; j < size_.columns; ++j) {
      for (int64_t k = 0; k < size_.depth; ++k) column[k] = weight(k, j);
      for (int64_t i = 0; i < size_.rows; ++i) {
        int64_t sum = 0;
        for (int64_t k = 0; k < size_.depth; ++k) sum += left(i, k) * column[k];
        const auto value = static_cast<float>(sum);
        c[i * c_stride_ + j] =
            options_.has_epilogue ? std::max(value + bias_[j] + residual(i, j), 0.0F) : value;
      }
    }
    return c;
  }

 private:
  static constexpr uint8_t kRowZeroPoint = 128;

  /// From 0 to below `range`.
  static int random(int64_t x, int64_t y, uint64_t range) {
    uint64_t hash = (static_cast<uint64_t>(x) << 32) + static_cast<uint64_t>(y);
    for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15;
    return static_cast<int>((hash >> 32) * range >> 32);
  }

  bool has_blocks() const { return tile_.packing == Packing::kBlocks; }
  bool has_halves() const { return tile_.packing == Packing::kHalfFloats; }
  int bits() const { return tile_.operands == Operands::kF32Q4 || tile_.operands == Operands::kS8Q4 ? 4 : 8; }
  int64_t block_of(int64_t k) const { return has_blocks() ? k / options_.block_size : 0; }

  /// Every block reaches 127, so that rounding it to int8 changes nothing.
  static int left(int64_t i, int64_t k) {
    return k % 16 == 0 ? 127 - 254 * random(~i, k, 2) : random(~i, k, 255) - 127;
  }
  static float residual(int64_t i, int64_t j) { return static_cast<float>(random(i, ~j, 99)); }
  int code(int64_t k, int64_t j) const {
    return options_.has_zero_points || bits() == 4 ? random(k, j, 1 << bits()) : 96 + random(k, j, 65);
  }
  int zero_point(int64_t block, int64_t j) const {
    return options_.has_zero_points ? random(j, block + 7, 1 << bits()) : 1 << (bits() - 1);
  }
  int scale(int64_t block, int64_t j) const { return has_blocks() ? 1 + random(j + 5, block, 2) : 1; }
  int weight(int64_t k, int64_t j) const {
    return (code(k, j) - zero_point(block_of(k), j)) * scale(block_of(k), j);
  }

  template <class T>
  T* allocate(int64_t count) {
    packed_bytes_ += count * int64_t{sizeof(T)};
    return static_cast<T*>(arena_.allocate(count * sizeof(T)));
  }

  std::vector<float> float_weights() const {
    std::vector<float> weights(size_.depth * size_.columns);
    for (int64_t i = 0; i < std::ssize(weights); ++i)
      weights[i] = static_cast<float>(weight(i / size_.columns, i % size_.columns));
    return weights;
  }

  void prepare_halves(Workspace& workspace) {
    const auto [rows, columns, depth] = size_;
    const std::vector<float> weights = float_weights();
    const HalfFormat format{depth, columns, tile_.operands == Operands::kF32Bf16};
    const PackedHalves b = pack_halves(format, {.data = weights.data(), .has_floats = true},
                                       allocate<uint16_t>(packed_size(depth, columns)), workspace);
    multiply_ = [this, b](const Epilogue& epilogue, Workspace& local) {
      gemm(size_.rows, floats_.data(), a_stride_, b, c_.data(), c_stride_, epilogue, local);
    };
  }

  void prepare_floats() {
    const auto [rows, columns, depth] = size_;
    const std::vector<float> weights = float_weights();
    const PackedMatrix b =
        pack_matrix({weights.data(), columns}, depth, columns, allocate<float>(packed_size(depth, columns)));
    multiply_ = [this, b](const Epilogue& epilogue, Workspace& workspace) {
      const auto locate = [this](int64_t first, int64_t count, const float** starts) {
        for (int64_t i = 0; i < count; ++i) starts[i] = floats_.data() + (first + i) * a_stride_;
      };
      gemm({size_.rows, locate, pieces_}, b, c_.data(), c_stride_, epilogue, workspace);
    };
  }

  void prepare_bytes(Workspace& workspace) {
    const auto [rows, columns, depth] = size_;
    std::vector<uint8_t> codes(depth * columns);
    std::vector<uint8_t> zero_points(columns);
    const int sign = options_.has_signed_codes ? 0x80 : 0;
    for (int64_t j = 0; j < columns; ++j) {
      zero_points[j] = static_cast<uint8_t>(zero_point(0, j) ^ sign);
      for (int64_t k = 0; k < depth; ++k) codes[j * depth + k] = static_cast<uint8_t>(code(k, j) ^ sign);
    }
    const ByteWeights weights{
        {codes.data(), 1, depth}, depth, columns, options_.has_signed_codes, {zero_points.data()}};
    const ScratchScope scope(workspace);
    const std::span<const std::byte> packed = pack_bytes(weights, workspace);
    // A copy serves, since the bytes hold no pointer.
    auto* copy = allocate<std::byte>(std::ssize(packed));
    std::ranges::copy(packed, copy);
    const PackedBytes b(copy);
    multiply_ = [this, b](const Epilogue& epilogue, Workspace& local) {
      int8_gemm({bytes_.data(), size_.rows, a_stride_, nullptr, pieces_, {&kRowZeroPoint, 0}}, b,
                {.kind = IntegerOutput::Kind::kFloats,
                 .data = c_.data(),
                 .stride = c_stride_,
                 .epilogue = epilogue},
                local);
    };
  }

  void prepare_blocks(Workspace& workspace) {
    const BlockFormat format{
        size_.depth,        size_.columns, options_.block_size, bits(), options_.has_zero_points,
        options_.scale_type};
    const int64_t padded = format.blocks() * format.block_size;
    std::vector<uint8_t> codes(format.columns * format.blocks() * format.block_bytes());
    std::vector<float> scales;
    std::vector<float> zero_points;
    for (int64_t j = 0; j < format.columns; ++j) {
      for (int64_t k = 0, bit = j * padded * format.bits; k < padded; ++k, bit += format.bits)
        codes[bit / 8] |= static_cast<uint8_t>(code(k, j) << bit % 8);
      for (int64_t block = 0; block < format.blocks(); ++block) {
        scales.push_back(static_cast<float>(scale(block, j)));
        if (options_.has_zero_points) zero_points.push_back(static_cast<float>(zero_point(block, j)));
      }
    }
    const BlockWeights weights{codes.data(), scales.data(), zero_points.data()};
    const PackedBlocks b = pack_blocks(format, weights, allocate<std::byte>(packed_size(format)), workspace);
    multiply_ = [this, b](const Epilogue& epilogue, Workspace& local) {
      int4_gemm(size_.rows, floats_.data(), b, c_.data(), epilogue, rounds_rows(tile_), local);
    };
  }

  const Tile& tile_;
  ProductSize size_;
  TileOptions options_;
  std::vector<int64_t> pieces_;
  int64_t a_stride_;
  int64_t c_stride_;
  std::vector<float> floats_;
  std::vector<uint8_t> bytes_;
  std::vector<float> bias_;
  std::vector<float> c_;
  WeightArena arena_;
  int64_t packed_bytes_ = 0;
  std::function<void(const Epilogue&, Workspace&)> multiply_;
};

}  // namespace sardonyx::kernels
