// Windows' usual search for a DLL includes the current folder, where anyone may have left one. Its safe
// search leaves out PATH too, which is how vendors' runtimes are found. So those are looked up here, and
// loaded first.

#include "base/os/library.h"

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/paths.h"
#include "base/os/process.h"
#include "base/os/text.h"
#include "base/os/windows/descriptors.h"
#include "base/os/windows/image.h"

#include <psapi.h>

#include <ranges>
#include <set>

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

/// Keeps the loader from reporting a failure in a window, which would wait for someone to close it.
class WithoutDialogs {
 public:
  WithoutDialogs() { SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &before_); }
  WithoutDialogs(const WithoutDialogs&) = delete;
  WithoutDialogs& operator=(const WithoutDialogs&) = delete;
  ~WithoutDialogs() { SetThreadErrorMode(before_, nullptr); }

 private:
  DWORD before_ = 0;
};

/// The loader has one error for all of these.
void require_whole_library(const fs::path& path) {
  const Descriptor file = open_to_read(path);
  const std::optional<FileStatus> status = status_of(file);
  if (!status) fail("it cannot be read: {}", last_error());
  require(status->is_regular(), "it is not a file, and must be a shared library");
  const auto read = [&](uint64_t offset, auto& record) {
    return read_some(file, {reinterpret_cast<char*>(&record), sizeof record}, offset) == sizeof record;
  };
  IMAGE_DOS_HEADER stub{};
  IMAGE_NT_HEADERS64 headers{};
  const IMAGE_FILE_HEADER& header = headers.FileHeader;
  constexpr std::string_view kCutShort = "the file is cut short. Install it again";
  require(read(0, stub) && stub.e_magic == IMAGE_DOS_SIGNATURE, "it is not a shared library for Windows");
  require(read(static_cast<DWORD>(stub.e_lfanew), headers), "{}", kCutShort);
  require(headers.Signature == IMAGE_NT_SIGNATURE && (header.Characteristics & IMAGE_FILE_DLL) != 0,
          "it is not a shared library");
  require(header.Machine == IMAGE_FILE_MACHINE_AMD64, "it is built for {}. Install the one for x64",
          header.Machine == IMAGE_FILE_MACHINE_I386    ? "32-bit x86"
          : header.Machine == IMAGE_FILE_MACHINE_ARM64 ? "Arm"
                                                       : "another machine");
  const uint64_t sections =
      stub.e_lfanew + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) + header.SizeOfOptionalHeader;
  for (size_t i = 0; i < header.NumberOfSections; ++i) {
    IMAGE_SECTION_HEADER section{};
    require(read(sections + i * sizeof section, section) &&
                uint64_t{section.PointerToRawData} + section.SizeOfRawData <= status->size,
            "{}", kCutShort);
  }
}

std::vector<std::string> imports_of(const fs::path& path) {
  const Descriptor file = open_to_read(path);
  const Handle section(
      CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY | SEC_IMAGE, 0, 0, nullptr));
  const std::unique_ptr<void, decltype(&UnmapViewOfFile)> view(
      MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, 0), UnmapViewOfFile);
  return view ? Image(view.get()).imports() : std::vector<std::string>();
}

fs::path own_folder() {
  std::wstring path(UNICODE_STRING_MAX_CHARS, L'\0');
  path.resize(GetModuleFileNameW(own_module(), path.data(), static_cast<DWORD>(path.size())));
  return fs::path(path).parent_path();
}

/// In `folder`, or else in one that PATH names in full.
std::optional<fs::path> look_up(const fs::path& name, const fs::path& folder) {
  if (identity_of(folder / name)) return folder / name;
  std::string list = environment("PATH");
  std::erase(list, '"');
  for (const auto entry : std::views::split(list, ';')) {
    fs::path path = to_path({entry.begin(), entry.end()}) / name;
    if (path.is_absolute() && identity_of(path)) return path;
  }
  return {};
}

/// One that is loaded already, or lies beside the program, in the system's folder or in one that the program
/// added.
HMODULE load_by_name(const fs::path& name) {
  return pinned(LoadLibraryExW(name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS));
}

/// `pending` are the libraries that wait for this one.
HMODULE load(const fs::path& path, std::set<fs::path> pending = {}) {
  require_whole_library(path);
  // After a forward slash, the loader does not look beside the library for those that it needs.
  std::wstring name = of_any_length(fs::absolute(path).make_preferred()).native();
  if (!path.has_extension()) name += L'.';  // Or ".dll" would be added.
  const auto attempt = [&] {
    return pinned(LoadLibraryExW(name.c_str(), nullptr,
                                 LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS));
  };
  if (const HMODULE module = attempt()) return module;
  if (GetLastError() == ERROR_DLL_INIT_FAILED) fail(ErrorCode::kFail, "its initialisation failed");

  pending.insert(path);
  const fs::path folder = fs::absolute(path).parent_path();
  for (const std::string& needed : imports_of(path)) {
    const fs::path needed_name = to_path(needed).filename();
    const bool lies_beside = identity_of(folder / needed_name).has_value();
    if (lies_beside ? GetModuleHandleW(needed_name.c_str()) : load_by_name(needed_name)) continue;
    const std::optional<fs::path> found = look_up(needed_name, folder);
    if (!found)
      fail(ErrorCode::kFail, "it needs {}, which was not found. Put that beside it, or on PATH", needed);
    try {
      if (!pending.contains(*found)) load(*found, pending);
    } catch (const Error& error) {
      fail(ErrorCode::kFail, "it needs '{}', but {}", to_utf8(*found), error.what());
    }
  }
  if (const HMODULE module = attempt()) return module;
  const DWORD error = GetLastError();
  if (error == ERROR_PROC_NOT_FOUND || error == ERROR_INVALID_ORDINAL)
    fail(ErrorCode::kFail,
         "it needs a function that one of its DLLs lacks. Install the versions that it is built for");
  fail(ErrorCode::kFail, "Windows cannot load it: {}", system_message(error));
}

void* symbol_in(HMODULE module, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(module, name));
}

}  // namespace

const char* const Library::kVulkanLoader = "vulkan-1.dll";

Library Library::open(const fs::path& path) {
  const WithoutDialogs quiet;
  return Library(load(path));
}

Library Library::find(const fs::path& name) {
  const WithoutDialogs quiet;
  if (const HMODULE module = load_by_name(name)) return Library(module);
  // ONNX Runtime looks beside itself too.
  if (const std::optional<fs::path> path = look_up(name, own_folder())) return Library(load(*path));
  fail(ErrorCode::kNoSuchFile,
       "there is no such file, nor a library of that name beside the program or on PATH");
}

Library Library::of_program() { return Library(nullptr); }

void* Library::symbol(const char* name) const {
  if (handle_ != nullptr) return symbol_in(static_cast<HMODULE>(handle_), name);
  std::vector<HMODULE> modules(1 << 12);
  DWORD size = 0;
  EnumProcessModules(GetCurrentProcess(), modules.data(),
                     static_cast<DWORD>(modules.size() * sizeof(HMODULE)), &size);
  for (const HMODULE module : modules | std::views::take(size / sizeof(HMODULE))) {
    if (void* found = symbol_in(module, name)) return found;
  }
  return nullptr;
}

}  // namespace sardonyx::os
