#pragma once

#include <string>
#include <unordered_map>

#include "base/format.h"

namespace sardonyx::onnx {

class UniqueNames {
 public:
  /// False if the name is taken.
  bool reserve(const std::string& name) { return suffixes_.try_emplace(name, 0).second; }

  std::string like(const std::string& wanted) {
    std::string name = wanted;
    while (!reserve(name)) name = format("{}_{}", wanted, ++suffixes_[wanted]);
    return name;
  }

 private:
  /// For each name, the last number that was tried after it.
  std::unordered_map<std::string, int64_t> suffixes_;
};

}  // namespace sardonyx::onnx
