#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "c_api/custom_ops/node.h"
#include "c_api/table.h"
#include "c_api/value.h"
#include "graph/kernel.h"

namespace sardonyx::custom_ops {

/// Copies of the constant inputs that a library asks for. The model's file is closed after the load, so only
/// those asked for while the kernel is created can be had.
class ConstantInputs {
 public:
  explicit ConstantInputs(const Preparation& preparation) : preparation_(&preparation) {}

  /// Null unless the input is such a constant.
  const OrtValue* find(size_t input);
  void close();

 private:
  std::mutex mutex_;
  const Preparation* preparation_;
  std::map<size_t, OrtValue> copies_;
};

void set_kernel_info_slots(c_api::Table& table);

}  // namespace sardonyx::custom_ops

/// What a library may ask about the node whose kernel it creates. It lasts as long as that kernel.
struct OrtKernelInfo {
  std::shared_ptr<const sardonyx::custom_ops::CustomNode> node;
  std::shared_ptr<const sardonyx::Attributes> attributes;
  int since_version;
  /// The element type is `kUndefined` where an input is left out.
  std::vector<OrtTensorTypeAndShapeInfo> inputs;
  std::vector<OrtTensorTypeAndShapeInfo> outputs;
  std::shared_ptr<sardonyx::custom_ops::ConstantInputs> constants;
};
