#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "c_api/hosting/kernel_host.h"
#include "c_api/table.h"
#include "c_api/type_info.h"
#include "graph/attributes.h"

namespace sardonyx::c_api {

/// Copies of the constant inputs that a library asks for. The model's file is closed after the load, so only
/// those asked for while the kernel is created can be had.
class ConstantInputs {
 public:
  using Copy = std::shared_ptr<const OrtValue>;

  /// `copy` gives null for an input that is no constant.
  explicit ConstantInputs(std::function<Copy(size_t input)> copy) : copy_(std::move(copy)) {}

  /// Null unless the input is such a constant.
  Copy find(size_t input);
  /// Lets go of one that the kernel has packed.
  void forget(size_t input);
  void close();

 private:
  std::mutex mutex_;
  std::function<Copy(size_t)> copy_;
  std::map<size_t, Copy> copies_;
};

void set_kernel_info_slots(Table& table);

}  // namespace sardonyx::c_api

/// What a library may ask about the node whose kernel it creates. It lasts as long as that kernel.
struct OrtKernelInfo {
  /// An input or an output. Its element type is `kUndefined` if the node leaves it out.
  struct Port {
    std::string name;
    OrtTensorTypeAndShapeInfo type;
  };

  std::shared_ptr<const sardonyx::c_api::KernelHost> host;
  std::string name;
  std::string domain;
  std::string op;
  int since_version = 1;
  std::shared_ptr<const sardonyx::Attributes> attributes;
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};
  std::shared_ptr<sardonyx::c_api::ConstantInputs> constants = {};
};
