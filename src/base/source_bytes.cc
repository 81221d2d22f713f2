#include "base/source_bytes.h"

#include <algorithm>
#include <functional>

#include "base/os/files.h"

namespace sardonyx {
namespace {

constexpr auto kStartOf = [](const auto& region) { return static_cast<const void*>(region.bytes.data()); };

}  // namespace

std::string_view SourceBytes::insert(Region region) {
  const auto place = std::ranges::upper_bound(regions_, kStartOf(region), std::less{}, kStartOf);
  return regions_.insert(place, region)->bytes;
}

std::string_view SourceBytes::add(std::shared_ptr<const MappedFile> file) {
  const MappedFile& added = *files_.emplace_back(std::move(file));
  return insert({added.bytes(), &added});
}

void SourceBytes::require_unchanged() const {
  for (const auto& file : files_) {
    file->require_unchanged();
    if (files_.size() > 1) file->require_in_place_since(*files_.front());
  }
}

std::string_view SourceBytes::add(std::string_view callers_bytes) {
  // A caller may give several views of one buffer, and `find` needs regions that do not overlap.
  const char* begin = callers_bytes.data();
  const char* end = begin + callers_bytes.size();
  std::erase_if(regions_, [&](const Region& region) {
    const char* other_end = region.bytes.data() + region.bytes.size();
    if (!std::less{}(region.bytes.data(), end) || !std::less{}(begin, other_end)) return false;
    begin = std::min(begin, region.bytes.data());
    end = std::max(end, other_end);
    return true;
  });
  if (begin != end) insert({{begin, end}, nullptr});
  return callers_bytes;
}

const SourceBytes::Region* SourceBytes::find(const void* address) const {
  const auto after = std::ranges::upper_bound(regions_, address, std::less{}, kStartOf);
  if (after == regions_.begin()) return nullptr;
  const Region& region = *(after - 1);
  return std::less<const void*>{}(address, region.bytes.data() + region.bytes.size()) ? &region : nullptr;
}

void SourceBytes::evict(const void* address, std::size_t size) const {
  constexpr std::size_t kWorthACall = std::size_t{64} << 10;
  const Region* region = size >= kWorthACall ? find(address) : nullptr;
  if (region != nullptr && region->file != nullptr)
    region->file->evict({static_cast<const char*>(address), size});
}

}  // namespace sardonyx
