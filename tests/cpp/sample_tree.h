#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace sardonyx {

/// A folder that stands in for the root of a machine's `proc` and `sys` trees.
class SampleTree : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }

  const std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / ("sardonyx-tree-" + std::to_string(getpid()));
};

}  // namespace sardonyx
