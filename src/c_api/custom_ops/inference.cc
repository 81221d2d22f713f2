#include "c_api/custom_ops/inference.h"

#include <algorithm>
#include <map>

#include "c_api/api.h"
#include "c_api/hosting/attributes.h"
#include "c_api/hosting/libraries.h"
#include "tensor/shapes.h"

/// C passes it as a constant, though the library writes to it.
struct OrtShapeInferContext {
  mutable std::vector<OrtTensorTypeAndShapeInfo> inputs;
  mutable std::map<std::string, OrtOpAttr, std::less<>> attributes_read;
  mutable std::vector<sardonyx::Type> outputs;
  /// The inputs' open sizes, by the names under which the library sees them.
  std::map<std::string, sardonyx::Dim> sizes;
  const sardonyx::Attributes* attributes = nullptr;
};

namespace sardonyx::custom_ops {
namespace {

using Context = const OrtShapeInferContext&;

/// Sizes that the model names alike may differ, so each gets a name of its own.
void add_input(OrtShapeInferContext& context, const Type& type) {
  OrtTensorTypeAndShapeInfo& info = context.inputs.emplace_back(tensor_info_for(type));
  for (size_t axis = 0; axis < info.names.size(); ++axis) {
    const Dim& size = (*type.shape)[axis];
    if (size.is_number() || size.is_unknown()) continue;
    while (context.sizes.try_emplace(info.names[axis], size).first->second != size) info.names[axis] += '\'';
  }
}

void set_output(Context context, size_t index, const OrtTensorTypeAndShapeInfo& info) {
  // A function may describe an optional output that this node lacks.
  if (index >= context.outputs.size()) return;
  require(std::ssize(info.sizes) <= kMaxRank, "A rank of {} exceeds the limit of {}.", info.sizes.size(),
          kMaxRank);
  Dims shape(info.sizes.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto named = context.sizes.find(info.names[axis]); named != context.sizes.end()) {
      shape[axis] = named->second;
    } else if (info.names[axis].empty() && info.sizes[axis] >= 0) {
      shape[axis] = info.sizes[axis];
    }
  }
  context.outputs[index] = Type::tensor(info.element, std::move(shape));
}

const OrtOpAttr* find_attribute(Context context, std::string_view name) {
  const auto& entries = context.attributes->entries();
  const auto entry = std::ranges::find(entries, name, &Attributes::Entry::first);
  require(entry != entries.end(), "The node has no attribute '{}'.", name);
  return &context.attributes_read.try_emplace(entry->first, OrtOpAttr{entry->first, entry->second})
              .first->second;
}

/// A status is neither read nor released: ONNX Runtime's wrapper for such functions returns one that it has
/// released already.
bool succeeds(decltype(OrtCustomOp::infer_shapes) infer, const OrtCustomOp& op,
              OrtShapeInferContext& context) {
  try {
    return infer(&op, &context) == nullptr;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

OrtTensorTypeAndShapeInfo tensor_info_for(const Type& type) {
  OrtTensorTypeAndShapeInfo info{type.element, type.shape.has_value()};
  for (const Dim& size : type.shape.value_or(Dims())) {
    info.sizes.push_back(size.is_number() ? size.number() : -1);
    info.names.push_back(size.is_number() || size.is_unknown() ? "" : to_text(size));
  }
  return info;
}

std::vector<Type> ask_for_outputs(const Overload& overload, std::span<const Type* const> inputs,
                                  const Attributes& attributes, size_t output_count) {
  OrtShapeInferContext context;
  context.outputs.resize(output_count);
  const auto infer = c_api::since(17, *overload.op, &OrtCustomOp::infer_shapes);
  if (infer == nullptr) return context.outputs;
  context.attributes = &attributes;
  for (const Type* input : inputs) add_input(context, input != nullptr ? *input : Type());
  // It may not cope with what is unknown here, and the kernel needs none of its answers.
  if (!succeeds(infer, *overload.op, context)) return std::vector<Type>(output_count);
  // Libraries take an unknown rank for a scalar's.
  if (std::ranges::any_of(inputs, [](const Type* input) { return input != nullptr && !input->shape; })) {
    for (Type& output : context.outputs) output.shape.reset();
  }
  return context.outputs;
}

void set_inference_slots(c_api::Table& table) {
  namespace slot = c_api::slot;
  table.set<slot::ShapeInferContext_GetInputCount>([](Context context) { return context.inputs.size(); });
  table.set<slot::ShapeInferContext_GetInputTypeShape>([](Context context, size_t index) {
    require(index < context.inputs.size(), "The node has no input {}.", index);
    return &context.inputs[index];
  });
  table.set<slot::ShapeInferContext_GetAttribute, find_attribute>();
  table.set<slot::ShapeInferContext_SetOutputTypeShape, set_output>();
}

}  // namespace sardonyx::custom_ops
