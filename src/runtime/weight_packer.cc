#include "runtime/weight_packer.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/memory_cap.h"
#include "base/process_wide.h"
#include "graph/graph.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

/// Below this, equal constants keep their own addresses, and programs their own copies.
constexpr size_t kLarge = size_t{16} << 10;
constexpr size_t kWorthFreeing = size_t{4} << 20;

template <class T>
void append(std::string& key, const T& number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_all(std::string& key, const std::vector<int64_t>& numbers) {
  append(key, numbers.size());
  for (const int64_t number : numbers) append(key, number);
}

std::string identity_of(const Tensor& source, bool by_value) {
  std::string identity(1, by_value ? 'v' : 'a');
  append(identity, source.type());
  append_all(identity, source.shape());
  if (!by_value) {
    append(identity, source.raw_data());
  } else if (source.size() > 0) {
    identity.append(static_cast<const char*>(source.raw_data()), source.byte_size());
  }
  return identity;
}

/// A living block with the same bytes; or else this one, which later calls then find.
std::shared_ptr<const Block> share(std::shared_ptr<const Block> block) {
  const ProcessWide<std::multimap<size_t, std::weak_ptr<const Block>>> living;
  std::erase_if(*living, [](const auto& entry) { return entry.second.expired(); });
  for (auto [entry, end] = living->equal_range(block->size()); entry != end; ++entry) {
    std::shared_ptr<const Block> other = entry->second.lock();
    if (other && std::memcmp(other->data(), block->data(), block->size()) == 0) return other;
  }
  living->emplace(block->size(), block);
  return block;
}

}  // namespace

WeightPacker::WeightPacker(const SourceBytes& source, ThreadPool& pool, bool shares)
    : source_(source), pool_(pool), shares_(shares) {}

WeightPacker::Key WeightPacker::key_of(const Node& node, const WeightKey& key) {
  std::vector<int64_t> sources;
  for (const int i : key.inputs) {
    const Tensor* source = node.constant(i);
    if (source == nullptr) {
      sources.push_back(-1);
      continue;
    }
    // Exporters repeat a weight's scales and zero points for each use.
    const bool by_value = !sources.empty() && source->byte_size() < kLarge;
    sources.push_back(
        source_numbers_.try_emplace(identity_of(*source, by_value), source_numbers_.size()).first->second);
  }
  Key text;
  append_all(text, sources);
  append_all(text, key.parameters);
  return text.append(key.format);
}

const std::byte* WeightPacker::packed(const Node& node, const WeightKey& key, size_t size, Filler fill) {
  return packed(key_of(node, key), size, fill);
}

const std::byte* WeightPacker::packed(const Key& key, size_t size, Filler fill) {
  std::span<const std::byte>& found = packed_[key];
  if (found.data() != nullptr) return found.data();
  found = add(size, [&](std::byte* to) {
    const ScratchScope scope(*workspace_);
    fill(to, *workspace_);
  });
  drop_large_scratch(size);
  return found.data();
}

std::span<const std::byte> WeightPacker::packed(const Node& node, const WeightKey& key,
                                                Preparation::Packer pack) {
  std::span<const std::byte>& found = packed_[key_of(node, key)];
  if (found.data() != nullptr) return found;
  std::span<const std::byte> bytes;
  {
    const ScratchScope scope(*workspace_);
    {
      // What it packs is counted below, and must not count twice.
      const std::shared_ptr<MemoryCap> none;
      const MemoryCapScope uncapped(none);
      bytes = pack(*workspace_);
    }
    // Likewise, only two of the source, the scratch and the copy may be resident.
    if (bytes.size() >= kWorthFreeing) evict(*node.constant(key.inputs.front()));
    found = add(bytes.size(), [&](std::byte* to) { std::memcpy(to, bytes.data(), bytes.size()); });
  }
  drop_large_scratch(bytes.size());
  return found;
}

Tensor WeightPacker::read(const Tensor& constant) { return aligned(constant); }

Tensor WeightPacker::keep(const Tensor& constant) {
  if (!source_.contains(constant.raw_data())) return constant;
  const size_t size = constant.byte_size();
  const auto* from = static_cast<const std::byte*>(constant.raw_data());
  Key key;
  append(key, from);
  append(key, size);
  const std::byte* copy = packed(key, size, [&](std::byte* to, Workspace& /*workspace*/) {
    // In pieces, so that a large table is never resident twice.
    constexpr size_t kPiece = size_t{4} << 20;
    for (size_t done = 0; done < size; done += kPiece) {
      std::memcpy(to + done, from + done, std::min(kPiece, size - done));
      source_.evict(from + done, std::min(kPiece, size - done));
    }
  });
  return Tensor::borrow(constant.type(), constant.shape(), copy, memory_);
}

std::span<const std::byte> WeightPacker::add(size_t size, FunctionRef<void(std::byte*)> fill) {
  if (!shares_ || size < kLarge) {
    auto* to = static_cast<std::byte*>(memory_->arena.allocate(size));
    fill(to);
    return {to, size};
  }
  // In a block of its own, so that it does not keep the rest of this program alive.
  auto block = std::make_shared<const Block>(size);
  fill(block->data());
  return {memory_->shared.emplace_back(share(std::move(block)))->data(), size};
}

/// Scratch would otherwise add the largest weight to the peak, which comes with the last one. A little is
/// kept, since new pages for each weight cost more than the copy out of them.
void WeightPacker::drop_large_scratch(size_t packed_size) {
  if (packed_size >= kWorthFreeing) workspace_.emplace(&pool_);
}

}  // namespace sardonyx
