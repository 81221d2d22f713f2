// What the tiles of float and of 16-bit weights share: their shape, and how their sums become results.

#if defined(SARDONYX_KERNELS_GEMM_F32_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_F32_TILE_INL_H_
#undef SARDONYX_KERNELS_GEMM_F32_TILE_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_F32_TILE_INL_H_
#endif

#include "kernels/gemm/tile_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr int kTileRows = tile_named("f32").rows;
inline constexpr int64_t kPanelWidth = tile_named("f32").columns;
inline constexpr int kPanelVectors = kPanelWidth / kLanes;

/// Where in a strip the next tile lies.
struct Cursor {
  const float* const* row_starts;
  int64_t column;
  /// Of its first result, from the strip's.
  int64_t offset;
  const float* b;
  /// Walks through the next panel as the tiles of this one run, so that weights arrive from memory unseen.
  const char* prefetch;
  int64_t prefetch_step;
};

#define SARDONYX_EACH_SUM                        \
  HWY_UNROLL(16)                                 \
  for (int r = 0; r < kRows; ++r) HWY_UNROLL(16) \
  for (int v = 0; v < kVectors; ++v)

/// Hides where a value comes from. Otherwise the compiler works out all that follows from it ahead of the
/// loops, and keeps that on the stack, which slows a shallow tile.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Adds what the strip asks to the sums, and stores them. Unless `kWhole`, the result ends in the last
/// vector.
template <bool kWhole, int kRows, int kVectors>
HWY_INLINE void finish_as(const F32Strip& strip, const Cursor& tile, Floats (&sums)[kRows][kVectors]) {
  const int64_t last_lanes = strip.columns - tile.column - (kVectors - 1) * kLanes;
  const auto read = [&](const float* row, int v) HWY_ATTR {
    return kWhole || v + 1 < kVectors ? load(row + v * kLanes) : load_first(row + v * kLanes, last_lanes);
  };
  const int64_t stride = strip.output.stride;
  const Epilogue& epilogue = strip.output.epilogue;
  if (const float* bias = epilogue.bias) {
    SARDONYX_EACH_SUM sums[r][v] = hn::Add(sums[r][v], read(bias + tile.column, v));
  }
  if (const float* addend = epilogue.residual) {
    addend += tile.offset;
    SARDONYX_EACH_SUM {
      if (r > 0 && v == 0) addend = opaque(addend + stride);
      sums[r][v] = hn::Add(sums[r][v], read(addend, v));
    }
  }
  if (epilogue.activation.kind == Activation::Kind::kClip) {
    const Floats low = splat(epilogue.activation.alpha);
    const Floats high = splat(epilogue.activation.beta);
    SARDONYX_EACH_SUM sums[r][v] = clamp(sums[r][v], low, high);
  }
  float* c = strip.output.c + tile.offset;
  SARDONYX_EACH_SUM {
    if (r > 0 && v == 0) c = opaque(c + stride);
    float* to = c + v * kLanes;
    kWhole || v + 1 < kVectors ? store(sums[r][v], to) : store_first(sums[r][v], to, last_lanes);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void finish(const F32Strip& strip, const Cursor& tile, Floats (&sums)[kRows][kVectors]) {
  if (HWY_LIKELY(tile.column + kVectors * kLanes <= strip.columns)) return finish_as<true>(strip, tile, sums);
  if constexpr (kLanes > 1) {
    // Clang may leave these loops rolled up and their array in memory, which must then not be the tile's own.
    Floats copies[kRows][kVectors];
    SARDONYX_EACH_SUM copies[r][v] = sums[r][v];
    finish_as<false>(strip, tile, copies);
  }
}

inline void activate_columns(const F32Strip& strip, int64_t first, int64_t end) {
  if (strip.output.epilogue.activation.kind <= Activation::Kind::kClip) return;
  activate_block(strip.output.epilogue.activation, strip.output.c + first, strip.rows, end - first,
                 strip.output.stride);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
