#include "ops/rows/key_masks.h"

#include <cmath>

#include "graph/rows/row_sets.h"
#include "kernels/attention/live_keys.h"
#include "ops/attention/padding.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

using Kind = kernels::ScoreMask::Kind;

bool is_padding_for(const Tensor& mask, int64_t batch) {
  return mask.type() == ElementType::kInt32 && mask.rank() >= 1 && mask.rank() <= 3 &&
         (mask.rank() > 1 || mask.size() >= batch);
}

}  // namespace

std::vector<MaskGroup> MaskGroup::all_in(const Attributes& attributes) {
  const std::vector<int64_t>& counts = attributes.integers("mask_counts");
  const std::vector<int64_t>& kinds = attributes.integers("mask_kinds");
  const std::vector<int64_t>& blind = attributes.integers("blind_queries");
  const std::vector<float>& fills = attributes.reals("mask_fills");
  const std::vector<float>& gaps = attributes.reals("gaps");
  require(gaps.size() == counts.size() && blind.size() == counts.size() && fills.size() == kinds.size(),
          "the lists that describe the masks differ in length");
  std::vector<MaskGroup> groups;
  int64_t first = 0;
  for (size_t i = 0; i < counts.size(); first += counts[i++]) {
    require(
        counts[i] >= 0 && counts[i] <= std::min<int64_t>(kernels::kMostScoreMasks, std::ssize(kinds) - first),
        "a group cannot have {} masks", counts[i]);
    groups.push_back({{kinds.begin() + first, kinds.begin() + first + counts[i]},
                      {fills.begin() + first, fills.begin() + first + counts[i]},
                      gaps[i],
                      blind[i] != 0});
  }
  return groups;
}

std::optional<KeyMasks> KeyMasks::read(const MaskGroup& group, const Args& args, int first_input,
                                       int64_t batch, int64_t tokens) {
  KeyMasks masks;
  masks.group_ = &group;
  masks.offsets_ = {args.workspace().scratch<float>(tokens), static_cast<size_t>(tokens)};
  for (int i = 0; i < std::ssize(group.kinds); ++i) {
    const Tensor& given = args.input(first_input + i);
    kernels::ScoreMask& mask = masks.attention_.masks[masks.attention_.mask_count++];
    Shape shape = given.shape();
    if (group.kinds[i] == row_sets::kPaddingMask) {
      if (!is_padding_for(given, batch)) return {};
      PaddingTerms padding = padding_terms(given, batch, tokens, group.fills[i], args.workspace());
      mask.values.data = padding.terms;
      shape = std::move(padding.shape);
    } else {
      mask = {static_cast<Kind>(group.kinds[i]), {given.raw_data()}, group.fills[i]};
      const ElementType type = mask.holds_bools() ? ElementType::kBool : ElementType::kFloat;
      if (given.type() != type || given.rank() > 4 || mask.kind == Kind::kMultiply) return {};
    }
    // Operators differ on what a single column means, unless it is a bound.
    const bool is_bound = mask.kind == Kind::kAtLeast || mask.kind == Kind::kAtMost;
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    masks.heads_ = masks.heads_ == 1 ? shape[1] : masks.heads_;
    const Shape scores = {batch, masks.heads_, tokens, tokens};
    const auto fits = [](int64_t size, int64_t full) { return size == 1 || size == full; };
    if (!std::ranges::equal(shape, scores, fits) || (shape[3] != tokens && !is_bound)) return {};
    masks.strides_[i] = broadcast_strides(shape, scores);
    mask.values.row_stride = masks.strides_[i][2];
    mask.values.column_stride = masks.strides_[i][3];
    masks.differ_by_query_ = masks.differ_by_query_ || shape[2] > 1;
  }
  return masks;
}

float KeyMasks::read_offsets(int64_t sequence, int64_t head, int64_t query) const {
  kernels::AttentionHead place;
  for (int i = 0; i < attention_.mask_count; ++i)
    place.masks[i] = sequence * strides_[i][0] + head * strides_[i][1];
  return kernels::mask_offsets(attention_, place, query, {0, std::ssize(offsets_)}, offsets_.data());
}

bool KeyMasks::mark_seen(int64_t sequence, int64_t query, bool* seen) const {
  for (int64_t head = 0; head < heads_; ++head) {
    const float top = read_offsets(sequence, head, query);
    // Sums with a large offset are rounded coarsely.
    const float gap = group_->gap + std::abs(top) * 1e-6F;
    int faults = top == kernels::kMaskedScore && !group_->allows_blind_queries ? 1 : 0;
    for (const float offset : offsets_) faults += offset < INFINITY ? 0 : 1;
    if (faults > 0) return false;
    if (seen == nullptr || top == kernels::kMaskedScore) continue;
    for (size_t key = 0; key < offsets_.size(); ++key) seen[key] |= top - offsets_[key] < gap;
  }
  return true;
}

void KeyMasks::mark_unmasked(int64_t sequence, int64_t query, bool* unmasked) const {
  for (int64_t head = 0; head < heads_; ++head) {
    read_offsets(sequence, head, query);
    for (size_t key = 0; key < offsets_.size(); ++key) unmasked[key] |= !(offsets_[key] <= -group_->gap);
  }
}

}  // namespace sardonyx
