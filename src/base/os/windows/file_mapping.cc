// Nobody can write to a file while it is mapped here, or cut it short. But its disk or its network may go
// away.

#include "base/os/file_mapping.h"

#include <algorithm>
#include <vector>

#include "base/os/windows/descriptors.h"
#include "base/process_wide.h"

namespace sardonyx {

/// The living mappings, and the handler that mends them. Whoever holds their lock reads no mapped file.
class MappingFaults {
 public:
  static bool watch(FileMapping* mapping) {
    static const bool is_installed = AddVectoredExceptionHandler(TRUE, handle) != nullptr;
    ProcessWide<MappingFaults>()->mappings_.push_back(mapping);
    return is_installed;
  }

  /// False if it has lost its addresses.
  static bool forget(const FileMapping* mapping) {
    return std::erase(ProcessWide<MappingFaults>()->mappings_, mapping) > 0;
  }

 private:
  static LONG WINAPI handle(EXCEPTION_POINTERS* exception) {
    const EXCEPTION_RECORD& fault = *exception->ExceptionRecord;
    const bool is_about_a_page =
        fault.ExceptionCode == EXCEPTION_IN_PAGE_ERROR || fault.ExceptionCode == EXCEPTION_ACCESS_VIOLATION;
    if (!is_about_a_page || fault.ExceptionInformation[0] != EXCEPTION_READ_FAULT)
      return EXCEPTION_CONTINUE_SEARCH;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the system gives the address as a number.
    const auto* address = reinterpret_cast<const char*>(fault.ExceptionInformation[1]);
    const ProcessWide<MappingFaults> living;
    const auto struck =
        std::ranges::find_if(living->mappings_, [&](auto* each) { return each->holds(address); });
    if (struck == living->mappings_.end()) return EXCEPTION_CONTINUE_SEARCH;
    if ((*struck)->replace_with_zeros()) return EXCEPTION_CONTINUE_EXECUTION;
    living->mappings_.erase(struck);
    return EXCEPTION_CONTINUE_SEARCH;
  }

  std::vector<FileMapping*> mappings_;
};

std::unique_ptr<FileMapping> FileMapping::watched(const void* start, std::size_t size) {
  if (start == nullptr) return nullptr;
  std::unique_ptr<FileMapping> mapping(new FileMapping({static_cast<const char*>(start), size}));
  return MappingFaults::watch(mapping.get()) ? std::move(mapping) : nullptr;
}

std::unique_ptr<FileMapping> FileMapping::create(const Descriptor& file, std::size_t size) {
  // Timestamps need not show a write until the writer closes the file, so writers are shut out instead.
  Descriptor guard = os::descriptor_of(
      ReOpenFile(os::handle_of(file), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, 0));
  if (!guard.is_open() || size == 0) return nullptr;
  const os::Handle section(CreateFileMappingW(os::handle_of(guard), nullptr, PAGE_READONLY, 0, 0, nullptr));
  std::unique_ptr<FileMapping> mapping =
      section ? watched(MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, size), size) : nullptr;
  if (mapping) mapping->guard_ = std::move(guard);
  return mapping;
}

std::unique_ptr<FileMapping> FileMapping::lost_bytes(const Descriptor& /*file*/, std::size_t size) const {
  return watched(VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS), size);
}

FileMapping::~FileMapping() {
  if (MappingFaults::forget(this) && !UnmapViewOfFile(bytes_.data()))
    VirtualFree(const_cast<char*>(bytes_.data()), 0, MEM_RELEASE);
}

bool FileMapping::replace_with_zeros() {
  // Another thread that reads meanwhile faults too, and finds this done.
  if (has_lost_bytes_.exchange(true)) return true;
  // Only a view has to give up its addresses first, at the risk that another thread is given them.
  const DWORD steps = UnmapViewOfFile(bytes_.data()) ? MEM_RESERVE | MEM_COMMIT : MEM_COMMIT;
  return VirtualAlloc(const_cast<char*>(bytes_.data()), bytes_.size(), steps, PAGE_READONLY) != nullptr;
}

// Unlocking pages that are not locked takes them out of the working set.
void FileMapping::evict(std::string_view part) const {
  VirtualUnlock(const_cast<char*>(part.data()), part.size());
}

}  // namespace sardonyx
