// The kernels of the pretend GPU. Each shows one thing that a definition can ask of the runtime.

#pragma once

#include <algorithm>
#include <numeric>

#include "device.h"

namespace example {

inline void require(bool holds, const char* message) {
  if (!holds) throw Ort::Exception(message, ORT_INVALID_ARGUMENT);
}

template <class Derived>
struct Kernel : OrtKernelImpl {
  static OrtStatus* create(void* /*state*/, const OrtKernelInfo* /*info*/, OrtKernelImpl** kernel) noexcept {
    return guarded([&] { *kernel = std::make_unique<Derived>().release(); });
  }

 private:
  friend Derived;

  Kernel() : OrtKernelImpl{} {
    ort_version_supported = ORT_API_VERSION;
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) noexcept {
      return guarded([&] { static_cast<const Derived*>(self)->run(Ort::KernelContext(context)); });
    };
    Release = [](OrtKernelImpl* self) noexcept { delete static_cast<Derived*>(self); };
  }
};

/// The second operand may lack the first axes.
struct Add : Kernel<Add> {
  static void run(Ort::KernelContext context) {
    const Operand a(context.GetInput(0)), b(context.GetInput(1));
    require(
        b.shape.size() <= a.shape.size() && std::equal(b.shape.rbegin(), b.shape.rend(), a.shape.rbegin()),
        "The second operand must have the last axes of the first.");
    auto* sum = device_output<float>(context, a.shape);
    queue_of(context).submit([=] {
      for (size_t i = 0; i < a.count; ++i) sum[i] = a.elements[i] + b.elements[i % b.count];
    });
  }
};

/// Packs constant weights, which the runtime may then free.
struct MatMul : Kernel<MatMul> {
  MatMul() {
    PrePackWeight = [](OrtKernelImpl* self, const OrtValue* weight, int input, OrtAllocator* allocator,
                       OrtSharedPrePackedWeightCache*, bool* is_packed) noexcept {
      *is_packed = input == 1;
      return guarded([&] {
        if (*is_packed) static_cast<MatMul*>(self)->pack(Operand(Ort::ConstValue(weight)), allocator);
      });
    };
  }

  /// Column by column.
  void pack(const Operand& b, OrtAllocator* allocator) {
    require(b.shape.size() == 2, "The second operand must be a matrix.");
    const int64_t shape[] = {b.shape[1], b.shape[0]};
    packed = Ort::Value::CreateTensor<float>(allocator, shape, 2);
    float* to = flipped(packed.GetTensorMutableData<float>());
    const size_t depth = b.shape[0], columns = b.shape[1];
    Queue::of_device().submit([=] {
      for (size_t i = 0; i < b.count; ++i) to[i % columns * depth + i / columns] = b.elements[i];
    });
    Ort::ThrowOnError(Queue::of_device().finish());
  }

  void run(Ort::KernelContext context) const {
    const bool is_packed = static_cast<const OrtValue*>(packed) != nullptr;
    const Operand a(context.GetInput(0)), b(is_packed ? packed.GetConst() : context.GetInput(1));
    require(a.shape.size() == 2 && b.shape.size() == 2 && a.shape[1] == b.shape[is_packed ? 1 : 0],
            "The operands must be matrices of one depth.");
    const int64_t rows = a.shape[0], depth = a.shape[1], columns = b.shape[is_packed ? 0 : 1];
    auto* product = device_output<float>(context, {rows, columns});
    queue_of(context).submit([=] {
      for (int64_t i = 0; i < rows * columns; ++i) {
        const int64_t row = i / columns, column = i % columns;
        product[i] = 0;
        for (int64_t k = 0; k < depth; ++k)
          product[i] +=
              a.elements[row * depth + k] * b.elements[is_packed ? column * depth + k : k * columns + column];
      }
    });
  }

  Ort::Value packed{nullptr};
};

