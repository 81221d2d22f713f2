#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/source_bytes.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// Gives equal constants one address, by which they are packed once: those that a file holds twice, and those
/// that rewrites derive alike, in any of a model's graphs. It keeps none of them alive.
class EqualConstants {
 public:
  /// Smaller ones are not worth the search.
  static constexpr size_t kSmallest = size_t{16} << 10;

  explicit EqualConstants(const SourceBytes& source) : source_(source) {}

  /// Points the tensor at the bytes of an equal one that was seen earlier, and says whether there was one.
  bool share(Tensor& constant);

 private:
  struct Seen {
    const void* data;
    size_t size;
    std::weak_ptr<const void> owner;
  };

  bool have_equal_bytes(const void* a, const void* b, size_t size) const;

  const SourceBytes& source_;
  std::unordered_map<const void*, Seen> by_address_;
  std::unordered_map<size_t, std::vector<Seen>> by_hash_;
};

}  // namespace sardonyx
