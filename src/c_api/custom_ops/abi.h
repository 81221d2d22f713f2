#pragma once

// The structure that describes a custom operator. Its layout is ONNX Runtime's, up to the last member that
// Sardonyx reads. It ends with the members of its own `version`, so read any member that has a version beside
// it through `since`.

#include <cstddef>
#include <cstdint>

#include "c_api/type_info.h"

struct OrtApi;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtShapeInferContext;
struct OrtStatus;

enum class OrtCustomOpInputOutputCharacteristic : int { kRequired, kOptional, kVariadic };

struct OrtCustomOp {
  using Count = size_t (*)(const OrtCustomOp* self);
  using TypeAt = ONNXTensorElementDataType (*)(const OrtCustomOp* self, size_t index);
  using CharacteristicAt = OrtCustomOpInputOutputCharacteristic (*)(const OrtCustomOp* self, size_t index);
  using Number = int (*)(const OrtCustomOp* self);

  std::uint32_t version;
  void* (*create)(const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info);
  const char* (*name)(const OrtCustomOp* self);
  const char* (*provider)(const OrtCustomOp* self);
  TypeAt input_type;
  Count input_count;
  TypeAt output_type;
  Count output_count;
  void (*compute)(void* kernel, OrtKernelContext* context);
  void (*destroy)(void* kernel);
  // 8
  CharacteristicAt input_characteristic;
  CharacteristicAt output_characteristic;
  // 13
  void (*unread_input_memory)();
  // 14
  Number least_variadic_inputs;
  Number variadic_inputs_are_alike;
  Number least_variadic_outputs;
  Number variadic_outputs_are_alike;
  // 16
  OrtStatus* (*create_with_status)(const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info,
                                   void** kernel);
  OrtStatus* (*compute_with_status)(void* kernel, OrtKernelContext* context);
  // 17
  OrtStatus* (*infer_shapes)(const OrtCustomOp* self, OrtShapeInferContext* context);
  Number first_opset;
  Number last_opset;
};
