#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/source_bytes.h"
#include "base/thread_pool.h"
#include "runtime/weight_store.h"

namespace sardonyx {

/// Packs the weights of a program and its subprograms while they are compiled, each once for each format.
///
/// A source is known by its address, which is sound because the graph makes no more constants by then. The
/// optimiser has given equal constants one address: see optimize/equal_constants.h.
class WeightPacker final : public WeightStore {
 public:
  /// With `shares`, large weights are shared with the living programs that were compiled
  /// so too, wherever their packed bytes are equal. No address or hash stands in for the caller's values, so
  /// nothing can go stale.
  WeightPacker(const SourceBytes& source, ThreadPool& pool, bool shares);

  const std::byte* packed(const Node& node, const WeightKey& key, size_t size, Filler fill) override;
  std::span<const std::byte> packed(const Node& node, const WeightKey& key,
                                    Preparation::Packer pack) override;
  Tensor read(const Tensor& constant) override;
  /// The constant itself, or a copy if it lies in the model's bytes.
  Tensor keep(const Tensor& constant) override;
  void evict(const Tensor& constant) const override {
    source_.evict(constant.raw_data(), constant.byte_size());
  }
  std::shared_ptr<const void> memory() const override { return memory_; }

 private:
  using Key = std::string;

  struct Memory {
    WeightArena arena;
    std::vector<std::shared_ptr<const Block>> shared;
  };

  Key key_of(const Node& node, const WeightKey& key);
  const std::byte* packed(const Key& key, size_t size, Filler fill);
  std::span<const std::byte> add(size_t size, FunctionRef<void(std::byte*)> fill);
  void drop_large_scratch(size_t packed_size);

  const SourceBytes& source_;
  ThreadPool& pool_;
  ThreadPool::Call call_{pool_};
  bool shares_;
  std::optional<Workspace> workspace_{&pool_};
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
  std::unordered_map<std::string, int64_t> source_numbers_;
  std::unordered_map<Key, std::span<const std::byte>> packed_;
};

}  // namespace sardonyx
