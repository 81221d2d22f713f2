#pragma once

#include <memory>
#include <optional>
#include <span>

#include "c_api/memory.h"
#include "sardonyx/value.h"

struct OrtValue {
 public:
  /// Shares the value's memory, except that elements narrower than a byte are packed into a copy
  /// unless they lie on a device.
  explicit OrtValue(sardonyx::Value value = {});
  /// From a value that is in C's layout already.
  static OrtValue from_packed(sardonyx::Value packed, OrtMemoryInfo memory = {});

  /// For the engine. Shares the memory, unless it is misaligned or must be unpacked.
  sardonyx::Value unpacked() const;
  /// For the engine to write to; nothing unless this is a tensor whose layout is the engine's too.
  std::optional<sardonyx::Tensor> as_destination() const;
  /// As C sees it: a tensor of narrow elements has fewer bytes than its `byte_size` says. Use `bytes`.
  const sardonyx::Value& packed() const { return packed_; }
  /// Throws unless this is a tensor. A string tensor's bytes are `std::string`s, and a device's cannot be
  /// read.
  std::span<std::byte> bytes() const;
  const OrtMemoryInfo& memory() const { return memory_; }

  /// Overwrites this tensor's elements with those of one of the same type and shape.
  void copy_from(const OrtValue& source, std::string_view name) const;

 private:
  /// C knows no strides, so a growing cache is copied when its elements are first asked for.
  struct DenseCopy;
  const sardonyx::Tensor& dense() const;

  sardonyx::Value packed_;
  std::shared_ptr<DenseCopy> dense_copy_;
  OrtMemoryInfo memory_;
};

namespace sardonyx::c_api {

/// Its numbers are left uninitialised.
OrtValue create_tensor(OrtAllocator& allocator, ElementType type, Shape shape);

}  // namespace sardonyx::c_api
