#include "providers/vulkan/step.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "providers/vulkan/device.h"
#include "providers/vulkan/storage.h"
#include "providers/vulkan/work.h"

namespace sardonyx::vulkan {
namespace {

using Role = Plan::Buffer::Role;

BufferId add_buffer(Plan& plan, const Plan::Buffer& buffer) {
  plan.buffers.push_back(buffer);
  return static_cast<BufferId>(plan.buffers.size() - 1);
}

}  // namespace

Words::Word::Word(int64_t number) : bits(static_cast<uint32_t>(number)) {
  if (number != static_cast<int32_t>(number)) {
    fail(ErrorCode::kProviderFailure, "the size {} is beyond the 32 bits that shaders count in", number);
  }
}

int DeviceTensor::encoding() const {
  return !is_packed                       ? code::kFloats
         : type == ElementType::kFloat16  ? code::kFloat16s
         : type == ElementType::kBfloat16 ? code::kBfloat16s
                                          : code::kCodes;
}

DeviceTensor Step::operand(Role role, int position, const Tensor& tensor) const {
  if (tensor.size() == 0)
    return {tensor.type(), tensor.shape(), temporary(tensor.type(), {0}).buffer, is_packed(tensor.type())};
  const auto known = std::ranges::find_if(plan_.buffers, [&](const Plan::Buffer& buffer) {
    return buffer.role == role && buffer.position == position;
  });
  return {tensor.type(), tensor.shape(),
          known != plan_.buffers.end()
              ? static_cast<BufferId>(known - plan_.buffers.begin())
              : add_buffer(plan_, {role, position, bindable_bytes(device_, tensor.type(), tensor.shape())}),
          is_packed(tensor.type())};
}

DeviceTensor Step::packed_input(int i) const {
  const Tensor& tensor = placed_.input(i);
  return tensor.space().is_host() ? packed_constant(tensor.clone()) : operand(Role::kInput, i, tensor);
}

DeviceTensor Step::input(int i) const {
  if (unpacked_inputs_.contains(i)) return unpacked_inputs_[i];
  DeviceTensor given = packed_input(i);
  if (!given.is_packed) return given;
  repack(given, unpacked_inputs_[i] = temporary(given.type, given.shape));
  return unpacked_inputs_[i];
}

DeviceTensor Step::output(int i) const {
  const Tensor& tensor = placed_.output(i);
  if (!is_packed(tensor.type())) return packed_output(i);
  if (!unpacked_outputs_.contains(i)) unpacked_outputs_[i] = temporary(tensor.type(), tensor.shape());
  return unpacked_outputs_[i];
}

void Step::pack_outputs() const {
  for (const auto& [i, unpacked] : unpacked_outputs_) repack(unpacked, packed_output(i));
}

void Step::repack(const DeviceTensor& from, const DeviceTensor& to) const {
  const int64_t per_word = to.is_packed ? 4 / static_cast<int64_t>(size_of(to.type)) : 1;
  dispatch({shaders::repack,
            {to.type, to.is_packed},
            {to.size()},
            {from.buffer},
            {to.buffer},
            groups_for(ceil_div(to.size(), per_word))});
}

DeviceTensor Step::packed_output(int i) const {
  const Tensor& tensor = placed_.output(i);
  for (int j = 0; j < placed_.input_count(); ++j) {
    if (placed_.has_input(j) && placed_.input(j).raw_data() == tensor.raw_data())
      return operand(Role::kInput, j, tensor);
  }
  return operand(Role::kOutput, i, tensor);
}

void Step::set_output(const DeviceTensor& tensor) const {
  if (is_packed(placed_.output(0).type())) {
    unpacked_outputs_[0] = tensor.reshaped(placed_.output(0).shape());
    return;
  }
  const BufferId target = output().buffer;
  if (tensor.buffer == target || plan_.buffers[target].bytes == 0) return;
  Plan::Buffer& source = plan_.buffers[tensor.buffer];
  if (source.role == Role::kTemporary && source.bytes == plan_.buffers[target].bytes) {
    source = plan_.buffers[target];
  } else {
    plan_.last_copy.emplace(tensor.buffer, target);
  }
}

DeviceTensor Step::temporary(ElementType type, Shape shape) const {
  const int64_t bytes = bindable_bytes(device_, unpacked_type(type), shape);
  return {type, std::move(shape), add_buffer(plan_, {Role::kTemporary, plan_.temporary_count++, bytes})};
}

DeviceTensor Step::constant(const Tensor& value) const {
  if (!is_packed(value.type())) return packed_constant(value);
  return {value.type(), value.shape(), packed_constant(converted(value, unpacked_type(value.type()))).buffer};
}

DeviceTensor Step::packed_constant(const Tensor& value) const {
  plan_.constants.push_back(retained(value).tensor());
  return operand(Role::kConstant, static_cast<int>(plan_.constants.size() - 1), value);
}

BufferId Step::table(const Words& words) const {
  return constant(Tensor::of({std::ssize(words.bits())}, words.bits())).buffer;
}

BufferId Step::fault(FaultDescriber describe) const {
  const BufferId buffer = constant(zeros(ElementType::kUint32, {sizeof(Fault) / 4})).buffer;
  plan_.faults.emplace_back(buffer,
                            [label = source_.label, describe = std::move(describe)](const Fault& fault) {
                              return format("{}: {}", label, describe(fault));
                            });
  return buffer;
}

std::unique_ptr<Binding> Step::bind_as_on_cpu() const {
  std::unique_ptr<Binding> binding;
  source_.kernel.bind(args_, binding);
  return binding;
}

void Step::dispatch(Dispatch dispatch) const {
  dispatch.work = work_of(dispatch, device_);
  if (dispatch.groups > 0) plan_.dispatches.push_back(std::move(dispatch));
}

}  // namespace sardonyx::vulkan
