#include "base/os/library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

void* try_loading(const fs::path& name) {
  return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

}  // namespace

const char* const Library::kVulkanLoader = "libvulkan.1.dylib";

// The loader itself refuses a file that is cut short, or is for another processor.
Library Library::open(const fs::path& path) {
  require(fs::is_regular_file(path), "it is not a file, and must be a shared library");
  if (void* handle = try_loading(fs::absolute(path))) return Library(handle);
  fail(ErrorCode::kFail, "{}", dlerror());
}

Library Library::find(const fs::path& name) {
  if (void* handle = try_loading(name)) return Library(handle);
  const std::string reason = dlerror();
  // It lists the places that it has tried, unless it found the file and missed something that this needs.
  if (reason.find("): tried: ") == std::string::npos) fail(ErrorCode::kFail, "{}", reason);
  // Vulkan's SDK and Homebrew install here, where the loader does not look.
  for (const fs::path folder : {"/usr/local/lib", "/opt/homebrew/lib"}) {
    if (void* handle = name.has_parent_path() ? nullptr : try_loading(folder / name)) return Library(handle);
  }
  fail(ErrorCode::kNoSuchFile, "{}", reason);
}

}  // namespace sardonyx::os
