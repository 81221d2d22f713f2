#include "base/os/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <fstream>

#include "base/error.h"

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

/// The loader maps segments without looking at the file's size, and dies of SIGBUS on a partial download.
void require_whole_library(const fs::path& path) {
  require(fs::is_regular_file(path), "it is not a file, and must be a shared library");
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "it cannot be read: {}", std::strerror(errno));
  const auto read = [&](auto& record) {
    return !file.read(reinterpret_cast<char*>(&record), sizeof record).fail();
  };
  ElfW(Ehdr) header{};
  require(read(header) && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0, "it is not a shared library");
  if (header.e_phentsize != sizeof(ElfW(Phdr))) return;  // For another machine, as the loader will say.
  const uintmax_t size = fs::file_size(path);
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (int i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    require(read(segment) && segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset,
            "the file is cut short. Install it again");
  }
}

void* load(const fs::path& name, ErrorCode if_its_own_fault) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) return handle;
  const std::string reason = dlerror();
  // glibc and musl each name the file that is at fault, which may be one that this one needs.
  const bool is_own = reason.starts_with(name.native()) ||
                      reason.starts_with("Error loading shared library " + name.native());
  fail(is_own ? if_its_own_fault : ErrorCode::kFail, "{}", reason);
}

}  // namespace

const char* const Library::kVulkanLoader = "libvulkan.so.1";

Library Library::open(const fs::path& path) {
  require_whole_library(path);
  return Library(load(fs::absolute(path), ErrorCode::kFail));
}

Library Library::find(const fs::path& name) { return Library(load(name, ErrorCode::kNoSuchFile)); }

}  // namespace sardonyx::os
