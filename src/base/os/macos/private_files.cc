#include "base/os/private_files.h"

#include <dlfcn.h>
#include <mach-o/loader.h>

#include "base/os/posix/system.h"

namespace sardonyx::os {

// The linker makes the UUID from a hash of its output.
std::string_view build_id() {
  Dl_info image{};
  if (dladdr(reinterpret_cast<const void*>(&build_id), &image) == 0) return {};
  const auto* header = static_cast<const mach_header_64*>(image.dli_fbase);
  const auto* next = reinterpret_cast<const char*>(header + 1);
  for (std::uint32_t i = 0; i < header->ncmds; ++i) {
    const auto& command = *reinterpret_cast<const load_command*>(next);
    if (command.cmd == LC_UUID) return {next + offsetof(uuid_command, uuid), sizeof(uuid_command::uuid)};
    next += command.cmdsize;
  }
  return {};
}

// macOS promises a stamp only once the pages are saved.
bool notices_mapped_writes(const Descriptor& /*file*/) { return false; }

}  // namespace sardonyx::os
