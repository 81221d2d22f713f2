#include "base/os/private_files.h"

#include <link.h>
#include <sys/vfs.h>

#include <algorithm>
#include <span>

#include "base/integers.h"
#include "base/os/posix/system.h"

namespace sardonyx::os {
namespace {

std::string_view build_id_among(std::string_view notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const auto start = std::min<size_t>(round_up(sizeof note + note.n_namesz, alignment), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU"))
      return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min<size_t>(start + round_up(note.n_descsz, alignment), notes.size()));
  }
  return {};
}

/// Stops at the program or library that this function lies in.
int read_own_build_id(dl_phdr_info* image, size_t /*size*/, void* id) {
  const std::span segments(image->dlpi_phdr, image->dlpi_phnum);
  const auto holds_this_code = [&](const ElfW(Phdr) & segment) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(&read_own_build_id) - image->dlpi_addr;
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;
  auto& found = *static_cast<std::string_view*>(id);
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE || !found.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(image->dlpi_addr + segment.p_vaddr);
    found = build_id_among({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
  }
  return 1;
}

}  // namespace

std::string_view build_id() {
  std::string_view id;
  dl_iterate_phdr(read_own_build_id, &id);
  return id;
}

// The mode's bits for the group are the most that a list grants anyone.
bool void_access_list(const std::filesystem::path& /*folder*/) { return true; }

bool notices_mapped_writes(const Descriptor& file) {
  // These lie in memory, so their pages are never saved.
  constexpr std::uint32_t kTmpfs = 0x01021994;
  constexpr std::uint32_t kRamfs = 0x858458F6;
  struct statfs system{};
  if (fstatfs(file.number(), &system) != 0) return false;
  const auto type = static_cast<std::uint32_t>(system.f_type);
  return type != kTmpfs && type != kRamfs;
}

}  // namespace sardonyx::os
