#include "c_api/plugin/shared_object.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <fstream>

#include "base/error.h"

namespace sardonyx::plugin {
namespace {

namespace fs = std::filesystem;

/// The loader maps segments without looking at the file's size, and dies of SIGBUS on a partial download.
void require_whole_library(const fs::path& path) {
  require(fs::is_regular_file(path), "it is not a file, and a plugin is a shared library");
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

}  // namespace

EntryPoints load_plugin(const fs::path& path) {
  std::error_code ignored;
  const bool exists = fs::exists(path, ignored);
  if (!exists && (path.empty() || path.has_parent_path()))
    fail(ErrorCode::kNoSuchFile, "there is no such file");
  if (exists) require_whole_library(path);
  const fs::path name = exists ? fs::absolute(path) : path;
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) {
    const std::string reason = dlerror();
    fail(!exists && reason.starts_with(name.string()) ? ErrorCode::kNoSuchFile : ErrorCode::kFail, "{}",
         reason);
  }
  const EntryPoints entries{reinterpret_cast<CreateFactories>(dlsym(handle, "CreateEpFactories")),
                            reinterpret_cast<ReleaseFactory>(dlsym(handle, "ReleaseEpFactory"))};
  dlclose(handle);
  require(entries.create != nullptr && entries.release != nullptr,
          "it is no execution provider plugin, since it does not export {}",
          entries.create == nullptr ? "CreateEpFactories" : "ReleaseEpFactory");
  return entries;
}

}  // namespace sardonyx::plugin
