#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace sardonyx {

inline constexpr std::size_t kCacheLine = 64;

class MemoryCap;

/// Uninitialised memory aligned to a cache line. Large blocks lie on huge pages where the system allows.
/// It counts against the cap of the thread that makes it: see base/memory_cap.h.
class Block {
 public:
  Block() = default;
  explicit Block(std::size_t size);
  Block(Block&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        cap_(std::move(other.cap_)) {}
  Block& operator=(Block&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    cap_.swap(other.cap_);
    return *this;
  }
  ~Block();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  /// Makes room for `size` bytes. The contents are lost if it has to grow.
  void reserve(std::size_t size) {
    if (size > size_ || data_ == nullptr) [[unlikely]] {
      grow(size);
    }
  }

 private:
  void grow(std::size_t size);

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  std::shared_ptr<MemoryCap> cap_;
};

/// A `Block` with shared ownership; the pointer addresses its bytes.
std::shared_ptr<void> allocate_shared_bytes(std::size_t size);

/// Memory that lives as long as a program. Allocations lie one after another, so that weights packed in the
/// order of their use share huge pages and stream as one.
class WeightArena {
 public:
  void* allocate(std::size_t size);

 private:
  std::vector<Block> blocks_;
  std::size_t used_ = 0;
  std::size_t total_ = 0;
};

/// A stack of temporary memory, which stops allocating once it has seen its deepest use.
class ScratchStack {
 public:
  void* push(std::size_t size);
  std::size_t mark() const { return top_; }
  void pop_to(std::size_t mark) {
    top_ = mark;
    if (mark == 0 && !overflow_.empty()) [[unlikely]] {
      drop_overflow();
    }
  }

 private:
  void drop_overflow();

  Block main_;
  std::vector<std::pair<std::size_t, Block>> overflow_;  // By the offset that each stands for.
  std::size_t top_ = 0;
  std::size_t deepest_ = 0;
};

}  // namespace sardonyx
