#include "base/memory.h"

#include <algorithm>
#include <cstdint>
#include <new>

#include "base/error.h"
#include "base/memory_cap.h"
#include "base/os/pages.h"

namespace sardonyx {
namespace {

// Two sizes below this can be added.
constexpr std::size_t kLargestBlock =
    std::min<std::uint64_t>(std::uint64_t{1} << 46, SIZE_MAX / 2 - kCacheLine);

#if defined(__SANITIZE_ADDRESS__) || defined(SARDONYX_EXACT_ALLOCATIONS)
// Every allocation stands alone on the heap, where a sanitizer sees its bounds.
constexpr bool kExactAllocations = true;
#else
constexpr bool kExactAllocations = false;
#endif

// From this size on, blocks go straight back to the system when freed.
constexpr std::size_t kSmallestMapping = kExactAllocations ? kLargestBlock : std::size_t{256} << 10;

constexpr std::size_t align_up(std::size_t size, std::size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

[[noreturn]] void fail_allocation(std::size_t size) {
  if (sizeof size < 8 && size >= kLargestBlock) {
    fail(ErrorCode::kRuntime,
         "Failed to allocate memory for a buffer of 2 GB or more, which 32-bit addresses do not allow. Use "
         "smaller inputs or a smaller model.");
  }
  fail(ErrorCode::kRuntime,
       "Failed to allocate memory for a buffer of {} bytes. Use smaller inputs or free memory.", size);
}

}  // namespace

Block::Block(std::size_t size) : size_(size), cap_(MemoryCapScope::current()) {
  if (size >= kLargestBlock) fail_allocation(size);
  if (cap_) cap_->take(size);
  if (size >= kSmallestMapping) {
    data_ = os::map_pages(size);
  } else {
    data_ = static_cast<std::byte*>(::operator new(size, std::align_val_t{kCacheLine}, std::nothrow));
  }
  if (data_ != nullptr) return;
  if (cap_) cap_->give_back(size);
  fail_allocation(size);
}

Block::~Block() {
  if (cap_) cap_->give_back(size_);
  if (size_ >= kSmallestMapping) {
    os::unmap_pages(data_, size_);
  } else {
    ::operator delete(data_, std::align_val_t{kCacheLine});
  }
}

void Block::grow(std::size_t size) {
  // Headroom keeps a buffer that grows a little on every call, like a decoder's, from being remade each time.
  const std::size_t headroom = kExactAllocations ? 0 : size_ / 4;
  const std::size_t wanted = std::max(size, size_ + headroom);
  *this = Block();
  *this = Block(wanted);
  os::expect_writes(data_, size);
}

std::shared_ptr<void> allocate_shared_bytes(std::size_t size) {
  auto block = std::make_shared<Block>(size);
  void* data = block->data();
  return {block, data};
}

void* WeightArena::allocate(std::size_t size) {
  if (kExactAllocations) return blocks_.emplace_back(size).data();
  if (size >= kLargestBlock) fail_allocation(size);
  size = align_up(size, kCacheLine);
  total_ += size;
  if (blocks_.empty() || size > blocks_.back().size() - used_) {
    // Untouched pages cost nothing, but a touched huge page counts whole: small models do without.
    constexpr std::size_t kSmallModel = std::size_t{512} << 10;
    constexpr std::size_t kChunk = std::size_t{64} << 20;
    // A cap counts untouched pages too, so under one little is taken ahead.
    const std::size_t chunk = MemoryCapScope::current() ? std::min(total_ / 8, kChunk)
                              : total_ <= kSmallModel   ? kSmallModel
                                                        : kChunk;
    blocks_.emplace_back(std::max(size, chunk));
    used_ = 0;
  }
  return blocks_.back().data() + std::exchange(used_, used_ + size);
}

void* ScratchStack::push(std::size_t size) {
  if (size >= kLargestBlock) fail_allocation(size);
  const std::size_t offset = top_;
  const std::size_t end = offset + align_up(std::max<std::size_t>(size, 1), kCacheLine);
  if (!kExactAllocations && offset == 0) main_.reserve(std::max(end, deepest_));
  std::byte* memory = nullptr;
  if (end <= main_.size()) {
    memory = main_.data() + offset;
  } else {
    // Blocks at or above the top have been popped.
    while (!overflow_.empty() && overflow_.back().first > offset) overflow_.pop_back();
    if (overflow_.empty() || overflow_.back().first < offset) overflow_.emplace_back(offset, Block());
    Block& block = overflow_.back().second;
    block.reserve(size);
    memory = block.data();
  }
  top_ = end;
  deepest_ = std::max(deepest_, end);
  return memory;
}

void ScratchStack::drop_overflow() { overflow_.clear(); }

}  // namespace sardonyx
