#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/os/windows/win32.h"

namespace sardonyx::os {

/// The module at that address, which then stays loaded for good. Null for null.
HMODULE pinned(const void* address);
/// The DLL or the program that this code is linked into.
HMODULE own_module();

/// A program or a DLL for x64, as the loader lays it out in memory. Its tables may be corrupt.
class Image {
 public:
  explicit Image(const void* start);

  /// The linker's hash of it, or nothing.
  std::string_view build_id() const;
  /// The DLLs that it cannot be loaded without.
  std::vector<std::string> imports() const;

 private:
  /// What lies inside the image of `size` bytes at `offset`.
  std::string_view bytes_at(size_t offset, size_t size) const;
  template <class Record>
  std::vector<Record> directory(size_t index) const;

  const IMAGE_OPTIONAL_HEADER64* header_;
  std::string_view bytes_;
};

}  // namespace sardonyx::os
