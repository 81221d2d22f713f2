#include "onnx/ort_layouts/blocked_filters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/integers.h"
#include "tensor/element_types.h"

namespace sardonyx::onnx {
namespace {

constexpr int64_t kNarrow = 8;
constexpr int64_t kWide = 16;
/// Filters of fewer weights tell nothing.
constexpr int64_t kSmallestFilter = 8;

/// Padding shows as whole filters of zeros when the weights are read in the right blocks. Read in the wrong
/// ones, the same zeros are spread over more filters. Sparse weights have zeros anywhere, and prove nothing.
std::optional<int64_t> block_size_from_padding(std::span<const BlockedFilters> convolutions) {
  bool narrow = false, wide = false;
  for (const BlockedFilters& weights : convolutions) {
    // In both layouts the last 16 filters lie together, and their first is in every 16th place, or in some.
    const int64_t filter_size = weights.inputs() * weights.taps();
    const int64_t start = (weights.filters() - kWide) * filter_size;
    int64_t zeros = 0;
    for (int64_t i = 0; i < filter_size; ++i) zeros += weights.at(start + i * kWide) == 0 ? 1 : 0;
    if (filter_size < kSmallestFilter || 2 * zeros >= filter_size) continue;
    const int64_t surplus = weights.zero_filters(kWide) - weights.zero_filters(kNarrow);
    narrow = narrow || surplus < 0;
    wide = wide || surplus > 0;
  }
  return narrow == wide ? std::nullopt : std::optional(narrow ? kNarrow : kWide);
}

/// Whether these weights look made by hand: mostly zeros, a few values, or ramps. No statistics apply to
/// those.
bool is_regular(const BlockedFilters& weights, int64_t start, int64_t count) {
  constexpr int64_t kMostSamples = 1024;
  std::vector<float> samples;
  for (int64_t i = 0; i < std::min(count, kMostSamples); ++i) {
    const float weight = weights.at(start + i);
    samples.push_back(std::isnan(weight) ? 0 : weight);
  }
  int64_t straight = 0;
  for (int64_t i = 2 * kWide; i < std::ssize(samples); ++i) {
    const auto is_in_line = [&](int64_t step) {
      return std::abs(samples[i] - 2 * samples[i - step] + samples[i - 2 * step]) <=
             1e-4F * std::abs(samples[i]);
    };
    // From filter to filter, or from input to input.
    if (is_in_line(1) || is_in_line(kWide)) ++straight;
  }
  std::ranges::sort(samples);
  const int64_t repeats = std::ssize(std::ranges::unique(samples));
  return 4 * straight > std::ssize(samples) || 8 * repeats > 7 * std::ssize(samples);
}

/// Counts how often one contrast exceeds another, which chance alone makes it do half of the time.
class SignTest {
 public:
  void add(double contrast, double chance) {
    const double excess = std::abs(contrast) - std::abs(chance);
    if (!(std::abs(excess) > kTie)) return;
    balance_ += excess > 0 ? 1 : -1;
    ++count_;
  }
  /// In standard deviations.
  double surprise() const { return std::abs(balance_) / std::sqrt(std::max(count_, 1.0)); }

 private:
  static constexpr double kTie = 1e-3;
  double balance_ = 0;
  double count_ = 0;
};

/// The energy of each of 8 columns, in the four parts that two splits of the rows make.
class SplitEnergy {
 public:
  using Columns = std::array<double, kNarrow>;

  Columns& part(bool by_suspect, bool by_control) {
    return parts_[(by_suspect ? 2 : 0) + (by_control ? 1 : 0)];
  }

  /// The differences across the suspect split, and across the crossing of both. If the suspect split means
  /// nothing, the two are alike.
  std::pair<Columns, Columns> contrasts() const {
    const Columns a = relative(parts_[0]), b = relative(parts_[1]), c = relative(parts_[2]),
                  d = relative(parts_[3]);
    Columns suspect = {}, chance = {};
    for (int64_t i = 0; i < kNarrow; ++i) {
      suspect[i] = a[i] + b[i] - c[i] - d[i];
      chance[i] = a[i] - b[i] - c[i] + d[i];
    }
    return {suspect, chance};
  }

 private:
  /// As logarithms, less what the columns have in common, which is the size of their inputs.
  static Columns relative(Columns energies) {
    constexpr double kFloor = 1e-30;
    for (double& energy : energies) energy = std::log(energy + kFloor);
    const double mean = std::accumulate(energies.begin(), energies.end(), 0.0) / kNarrow;
    for (double& energy : energies) energy -= mean;
    return energies;
  }

  std::array<Columns, 4> parts_ = {};
};

/// Training gives each filter a size of its own. Take the weights of 16 filters as rows of 8. In blocks of 8,
/// a column holds one filter in the first half of the rows and another in the second; in blocks of 16, one in
/// the even rows and another in the odd. So a column's energy differs across one of these two splits, and the
/// other is as good as a random one.
class FilterSizes {
 public:
  void add(const BlockedFilters& weights, int64_t most_filters) {
    const int64_t rows = 2 * weights.inputs() * weights.taps();
    for (int64_t first = 0; first < std::min(weights.filters(), most_filters); first += kWide) {
      const int64_t start = first * rows / 2;
      if (!is_regular(weights, start, rows * kNarrow)) add_rows(weights, start, rows);
    }
  }

