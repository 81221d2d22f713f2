#pragma once

// Kernels are not stored. They are made and prepared again from the stored graph, and so ask for the same
// weights in the same order: one store notes the answers, and the other gives them again.

#include <map>
#include <memory>
#include <vector>

#include "cache/entry.h"
#include "runtime/weight_packer.h"
#include "session/cache/archive.h"

namespace sardonyx::cache {

/// Where an entry has each weight.
struct WeightIndex {
  struct Packing {
    /// Of the `WeightKey`.
    uint64_t checksum;
    uint64_t offset;
    uint64_t size;
  };
  struct Constant {
    /// One that kernels have only packed is absent.
    enum class Place : uint8_t { kAbsent, kWeights, kTables };

    Place place;
    uint64_t offset;
    uint64_t size;
  };

  /// In the order in which they are asked for.
  std::vector<Packing> packings;
  /// The large ones, by their numbers.
  std::vector<Constant> constants;
};

void transfer(Archive& archive, WeightIndex& index);

class WeightRecorder final : public WeightStore {
 public:
  WeightRecorder(const SourceBytes& source, ThreadPool& pool) : packer_(source, pool, false) {}

  /// A `ConstantNumbering`. It must have seen the whole graph before anything is packed.
  uint32_t number_of(const Edge& edge);

  const std::byte* packed(const Node& node, const WeightKey& key, size_t size, Filler fill) override;
  std::span<const std::byte> packed(const Node& node, const WeightKey& key,
                                    Preparation::Packer pack) override;
  Tensor read(const Tensor& constant) override;
  Tensor keep(const Tensor& constant) override;
  void evict(const Tensor& constant) const override { packer_.evict(constant); }
  std::shared_ptr<const void> memory() const override { return packer_.memory(); }

  WeightIndex& index() { return index_; }
  /// It points into this store's memory, and has no description yet.
  Content& content() { return content_; }

 private:
  using Bytes = std::pair<const void*, size_t>;

  void note(const WeightKey& key, std::span<const std::byte> bytes);

  WeightPacker packer_;
  bool is_packing_ = false;
  WeightIndex index_;
  Content content_;
  std::map<Bytes, uint32_t> numbers_;
  std::vector<bool> are_tables_;
  std::map<Bytes, uint64_t> offsets_;
  std::vector<Tensor> kept_;
};

/// Its methods throw if it is asked for anything but what was recorded.
class WeightReplayer final : public WeightStore {
 public:
  WeightReplayer(std::shared_ptr<const Entry> entry, WeightIndex index);

  /// A `ConstantSource`.
  Tensor constant(uint32_t number, ElementType type, Shape shape) const;

  const std::byte* packed(const Node& node, const WeightKey& key, size_t size, Filler fill) override;
  std::span<const std::byte> packed(const Node& node, const WeightKey& key,
                                    Preparation::Packer pack) override;
  Tensor read(const Tensor& constant) override { return keep(constant); }
  Tensor keep(const Tensor& constant) override;
  void evict(const Tensor& /*constant*/) const override {}
  std::shared_ptr<const void> memory() const override { return entry_; }

  /// After compiling. Throws if a kernel has read an absent constant, and so is not the one that was
  /// recorded.
  void finish() const;

 private:
  std::span<const std::byte> next(const WeightKey& key);

  std::shared_ptr<const Entry> entry_;
  WeightIndex index_;
  size_t packed_count_ = 0;
  /// Where all the absent constants seem to lie.
  std::unique_ptr<os::Tripwire> tripwire_;
};

}  // namespace sardonyx::cache
