#include "optimize/equal_constants.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "tensor/tensor_access.h"

namespace sardonyx {
namespace {

// Only the start is hashed, so that a weight in a file is not read for nothing.
constexpr size_t kHashedBytes = 256;
// Bounds the search among constants that start alike.
constexpr size_t kMostCandidates = 8;

}  // namespace

bool EqualConstants::share(Tensor& constant) {
  const size_t size = constant.byte_size();
  if (size < kSmallest || constant.type() == ElementType::kString) return false;
  const void* data = std::as_const(constant).raw_data();
  const auto known = by_address_.find(data);
  if (known != by_address_.end() && known->second.size == size && !known->second.owner.expired())
    return false;

  std::vector<Seen>& candidates =
      by_hash_[std::hash<std::string_view>{}({static_cast<const char*>(data), kHashedBytes}) ^ size];
  source_.evict(data, size);
  std::erase_if(candidates, [](const Seen& seen) { return seen.owner.expired(); });
  for (const Seen& seen : candidates) {
    if (seen.size != size || !have_equal_bytes(seen.data, data, size)) continue;
    constant = Tensor::borrow(constant.type(), constant.shape(), seen.data, seen.owner.lock());
    return true;
  }
  if (candidates.size() == kMostCandidates) candidates.erase(candidates.begin());
  by_address_[data] = candidates.emplace_back(Seen{data, size, TensorAccess::owner(constant)});
  return false;
}

/// In pieces, so that neither stays resident.
bool EqualConstants::have_equal_bytes(const void* a, const void* b, size_t size) const {
  constexpr size_t kPiece = size_t{4} << 20;
  bool equal = true;
  for (size_t done = 0; done < size && equal; done += kPiece) {
    const size_t count = std::min(kPiece, size - done);
    const char* pieces[] = {static_cast<const char*>(a) + done, static_cast<const char*>(b) + done};
    equal = std::memcmp(pieces[0], pieces[1], count) == 0;
    for (const char* piece : pieces) source_.evict(piece, count);
  }
  return equal;
}

}  // namespace sardonyx
