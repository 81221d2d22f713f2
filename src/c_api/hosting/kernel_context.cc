#include "c_api/hosting/kernel_context.h"

#include <algorithm>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "tensor/element_types.h"

using namespace sardonyx;

OrtKernelContext::OrtKernelContext(const Args& args, const OrtLogger& logger,
                                   std::span<const ElementType> output_types,
                                   std::span<const OrtValue> constants)
    : args_(args),
      logger_(logger),
      output_types_(output_types),
      constants_(constants),
      inputs_(args.input_count()),
      outputs_(args.output_count()) {
  for (int i = 0; i < args.input_count(); ++i) {
    if (args.has_input(i)) inputs_[i].emplace(args.input_value(i));
  }
}

void OrtKernelContext::compute(FunctionRef<void()> call) {
  try {
    call();
  } catch (const Error&) {
    if (!host_error_) throw;
  }
  if (host_error_) std::rethrow_exception(host_error_);
  for (int i = 0; i < args_.output_count(); ++i) {
    // C writes elements narrower than a byte to a packed copy.
    if (outputs_[i] && !outputs_[i]->as_destination()) args_.set_output(i, outputs_[i]->unpacked());
  }
}

const Shape* OrtKernelContext::shape_of_output(size_t i) const {
  return outputs_[i] ? &outputs_[i]->packed().tensor().shape() : nullptr;
}

const OrtValue* OrtKernelContext::input(size_t i) const {
  if (i < inputs_.size()) return inputs_[i] ? &*inputs_[i] : nullptr;
  i -= inputs_.size();
  return i < constants_.size() ? &constants_[i] : nullptr;
}

OrtValue* OrtKernelContext::output(size_t i, const Shape& shape) {
  if (i >= outputs_.size()) return nullptr;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    fail(ErrorCode::kFail, "Output {} cannot have the shape {}.", i, shape);
  const std::scoped_lock lock(mutex_);
  if (const Shape* earlier = shape_of_output(i)) {
    if (*earlier != shape)
      fail(ErrorCode::kFail, "Output {} has the shape {} already, and cannot become {}.", i, *earlier, shape);
    return &*outputs_[i];
  }
  try {
    return &outputs_[i].emplace(args_.allocate(static_cast<int>(i), output_types_[i], shape));
  } catch (...) {
    host_error_ = std::current_exception();
    throw;
  }
}

void OrtKernelContext::parallel_for(size_t count, size_t batches, FunctionRef<void(size_t)> task) const {
  if (count == 0 || is_in_parallel_.exchange(true)) {
    for (size_t i = 0; i < count; ++i) task(i);
    return;
  }
  batches = batches == 0 ? count : std::min(batches, count);
  const auto begin = [&](size_t batch) { return count / batches * batch + std::min(batch, count % batches); };
  try {
    args_.workspace().parallel_for(static_cast<int64_t>(batches), [&](int64_t batch, Workspace&) {
      for (size_t i = begin(batch); i < begin(batch + 1); ++i) task(i);
    });
    is_in_parallel_ = false;
  } catch (...) {
    is_in_parallel_ = false;
    const std::scoped_lock lock(mutex_);
    host_error_ = std::current_exception();
    throw;
  }
}

void c_api::set_kernel_context_slots(Table& table) {
  using Context = const OrtKernelContext&;
  table.set<slot::KernelContext_GetInputCount>([](Context context) { return context.input_count(); });
  table.set<slot::KernelContext_GetOutputCount>([](Context context) { return context.output_count(); });
  table.set<slot::KernelContext_GetInput>([](Context context, size_t i) { return context.input(i); });
  table.set<slot::KernelContext_GetOutput>(
      [](OrtKernelContext& context, size_t i, const int64_t* sizes, size_t rank) {
        const std::span shape = array_of(sizes, rank, "sizes");
        return context.output(i, {shape.begin(), shape.end()});
      });
  table.set<slot::KernelContext_GetLogger>([](Context context) { return &context.logger(); });
  table.set<slot::KernelContext_ParallelFor>(
      [](Context context, void (*task)(void*, size_t), size_t count, size_t batches, void* state) {
        require(task != nullptr, "The function to run is null.");
        context.parallel_for(count, batches, [&](size_t i) { task(state, i); });
      });
  table.set<slot::KernelContext_GetAllocator>([](Context, const OrtMemoryInfo& memory) {
    require_host_memory(memory);
    return &default_allocator();
  });
  table.set<slot::KernelContext_GetScratchBuffer>([](Context, const OrtMemoryInfo& memory, size_t size) {
    require_host_memory(memory);
    return allocate_bytes(default_allocator(), size);
  });
  // Null is ONNX Runtime's answer too, for a provider whose tensors lie in host memory.
  table.set<slot::KernelContext_GetGPUComputeStream>([](Context) -> void* { return nullptr; });
  table.set<slot::KernelContext_GetSyncStream>([](Context) -> OrtSyncStream* { return nullptr; });
  table.set<slot::KernelContext_GetPreallocatedOutput>(
      [](Context, size_t /*output*/) -> OrtValue* { return nullptr; });
}
