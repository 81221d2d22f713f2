#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

namespace sardonyx {

class MappedFile;

/// The bytes that a model is being loaded from. Large constants point into them until the program is built;
/// nothing does afterwards, so the files may then change or vanish.
class SourceBytes {
 public:
  /// The model's own file, if it has one, comes first.
  std::string_view add(std::shared_ptr<const MappedFile> file);
  std::string_view add(std::string_view callers_bytes);

  bool contains(const void* address) const { return find(address) != nullptr; }

  /// Throws unless all that was read from files so far is of one version of the model.
  void require_unchanged() const;

  /// Says that these bytes have been consumed, if they are a file's, so that they stop counting as resident.
  void evict(const void* address, std::size_t size) const;

 private:
  struct Region {
    std::string_view bytes;
    const MappedFile* file;
  };
  const Region* find(const void* address) const;
  std::string_view insert(Region region);

  std::vector<Region> regions_;  // By address.
  std::vector<std::shared_ptr<const MappedFile>> files_;
};

}  // namespace sardonyx
