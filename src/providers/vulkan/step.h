#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/op.h"
#include "ops/movement/copies.h"
#include "providers/vulkan/plan.h"

namespace sardonyx::vulkan {

class Device;

/// A dense tensor in a plan's buffer.
struct DeviceTensor {
  ElementType type;
  Shape shape;
  BufferId buffer;

  int64_t size() const { return element_count(shape); }
  DeviceTensor reshaped(Shape other) const { return {type, std::move(other), buffer}; }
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
  };

  /// `placed` are the same arguments as `args`, with their addresses on the device.
  Step(const Source& source, const Args& args, const Args& placed, Plan& plan, const Device& device)
      : source_(source), args_(args), placed_(placed), plan_(plan), device_(device) {}

  std::string_view op() const { return source_.op; }
  const Attributes& attributes() const { return source_.attributes; }
  /// Every tensor has its type and shape, and only the operator's host inputs have their elements.
  const Args& args() const { return args_; }

  DeviceTensor input(int i) const;
  std::optional<DeviceTensor> optional_input(int i) const {
    return args_.has_input(i) ? std::optional(input(i)) : std::nullopt;
  }
  /// A cache that is continued in place has the buffer of its input.
  DeviceTensor output(int i = 0) const;
  /// Makes output 0 the elements that another tensor has in the end, which for a temporary costs nothing.
  void set_output(const DeviceTensor& tensor) const;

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

 private:
  DeviceTensor operand(Plan::Buffer::Role role, int position, const Tensor& tensor) const;

  Source source_;
  const Args& args_;
  const Args& placed_;
  Plan& plan_;
  const Device& device_;
};

inline int64_t groups_for(int64_t threads) { return ceil_div(threads, code::kGroupSize); }

}  // namespace sardonyx::vulkan
