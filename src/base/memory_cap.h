#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace sardonyx {

/// A limit on the bytes that some `Block`s hold together. Each gives its bytes back when it is freed.
class MemoryCap {
 public:
  explicit MemoryCap(std::size_t limit) : limit_(limit) {}

  /// Throws, and counts nothing, if `size` more bytes would pass the limit.
  void take(std::size_t size);
  void give_back(std::size_t size) { used_ -= size; }

 private:
  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

/// Throws unless a `Block` of this size could be had now. For what is about to be put in standard containers,
/// which no cap sees.
void require_room(double bytes);

/// While one lives, the blocks that its thread allocates count against `cap`; null means against none.
class MemoryCapScope {
 public:
  /// `cap` must outlive the scope.
  explicit MemoryCapScope(const std::shared_ptr<MemoryCap>& cap);
  MemoryCapScope(const MemoryCapScope&) = delete;
  MemoryCapScope& operator=(const MemoryCapScope&) = delete;
  ~MemoryCapScope();

  /// The calling thread's cap, or null.
  static std::shared_ptr<MemoryCap> current();

 private:
  const std::shared_ptr<MemoryCap>* outer_;
};

}  // namespace sardonyx
