#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

/// An empty folder whose name has spaces, and letters that no one code page holds.
class OddFolder : public ::testing::Test {
 protected:
  OddFolder() { std::filesystem::create_directories(folder_); }
  ~OddFolder() override {
    std::error_code is_in_use;  // Windows keeps a library that is loaded.
    std::filesystem::remove_all(folder_, is_in_use);
  }

  static std::string utf8(const std::filesystem::path& path) {
    const std::u8string text = path.u8string();
    return {text.begin(), text.end()};
  }

  static void write(const std::filesystem::path& path, const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
  }

  static std::string content_of(const std::filesystem::path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
  }

  std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

  const std::filesystem::path folder_ = (std::filesystem::temp_directory_path() / u8"модели 模型 😀 ") +=
      std::to_string(getpid()) + ::testing::UnitTest::GetInstance()->current_test_info()->name();
};
