// The DLL as programs and the loader see it.

#include <regex>
#include <span>

#include "base/os/private_files.h"
#include "base/os/windows/image.h"
#include "support.h"

namespace sardonyx {
namespace {

using Dll = OddFolder;
using host_system::thread_count;

std::vector<std::string> exports_of(HMODULE module) {
  const auto* base = reinterpret_cast<const char*>(module);
  const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS64*>(
      base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto* table = reinterpret_cast<const IMAGE_EXPORT_DIRECTORY*>(
      base + headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress);
  std::vector<std::string> names;
  for (const DWORD name :
       std::span(reinterpret_cast<const DWORD*>(base + table->AddressOfNames), table->NumberOfNames))
    names.emplace_back(base + name);
  return names;
}

/// Leaves a session with two workers in the module if `keeps` is set.
HMODULE load_module_and_run(bool keeps) {
  const HMODULE module = LoadLibraryA(SARDONYX_MODULE);
  const auto add_ones =
      reinterpret_cast<float (*)(bool)>(reinterpret_cast<void (*)()>(GetProcAddress(module, "add_ones")));
  EXPECT_EQ(add_ones(keeps), 3);
  return module;
}

TEST_F(Dll, HasOnnxRuntimesOrdinalsAndStaysLoaded) {
  const fs::path copy = folder_ / "onnxruntime.dll";
  fs::copy_file(SARDONYX_ORT_DLL, copy);
  const HMODULE dll = LoadLibraryW(copy.c_str());
  const std::string append = "OrtSessionOptionsAppendExecutionProvider_";
  int ordinal = 0;
  for (const std::string& name :
       {std::string("OrtGetApiBase"), append + "CPU", append + "CUDA", append + "DML"}) {
    ASSERT_NE(GetProcAddress(dll, name.c_str()), nullptr);
    EXPECT_EQ(GetProcAddress(dll, MAKEINTRESOURCEA(++ordinal)), GetProcAddress(dll, name.c_str()));
  }
  FreeLibrary(dll);
  EXPECT_EQ(GetModuleHandleW(copy.c_str()), dll);
}

TEST_F(Dll, ExportsOnlyItsOwnAndNeedsOnlyWindows) {
  const HMODULE dll = LoadLibraryA(SARDONYX_DLL);
  const std::vector<std::string> exports = exports_of(dll);
  EXPECT_GT(exports.size(), 50);
  for (const std::string& name : exports)
    EXPECT_TRUE(std::regex_match(name, std::regex("Ort.*|_Z[A-Z]+8sardonyx.*"))) << name;
  const std::vector<std::string> imports = os::Image(dll).imports();
  EXPECT_FALSE(imports.empty());
  const std::regex of_windows("(kernel32|advapi32|ntdll|api-ms-win-.*)\\.dll", std::regex::icase);
  for (const std::string& name : imports) EXPECT_TRUE(std::regex_match(name, of_windows)) << name;
}

TEST_F(Dll, HasAVersionAndABuildId) {
  EXPECT_GT(GetFileVersionInfoSizeA(SARDONYX_DLL, nullptr), 0);
  const std::string_view id = os::Image(LoadLibraryA(SARDONYX_DLL)).build_id();
  EXPECT_EQ(id.size(), os::build_id().size());
  EXPECT_NE(id, os::build_id());
}

// Run `llvm-nm -A` on the archive to see which source does, and use base/os/text.h there.
TEST_F(Dll, ConvertsNoPathThroughTheCodePage) {
  const std::string objects = content_of(SARDONYX_CORE);
  EXPECT_NE(objects.find("filesystem10__absolute"), std::string::npos);
  EXPECT_EQ(objects.find("filesystem14__char_to_wide"), std::string::npos);
  EXPECT_EQ(objects.find("filesystem14__wide_to_char"), std::string::npos);
}

TEST_F(Dll, LetsASessionEndWithinFreeLibrary) {
  FreeLibrary(load_module_and_run(false));
  const std::ptrdiff_t before = thread_count();
  const HMODULE module = load_module_and_run(true);
  EXPECT_EQ(thread_count(), before + 2);
  FreeLibrary(module);
  EXPECT_EQ(GetModuleHandleA(SARDONYX_MODULE), nullptr);
  for (int waits = 0; waits < 5000 && thread_count() > before; ++waits) Sleep(1);
  EXPECT_EQ(thread_count(), before);
}

// Windows has killed the workers by then.
TEST_F(Dll, LetsASessionEndWithTheProcess) {
  EXPECT_EXIT((load_module_and_run(true), std::exit(7)), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace sardonyx