/// Reads its second input on the host, and may be given its first as its output.
struct Reshape : Kernel<Reshape> {
  static void run(Ort::KernelContext context) {
    const Ort::ConstValue input = context.GetInput(0), sizes = context.GetInput(1);
    const Operand x(input);
    const auto* first = sizes.GetTensorData<int64_t>();
    std::vector<int64_t> shape(first, first + sizes.GetTensorTypeAndShapeInfo().GetElementCount());
    const int64_t product = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    if (product < 0)
      std::replace(shape.begin(), shape.end(), int64_t{-1}, static_cast<int64_t>(x.count) / -product);
    const Ort::UnownedValue output = context.GetOutput(0, shape);
    require(output.GetTensorSizeInBytes() == input.GetTensorSizeInBytes(),
            "The shape must have as many elements.");
    if (output.GetTensorRawData() != input.GetTensorRawData()) copy(input, output);
  }
};

/// To int64, which this device lacks, so it writes its output on the host.
struct Cast : Kernel<Cast> {
  static void run(Ort::KernelContext context) {
    const Operand x(context.GetInput(0));
    auto* y = context.GetOutput(0, x.shape).GetTensorMutableData<int64_t>();
    queue_of(context).submit([=] {
      std::transform(x.elements, x.elements + x.count, y,
                     [](float real) { return static_cast<int64_t>(real); });
    });
  }
};

/// ONNX Runtime inserts these between the host's nodes and the device's. Sardonyx uses the data transfer.
struct Memcpy : Kernel<Memcpy> {
  static void run(Ort::KernelContext context) {
    const Ort::ConstValue input = context.GetInput(0);
    copy(input, context.GetOutput(0, input.GetTensorTypeAndShapeInfo().GetShape()));
  }
};

inline Ort::KernelRegistry make_registry(const char* provider) {
  const auto tensor_of = [](ONNXTensorElementDataType element) {
    const OrtDataType* type = nullptr;
    Ort::ThrowOnError(Ort::GetEpApi().GetTensorDataType(element, &type));
    return type;
  };
  const OrtDataType* floats = tensor_of(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  const OrtDataType* integers = tensor_of(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  // The versions are the opsets that changed the operator.
  const auto define = [&](const char* op, int first, int last) {
    Ort::KernelDefBuilder kernel;
    kernel.SetOperatorType(op).SetDomain("").SetSinceVersion(first, last).SetExecutionProvider(provider);
    return kernel;
  };
  Ort::KernelRegistry registry;
  const auto add = [&](Ort::KernelDefBuilder& kernel, OrtKernelCreateFunc create) {
    Ort::ThrowOnError(registry.AddKernel(kernel.Build(), create, nullptr));
  };
  add(define("Add", 13, 14).AddTypeConstraint("T", floats), Add::create);
  add(define("MatMul", 9, 13).AddTypeConstraint("T", floats), MatMul::create);
  add(define("Reshape", 13, 21)
          .AddTypeConstraint("T", floats)
          .SetInputMemType(1, OrtMemTypeCPUInput)
          .AddInputOutputAlias(0, 0),
      Reshape::create);
  add(define("Cast", 13, 21)
          .AddTypeConstraint("T1", floats)
          .AddTypeConstraint("T2", integers)
          .SetOutputMemType(0, OrtMemTypeCPUOutput),
      Cast::create);
  add(define("MemcpyFromHost", 1, 1).SetInputMemType(0, OrtMemTypeCPUInput), Memcpy::create);
  add(define("MemcpyToHost", 1, 1).SetOutputMemType(0, OrtMemTypeCPUOutput), Memcpy::create);
  // The runtime steers control flow, and offers the nodes inside like any others.
  add(define("If", 13, 21).SetInputMemType(0, OrtMemTypeCPUInput),
      [](void*, const OrtKernelInfo* info, OrtKernelImpl** kernel) {
        return Ort::GetEpApi().CreateIfKernel(info, kernel);
      });
  return registry;
}

}  // namespace example
