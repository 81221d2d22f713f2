#include "base/os/library.h"

#include "support.h"

namespace sardonyx {
namespace {

/// A loaded library stays, and is known by its name, so each test gives the dependency another.
class Libraries : public OddFolder {
 protected:
  Libraries() {
    static char letter = 'a';
    needed_[0] = letter++;
    plugin_bytes_.replace(plugin_bytes_.find("needed.dll"), needed_.size(), needed_);
    write(plugin_, plugin_bytes_);
    fs::create_directory(elsewhere_);
  }
  ~Libraries() override { SetEnvironmentVariableW(L"PATH", path_before_.c_str()); }

  int result() const { return os::Library::open(plugin_).function<int (*)()>("whole")(); }
  std::string error() const {
    return error_of([&] { result(); });
  }

  static std::string for_32_bits(std::string bytes) {
    return bytes.replace(bytes.find("PE\0\0", 0, 4) + 4, 2, "\x4C\x01");
  }

  const std::wstring path_before_ = _wgetenv(L"PATH");
  std::string needed_ = "needed.dll";
  std::string plugin_bytes_ = content_of(NEEDING);
  const fs::path plugin_ = folder_ / u8"плагин.dll";
  const fs::path elsewhere_ = folder_ / u8"в другом месте";
};

TEST_F(Libraries, FindWhatTheyNeedBesideThem) {
  fs::copy_file(NEEDED, folder_ / needed_);
  EXPECT_EQ(result(), 42);
}

TEST_F(Libraries, FindWhatTheyNeedOnThePath) {
  fs::copy_file(NEEDED, elsewhere_ / needed_);
  SetEnvironmentVariableW(L"PATH", (L"C:\\none;;\"" + elsewhere_.native() + L"\"").c_str());
  EXPECT_EQ(result(), 42);
}

TEST_F(Libraries, AreNeverTakenFromTheCurrentFolder) {
  fs::copy_file(NEEDED, elsewhere_ / needed_);
  SetEnvironmentVariableW(L"PATH", L".;");
  const fs::path before = fs::current_path();
  fs::current_path(elsewhere_);
  EXPECT_HAS(error(), "it needs " + needed_ + ", which was not found");
  EXPECT_HAS(error_of([&] { os::Library::find(needed_); }), "there is no such file");
  fs::current_path(before);
}

TEST_F(Libraries, AreRefusedWithTheReason) {
  write(plugin_, for_32_bits(plugin_bytes_));
  EXPECT_EQ(error(), "it is built for 32-bit x86. Install the one for x64");
  for (const size_t size : {size_t{100}, plugin_bytes_.size() / 2}) {
    write(plugin_, plugin_bytes_.substr(0, size));
    EXPECT_HAS(error(), "cut short");
  }
  write(plugin_, "\177ELF" + std::string(1000, '\0'));
  EXPECT_EQ(error(), "it is not a shared library for Windows");
  write(plugin_, plugin_bytes_);
  write(folder_ / needed_, for_32_bits(content_of(NEEDED)));
  EXPECT_HAS(error(), utf8(folder_ / needed_) + "', but it is built for 32-bit x86");
}

}  // namespace
}  // namespace sardonyx