  std::optional<int64_t> verdict() const {
    // Chance gets this far less than once in a million times.
    constexpr double kLeastSurprise = 5;
    const double narrow = by_half_.surprise(), wide = by_parity_.surprise();
    if (std::max(narrow, wide) < std::max(kLeastSurprise, 2 * std::min(narrow, wide))) return std::nullopt;
    return narrow > wide ? kNarrow : kWide;
  }

 private:
  void add_rows(const BlockedFilters& weights, int64_t position, int64_t rows) {
    SplitEnergy halves, parities;
    for (int64_t row = 0; row < rows; ++row) {
      SplitEnergy::Columns& of_half = halves.part(row >= rows / 2, row % 2 == 1);
      // Neighbouring rows make the keener control where they are inputs. As taps they differ by design.
      const bool control = weights.inputs() >= kWide ? row % 4 >= 2 : row >= rows / 2;
      SplitEnergy::Columns& of_parity = parities.part(row % 2 == 1, control);
      for (int64_t i = 0; i < kNarrow; ++i) {
        const double weight = weights.at(position++);
        of_half[i] += weight * weight;
        of_parity[i] += weight * weight;
      }
    }
    const auto is_noisy = [&](const SplitEnergy::Columns& chance) {
      // Normal noise gives about 200. A formula spreads its values far more evenly.
      constexpr double kLeastNoise = 40;
      const double noise = std::inner_product(chance.begin(), chance.end(), chance.begin(), 0.0);
      return noise * static_cast<double>(rows) >= kLeastNoise;
    };
    const auto [across_halves, chance_of_halves] = halves.contrasts();
    const auto [across_parities, chance_of_parities] = parities.contrasts();
    if (!is_noisy(chance_of_halves) || !is_noisy(chance_of_parities)) return;
    for (int64_t i = 0; i < kNarrow; ++i) {
      by_half_.add(across_halves[i], chance_of_halves[i]);
      by_parity_.add(across_parities[i], chance_of_parities[i]);
    }
  }

  SignTest by_half_;
  SignTest by_parity_;
};

}  // namespace

BlockedFilters::BlockedFilters(Tensor weights) : weights_(std::move(weights)) {
  require(weights_.type() == ElementType::kFloat && weights_.rank() == 4 && weights_.size() > 0,
          "its weights must be floats of four axes, but are {}{}", weights_.type(), weights_.shape());
  taps_ = weights_.shape()[2] * weights_.shape()[3];
}

float BlockedFilters::at(int64_t position) const {
  float weight = 0;
  std::memcpy(&weight, static_cast<const char*>(weights_.raw_data()) + position * sizeof weight,
              sizeof weight);
  return weight;
}

int64_t BlockedFilters::locate(int64_t block, int64_t filter, int64_t input, int64_t tap) const {
  const int64_t input_block = inputs() < block ? 1 : block;
  const int64_t row = (input - input % input_block) * taps_ + tap * input_block + input % input_block;
  return (filter - filter % block) * inputs() * taps_ + row * block + filter % block;
}

Tensor BlockedFilters::unblocked(int64_t block, int64_t kept_filters, int64_t kept_inputs) const {
  Tensor plain(ElementType::kFloat, {kept_filters, kept_inputs, weights_.shape()[2], weights_.shape()[3]});
  // Every filter has its weights at the same distances from its first.
  std::vector<int64_t> distances;
  for (int64_t input = 0; input < kept_inputs; ++input) {
    for (int64_t tap = 0; tap < taps_; ++tap) distances.push_back(locate(block, 0, input, tap));
  }
  auto* next = plain.data<float>();
  for (int64_t filter = 0; filter < kept_filters; ++filter) {
    const int64_t first = locate(block, filter, 0, 0);
    for (const int64_t distance : distances) *next++ = at(first + distance);
  }
  return plain;
}

int64_t BlockedFilters::zero_filters(int64_t block) const {
  for (int64_t count = 0; count < block - 1; ++count) {
    for (int64_t i = 0; i < inputs() * taps_; ++i) {
      if (at(locate(block, filters() - 1 - count, i / taps_, i % taps_)) != 0) return count;
    }
  }
  return block - 1;
}

int64_t BlockedFilters::zero_inputs(int64_t block) const {
  const int64_t most = std::min(block, inputs()) - 1;
  for (int64_t count = 0; count < most; ++count) {
    for (int64_t i = 0; i < filters() * taps_; ++i) {
      if (at(locate(block, i / taps_, inputs() - 1 - count, i % taps_)) != 0) return count;
    }
  }
  return most;
}

std::optional<int64_t> block_size_from_values(std::span<const BlockedFilters> convolutions) {
  constexpr int64_t kEnoughFilters = 4096;
  FilterSizes sizes;
  for (const BlockedFilters& weights : convolutions) {
    if (weights.inputs() * weights.taps() >= kSmallestFilter)
      sizes.add(weights, ceil_div(kEnoughFilters, std::ssize(convolutions)));
  }
  // A trained model may have dead filters, which are weaker evidence than all the rest.
  if (const std::optional<int64_t> size = sizes.verdict()) return size;
  return block_size_from_padding(convolutions);
}

}  // namespace sardonyx::onnx
