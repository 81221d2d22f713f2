#include "base/os/atomic_file.h"
#include "base/os/paths.h"
#include "base/os/private_files.h"
#include "base/os/process.h"
#include "base/os/text.h"
#include "base/os/windows/descriptors.h"
#include "support.h"

#include <sddl.h>

#include <thread>

namespace sardonyx {
namespace {

constexpr size_t kSize = 1 << 20;

class Files : public OddFolder {
 protected:
  Files() { write(path_, std::string(kSize, 'a')); }

  static void save(const fs::path& path, std::string_view bytes) {
    AtomicFile file(path);
    file.write(bytes);
    file.commit();
  }

  static void let_everyone_write(const fs::path& path) {
    PSECURITY_DESCRIPTOR rule = nullptr;
    ASSERT_TRUE(ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:(A;;FA;;;WD)", 1, &rule, nullptr));
    ASSERT_TRUE(SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, rule));
    LocalFree(rule);
  }

  const fs::path path_ = folder_ / u8"файл";
};

TEST(Text, IsUtf8InPathsAndVariables) {
  EXPECT_EQ(to_path("a я 😀").native(), L"a я 😀");
  EXPECT_EQ(to_utf8(fs::path(L"a я 😀")), "a я 😀");
  EXPECT_EQ(to_utf8(L"\xD800"), "\uFFFD");
  EXPECT_EQ(to_location(L"a\\b"), "a/b");
  for (const wchar_t* value : {L"кэш 缓存", L"1", L""}) {
    SetEnvironmentVariableW(L"SARDONYX_SAMPLE", value);
    EXPECT_EQ(os::environment("SARDONYX_SAMPLE"), to_utf8(value));
  }
  EXPECT_EQ(os::environment("SARDONYX_NEVER_SET"), "");
}

TEST(Paths, LeadDownOnlyByPlainNames) {
  for (const char* plain : {"a", "./a", "a/b\\c.bin", ".a", "a b", "console", "com10", "a.nul", "данные"})
    EXPECT_TRUE(os::leads_down(to_path(plain))) << plain;
  for (const char* other : {"",
                            "..\\a",
                            "a\\..\\..",
                            "\\a",
                            "/a",
                            "C:a",
                            "C:\\a",
                            "\\\\host\\share\\a",
                            "\\\\?\\C:\\a",
                            "\\??\\C:\\a",
                            "a:stream",
                            "a\\C:b",
                            ".. \\a",
                            "a.",
                            "a ",
                            "NUL",
                            "a/con.txt",
                            "Com1 .bin",
                            "LPT\u00B9",
                            "conin$"})
    EXPECT_FALSE(os::leads_down(to_path(other))) << other;
}

TEST(Paths, GetAPrefixOnlyIfTheyAreLong) {
  const std::wstring name(200, L'n');
  EXPECT_EQ(os::of_any_length(L"C:/a/../b").native(), L"C:/a/../b");
  EXPECT_EQ(os::of_any_length(L"C:/a/../" + name).native(), LR"(\\?\C:\)" + name);
  EXPECT_EQ(os::of_any_length(LR"(\\?\C:\)" + name).native(), LR"(\\?\C:\)" + name);
  EXPECT_EQ(os::of_any_length(LR"(\\host\share\)" + name).native(), LR"(\\?\UNC\host\share\)" + name);
}

TEST(Paths, AreMadeNormalWhereWindowsWouldNot) {
  EXPECT_EQ(os::of_any_length(LR"(\\?\C:\a\b/c)").native(), LR"(\\?\C:\a\b\c)");
  EXPECT_EQ(os::of_any_length(LR"(\\?\C:\a\.\b\..\c)").native(), LR"(\\?\C:\a\c)");
}

TEST_F(Files, CannotBeWrittenWhileMapped) {
  {
    const MappedFile file(path_);
    EXPECT_FALSE(os::open_existing(path_, GENERIC_WRITE).is_open());
    EXPECT_NO_THROW(file.require_unchanged());
  }
  EXPECT_TRUE(os::open_existing(path_, GENERIC_WRITE).is_open());
}

TEST_F(Files, AreCopiedWhileAWriterHasThemOpen) {
  const Descriptor writer = os::open_existing(path_, GENERIC_WRITE);
  const MappedFile file(path_);
  EXPECT_EQ(os::write_some(writer, "b"), 1);
  EXPECT_TRUE(file.bytes() == std::string(kSize, 'a'));
}

TEST_F(Files, GetANewIdentityFromEachWrite) {
  for (int i = 0; i < 10; ++i) {
    const std::optional<FileIdentity> before = MappedFile(path_).identity();
    EXPECT_EQ(identity_of(path_), before);
    std::fstream(path_) << 'b';
    EXPECT_NE(identity_of(path_), before);
  }
}

TEST_F(Files, StayWholeWhenReplacedOrRemoved) {
  {
    const MappedFile first(path_);
    save(path_, std::string(kSize, 'b'));
    const MappedFile second(path_);
    EXPECT_TRUE(remove_file(path_));
    EXPECT_FALSE(identity_of(path_));
    save(path_, "c");
    EXPECT_EQ(first.bytes().back(), 'a');
    EXPECT_EQ(second.bytes().back(), 'b');
    EXPECT_NO_THROW(first.require_unchanged());
  }
  EXPECT_EQ(content_of(path_), "c");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, ReadAsZerosOnceTheirDiskFails) {
  const MappedFile file(path_);
  const ULONG_PTR fault[] = {EXCEPTION_READ_FAULT, reinterpret_cast<ULONG_PTR>(&file.bytes()[5]), 0};
  RaiseException(EXCEPTION_IN_PAGE_ERROR, 0, 3, fault);
  EXPECT_EQ(file.bytes().back(), '\0');
  EXPECT_HAS(error_of([&] { file.require_unchanged(); }), "Check the disk");
}

TEST_F(Files, LeaveOtherFaultsToTheProgram) {
  const MappedFile file(path_);
  static bool has_seen;
  void* handler = AddVectoredExceptionHandler(FALSE, [](EXCEPTION_POINTERS*) -> LONG {
    has_seen = true;
    return EXCEPTION_CONTINUE_EXECUTION;
  });
  const ULONG_PTR fault[] = {EXCEPTION_READ_FAULT, 8};
  RaiseException(EXCEPTION_ACCESS_VIOLATION, 0, 2, fault);
  RemoveVectoredExceptionHandler(handler);
  EXPECT_TRUE(has_seen);
  EXPECT_EQ(file.bytes().back(), 'a');
}

TEST_F(Files, AreLeftAloneIfAnotherProgramHoldsThem) {
  {
    const Descriptor holder = os::open_existing(path_, GENERIC_READ, 0, FILE_SHARE_READ);
    EXPECT_HAS(error_of([&] { save(path_, "b"); }), "Cannot write '" + utf8(path_));
  }
  EXPECT_EQ(content_of(path_).size(), kSize);
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, AreSavedOnceAScannerLetsGo) {
  std::thread scanner([holder = os::open_existing(path_, GENERIC_READ, 0, FILE_SHARE_READ)] { Sleep(30); });
  save(path_, "b");
  scanner.join();
  EXPECT_EQ(content_of(path_), "b");
}

TEST_F(Files, OfKilledProcessesAreClearedAndThoseOfLivingOnesAreNot) {
  const fs::path abandoned = fs::path(path_) += ".4-0.partial";
  write(abandoned, "half");
  const Draft living(path_, Draft::kPartial, {}, path_);
  save(path_, "b");
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(identity_of(living.path()));
}

TEST_F(Files, MayBeDevicesAndPipes) {
  EXPECT_NO_THROW(save("NUL", "bytes"));
  EXPECT_HAS(error_of([&] { save(folder_, "bytes"); }), "Cannot write");
  const fs::path name = LR"(\\.\pipe\sardonyx-)" + std::to_wstring(GetCurrentProcessId());
  std::thread server([pipe = os::descriptor_of(
                          CreateNamedPipeW(name.c_str(), PIPE_ACCESS_OUTBOUND, 0, 1, 0, 0, 0, nullptr))] {
    ConnectNamedPipe(os::handle_of(pipe), nullptr);
    os::write_some(pipe, "a model");
    os::flush_to_disk(pipe);
  });
  EXPECT_FALSE(identity_of(name));
  EXPECT_EQ(MappedFile(name).bytes(), "a model");
  server.join();
}

TEST_F(Files, ArePrivateUnlessOthersMayWrite) {
  const fs::path folder = folder_ / "above" / "private";
  os::make_private_folder(folder);
  let_everyone_write(folder);
  os::make_private_folder(folder);
  write(folder / "entry", "bytes");
  EXPECT_EQ(os::PrivateFile::open(folder / "entry")->bytes(), "bytes");
  let_everyone_write(folder / "entry");
  EXPECT_EQ(os::PrivateFile::open(folder / "entry"), nullptr);
  EXPECT_EQ(os::PrivateFile::open(folder), nullptr);
  EXPECT_EQ(error_of([&] { os::make_private_folder(path_); }), "it is a link or a file");
}

}  // namespace
}  // namespace sardonyx
