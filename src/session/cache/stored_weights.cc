#include "session/cache/stored_weights.h"

#include <algorithm>

#include "cache/digest.h"
#include "graph/graph.h"
#include "session/cache/tables.h"
#include "tensor/values.h"

namespace sardonyx::cache {

void transfer(Archive& archive, WeightIndex::Packing& packing) {
  auto& [checksum, offset, size] = packing;
  archive(checksum, offset, size);
}

void transfer(Archive& archive, WeightIndex::Constant& constant) {
  auto& [place, offset, size] = constant;
  archive(place, offset, size);
}

void transfer(Archive& archive, WeightIndex& index) {
  auto& [packings, constants] = index;
  archive(packings, constants);
}

namespace {

using Place = WeightIndex::Constant::Place;

uint64_t checksum_of(const WeightKey& key) {
  Archive archive;
  const auto& [inputs, form, parameters] = key;
  archive.write(inputs);
  archive.write(std::string(form));
  archive.write(parameters);
  return checksum(archive.written());
}

std::string_view as_text(const void* data, size_t size) { return {static_cast<const char*>(data), size}; }

void require_as_recorded(bool holds) { require(holds, "a kernel needs other weights than it did at first"); }

}  // namespace

uint32_t WeightRecorder::number_of(const Edge& edge) {
  const Bytes bytes{edge.constant->raw_data(), edge.constant->byte_size()};
  const auto [entry, is_new] = numbers_.try_emplace(bytes, static_cast<uint32_t>(numbers_.size()));
  if (is_new) {
    index_.constants.push_back({Place::kAbsent, 0, bytes.second});
    are_tables_.push_back(true);
  }
  if (!is_table(edge)) are_tables_[entry->second] = false;
  return entry->second;
}

const std::byte* WeightRecorder::packed(const Node& node, const WeightKey& key, size_t size, Filler fill) {
  is_packing_ = true;
  const std::byte* bytes = packer_.packed(node, key, size, fill);
  note(key, {bytes, size});
  return bytes;
}

std::span<const std::byte> WeightRecorder::packed(const Node& node, const WeightKey& key,
                                                  Preparation::Packer pack) {
  is_packing_ = true;
  const std::span<const std::byte> bytes = packer_.packed(node, key, pack);
  note(key, bytes);
  return bytes;
}

void WeightRecorder::note(const WeightKey& key, std::span<const std::byte> bytes) {
  is_packing_ = false;
  const auto [entry, is_new] = offsets_.try_emplace({bytes.data(), bytes.size()});
  if (is_new) entry->second = content_.weights.add(as_text(bytes.data(), bytes.size()));
  index_.packings.push_back({checksum_of(key), entry->second, bytes.size()});
}

// What is read only to be packed will not be read again.
Tensor WeightRecorder::read(const Tensor& constant) {
  return is_packing_ ? packer_.read(constant) : aligned(keep(constant));
}

Tensor WeightRecorder::keep(const Tensor& constant) {
  Tensor kept = packer_.keep(constant);
  const auto number = numbers_.find({constant.raw_data(), constant.byte_size()});
  if (number == numbers_.end()) return kept;
  auto& [place, offset, size] = index_.constants[number->second];
  if (place != Place::kAbsent) return kept;
  place = are_tables_[number->second] ? Place::kTables : Place::kWeights;
  offset = (place == Place::kTables ? content_.tables : content_.weights).add(as_text(kept.raw_data(), size));
  return kept_.emplace_back(kept);
}

WeightReplayer::WeightReplayer(std::shared_ptr<const Entry> entry, WeightIndex index)
    : entry_(std::move(entry)), index_(std::move(index)) {
  uint64_t largest = 0;
  for (const auto& [place, offset, size] : index_.constants) {
    if (place == Place::kAbsent) largest = std::max(largest, size);
  }
  if (largest == 0) return;
  tripwire_ = entry_->file().tripwire(largest);
  require(tripwire_ != nullptr, "it cannot be mapped");
}

Tensor WeightReplayer::constant(uint32_t number, ElementType type, Shape shape) const {
  const auto [place, offset, size] = index_.constants.at(number);
  const void* data = place == Place::kAbsent    ? tripwire_->address()
                     : place == Place::kWeights ? entry_->weights().data() + offset
                                                : entry_->tables().data() + offset;
  return Tensor::borrow(type, std::move(shape), data, entry_);
}

const std::byte* WeightReplayer::packed(const Node& /*node*/, const WeightKey& key, size_t size,
                                        Filler /*fill*/) {
  const std::span<const std::byte> bytes = next(key);
  require_as_recorded(bytes.size() == size);
  return bytes.data();
}

std::span<const std::byte> WeightReplayer::packed(const Node& /*node*/, const WeightKey& key,
                                                  Preparation::Packer /*pack*/) {
  return next(key);
}

std::span<const std::byte> WeightReplayer::next(const WeightKey& key) {
  require_as_recorded(packed_count_ < index_.packings.size());
  const auto [sum, offset, size] = index_.packings[packed_count_++];
  require_as_recorded(sum == checksum_of(key));
  return std::as_bytes(std::span(entry_->weights().substr(offset, size)));
}

Tensor WeightReplayer::keep(const Tensor& constant) {
  require_as_recorded(!tripwire_ || constant.raw_data() != tripwire_->address());
  return constant;
}

void WeightReplayer::finish() const {
  require_as_recorded(packed_count_ == index_.packings.size() && !(tripwire_ && tripwire_->was_read()));
}

}  // namespace sardonyx::cache
