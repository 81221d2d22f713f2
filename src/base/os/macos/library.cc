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

// The loader would seek a bare name in the current folder too, where anyone may have left a file. It heeds
// DYLD_LIBRARY_PATH either way.
Library Library::find(const fs::path& name) {
  std::string reasons;
  // The program's own folders, and those in which Vulkan's SDK and Homebrew install.
  for (const fs::path folder : {"@rpath", "/usr/local/lib", "/opt/homebrew/lib"}) {
    if (void* handle = try_loading(folder / name)) return Library(handle);
    const std::string reason = dlerror();
    const bool lacks_what_it_needs = reason.find("Referenced from") != std::string::npos;
    if (lacks_what_it_needs) fail(ErrorCode::kFail, "{}", reason);
    reasons += (reasons.empty() ? "" : "; ") + reason;
  }
  fail(ErrorCode::kNoSuchFile, "{}", reasons);
}

}  // namespace sardonyx::os
