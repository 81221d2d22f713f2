#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "graph/op.h"
#include "ops/movement/copies.h"
#include "providers/vulkan/features.h"
#include "providers/vulkan/plan.h"

namespace sardonyx::vulkan {

class Device;

/// A dense tensor in a plan's buffer.
struct DeviceTensor {
  ElementType type;
  Shape shape;
  BufferId buffer;
  /// Whether its halves or bytes lie as on the host, and not in a word each.
  bool is_packed = false;

  int64_t size() const { return element_count(shape); }
  DeviceTensor reshaped(Shape other) const { return {type, std::move(other), buffer, is_packed}; }
  /// As shaders/codes.glsl has it, for weights or a cache.
  int encoding() const;
};

/// What an operator sees as it adds its work to a plan. Its shape rule has passed, and some output is not
/// empty.
class Step {
 public:
  struct Source {
    std::string_view op;
    const Attributes& attributes;
    const Kernel& kernel;
    /// For messages.
    const std::string& label;
    const Features& features;
  };

  /// `placed` are the same arguments as `args`, with their addresses on the device.
  Step(const Source& source, const Args& args, const Args& placed, Plan& plan, Device& device)
      : source_(source), args_(args), placed_(placed), plan_(plan), device_(device) {}

  std::string_view op() const { return source_.op; }
  const Attributes& attributes() const { return source_.attributes; }
  /// Every tensor has its type and shape, and only the operator's host inputs have their elements.
  const Args& args() const { return args_; }

  const Features& features() const { return source_.features; }
  Device& device() const { return device_; }

  /// Halves and bytes are unpacked on the way in, and packed on the way out, by passes of their own.
  DeviceTensor input(int i) const;
  std::optional<DeviceTensor> optional_input(int i) const {
    return args_.has_input(i) ? std::optional(input(i)) : std::nullopt;
  }
  /// A cache that is continued in place has the buffer of its input.
  DeviceTensor output(int i = 0) const;
  /// Makes output 0 the elements that another tensor has in the end, which for a temporary costs nothing.
  void set_output(const DeviceTensor& tensor) const;

  /// An operand as it lies, for a shader that takes it packed.
  DeviceTensor packed_input(int i) const;
  DeviceTensor packed_output(int i) const;

  DeviceTensor temporary(ElementType type, Shape shape) const;
  DeviceTensor constant(const Tensor& value) const;
  BufferId table(const Words& words) const;
  /// A buffer for shaders/fault.glsl, and what to tell the caller if a fault is raised in it.
  BufferId fault(FaultDescriber describe) const;

  /// What the operator's own `bind` works out, which may reject the inputs.
  std::unique_ptr<Binding> bind_as_on_cpu() const;
  template <class Bound>
  Bound cpu_plan() const {
    return std::move(dynamic_cast<detail::Bound<Bound>&>(*bind_as_on_cpu()).value);
  }

  void dispatch(Dispatch dispatch) const;
  /// Follows the operator's own work.
  void pack_outputs() const;

 private:
  DeviceTensor operand(Plan::Buffer::Role role, int position, const Tensor& tensor) const;
  DeviceTensor packed_constant(const Tensor& value) const;
  void repack(const DeviceTensor& from, const DeviceTensor& to) const;

  Source source_;
  const Args& args_;
  const Args& placed_;
  Plan& plan_;
  Device& device_;
  /// What stands for packed operands, by their positions.
  mutable std::map<int, DeviceTensor> unpacked_inputs_;
  mutable std::map<int, DeviceTensor> unpacked_outputs_;
};

/// A large device has over a hundred cores, and each needs several workgroups to hide its waits.
inline constexpr int64_t kEnoughGroups = 256;

inline int64_t groups_for(int64_t threads) { return ceil_div(threads, code::kGroupSize); }

}  // namespace sardonyx::vulkan
