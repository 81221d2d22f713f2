#pragma once

#include <memory>
#include <span>

#include "graph/kernel.h"

namespace sardonyx {

/// Where a program and its subprograms get their weights while they are compiled: packed now, or as an
/// earlier process packed them.
class WeightStore {
 public:
  using Filler = FunctionRef<void(std::byte*, Workspace&)>;

  virtual ~WeightStore() = default;

  /// As `Preparation::packed`.
  virtual const std::byte* packed(const Node& node, const WeightKey& key, size_t size, Filler fill) = 0;
  virtual std::span<const std::byte> packed(const Node& node, const WeightKey& key,
                                            Preparation::Packer pack) = 0;

  /// The constant, aligned, for a kernel to read while it is prepared.
  virtual Tensor read(const Tensor& constant) = 0;
  /// The same for runs to read.
  virtual Tensor keep(const Tensor& constant) = 0;
  /// Says that the constant has been read.
  virtual void evict(const Tensor& constant) const = 0;

  /// Keeps everything that has been packed alive.
  virtual std::shared_ptr<const void> memory() const = 0;
};

}  // namespace sardonyx
