#include "providers/vulkan/step.h"

#include "providers/vulkan/device.h"
#include "providers/vulkan/storage.h"

namespace sardonyx::vulkan {

BufferId add_tensor_buffer(Plan& plan, const Device& device, ElementType type, const Shape& shape) {
  const int64_t bytes = stored_bytes(type, element_count(shape));
  if (bytes > device.largest_binding()) {
    fail(ErrorCode::kProviderFailure,
         "a tensor of shape {} takes {} bytes, and the Vulkan device binds {} at most", shape, bytes,
         device.largest_binding());
  }
  return plan.add_buffer({bytes});
}

DeviceTensor Step::temporary(ElementType type, Shape shape) const {
  const BufferId buffer = add_tensor_buffer(plan_, device_, type, shape);
  return {type, std::move(shape), buffer};
}

DeviceTensor Step::constant(const Tensor& value) const {
  DeviceTensor tensor = temporary(value.type(), value.shape());
  plan_.uploads.push_back({.buffer = tensor.buffer, .value = value});
  return tensor;
}

BufferId Step::table(const Words& words) const {
  return constant(Tensor::of({std::ssize(words.bits())}, words.bits())).buffer;
}

BufferId Step::fault(std::function<std::string(const Fault&)> describe) const {
  const BufferId buffer = constant(zeros(ElementType::kUint32, {sizeof(Fault) / 4})).buffer;
  const auto with_label = [label = source_.label, describe = std::move(describe)](const Fault& fault) {
    return format("{}: {}", label, describe(fault));
  };
  plan_.downloads.push_back({.buffer = buffer, .describe = with_label});
  return buffer;
}

std::unique_ptr<Binding> Step::bind_as_on_cpu() const {
  std::unique_ptr<Binding> binding;
  source_.kernel.bind(args_, binding);
  return binding;
}

void Step::dispatch(Dispatch dispatch) const {
  // Mesa's software driver breaks off a thread's loops after 65535 rounds in all, and reports nothing.
  constexpr int64_t kMostRoundsInLavapipe = 60000;
  if (device_.adapter.properties.vendorID == VK_VENDOR_ID_MESA &&
      dispatch.loop_rounds > kMostRoundsInLavapipe) {
    fail(ErrorCode::kProviderFailure, "it needs a longer loop than the software driver '{}' runs",
         device_.adapter.properties.deviceName);
  }
  if (dispatch.groups > 0) plan_.dispatches.push_back(std::move(dispatch));
}

}  // namespace sardonyx::vulkan
