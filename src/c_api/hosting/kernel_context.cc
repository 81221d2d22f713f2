#include "c_api/hosting/kernel_context.h"

#include <algorithm>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/hosting/libraries.h"
#include "tensor/element_types.h"

using namespace sardonyx;

OrtKernelContext::OrtKernelContext(const Args& args, const c_api::KernelHost& host,
                                   std::span<const ElementType> output_types, const Constants* constants,
                                   OrtSyncStream* stream)
    : args_(args),
      host_(host),
      output_types_(output_types),
      constants_(constants != nullptr && !constants->empty() ? constants : nullptr),
      stream_(stream),
      input_count_(args.input_count()),
      inputs_(args.input_count()),
      outputs_(output_types.size()) {
  if (constants_ != nullptr) input_count_ = std::max(input_count_, constants_->rbegin()->first + 1);
  for (int i = 0; i < args.input_count(); ++i) {
    if (args.has_input(i) && (constants_ == nullptr || !constants_->contains(i)))
      inputs_[i].emplace(args.input_value(i));
  }
}

void OrtKernelContext::compute(FunctionRef<void()> call) {
  try {
    call();
  } catch (const Error&) {
    if (!host_error_) throw;
  }
  if (host_error_) std::rethrow_exception(host_error_);
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    // On the host, C writes elements narrower than a byte to a packed copy.
    if (outputs_[i] && !outputs_[i]->as_destination()) args_.set_output(i, outputs_[i]->unpacked());
  }
}

const Shape* OrtKernelContext::shape_of_output(size_t i) const {
  return i < outputs_.size() && outputs_[i] ? &outputs_[i]->packed().tensor().shape() : nullptr;
}

const OrtValue* OrtKernelContext::input(size_t i) const {
  if (i < inputs_.size() && inputs_[i]) return &*inputs_[i];
  return constants_ != nullptr && constants_->contains(i) ? constants_->at(i).get() : nullptr;
}

OrtValue* OrtKernelContext::output(size_t i, const Shape& shape) {
  if (i >= outputs_.size() || output_types_[i] == ElementType::kUndefined) return nullptr;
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
  table.set<slot::KernelContext_GetLogger>([](Context context) { return &context.host().logger; });
  table.set<slot::KernelContext_ParallelFor>(
      [](Context context, void (*task)(void*, size_t), size_t count, size_t batches, void* state) {
        require(task != nullptr, "The function to run is null.");
        context.parallel_for(count, batches, [&](size_t i) { task(state, i); });
      });
  table.set<slot::KernelContext_GetAllocator>(
      [](Context context, const OrtMemoryInfo& memory) { return &context.host().allocator_for(memory); });
  table.set<slot::KernelContext_GetScratchBuffer>(
      [](Context context, const OrtMemoryInfo& memory, size_t size) {
        OrtAllocator& allocator = context.host().allocator_for(memory);
        const auto on_stream = since(23, allocator, &OrtAllocator::allocate_on_stream);
        if (on_stream == nullptr || context.stream() == nullptr || size == 0)
          return allocate_bytes(allocator, size);
        void* buffer = on_stream(&allocator, size, context.stream());
        if (buffer == nullptr)
          fail(ErrorCode::kRuntime, "Failed to allocate memory: {} bytes were asked for.", size);
        return buffer;
      });
  table.set<slot::KernelContext_GetGPUComputeStream>(
      [](Context context) { return context.stream() != nullptr ? context.stream()->handle() : nullptr; });
  table.set<slot::KernelContext_GetSyncStream>([](Context context) { return context.stream(); });
  table.set<slot::KernelContext_GetPreallocatedOutput>(
      [](Context, size_t /*output*/) -> OrtValue* { return nullptr; });
}
