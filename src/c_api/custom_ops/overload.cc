#include "c_api/custom_ops/overload.h"

#include <algorithm>

#include "c_api/api.h"
#include "c_api/hosting/libraries.h"
#include "providers/cpu/cpu_provider.h"
#include "tensor/element_types.h"

namespace sardonyx::custom_ops {
namespace {

using c_api::since;
using Characteristic = OrtCustomOpInputOutputCharacteristic;

/// The members of an `OrtCustomOp` that describe its inputs, or its outputs.
struct Side {
  OrtCustomOp::Count count;
  OrtCustomOp::TypeAt type;
  OrtCustomOp::CharacteristicAt characteristic;
  OrtCustomOp::Number least_variadic;
  OrtCustomOp::Number are_alike;
};

Parameters read_parameters(const OrtCustomOp& op, const Side& side) {
  require(side.count != nullptr && side.type != nullptr, "a function that gives its types is null");
  Parameters parameters;
  for (size_t i = 0, count = side.count(&op); i < count; ++i) {
    require(!parameters.is_variadic, "only its last input or output may be variadic");
    const ONNXTensorElementDataType type = side.type(&op, i);
    const Characteristic kind =
        side.characteristic != nullptr ? side.characteristic(&op, i) : Characteristic::kRequired;
    parameters.list.push_back(
        {type == ONNXTensorElementDataType{} ? ElementType::kUndefined : c_api::from_c(type),
         kind == Characteristic::kOptional});
    parameters.is_variadic = kind == Characteristic::kVariadic;
  }
  if (!parameters.is_variadic) return parameters;
  if (side.least_variadic != nullptr) parameters.least_variadic = std::max(side.least_variadic(&op), 0);
  if (side.are_alike != nullptr) parameters.are_alike = side.are_alike(&op) != 0;
  return parameters;
}

bool agree(ElementType a, ElementType b) {
  return a == b || a == ElementType::kUndefined || b == ElementType::kUndefined;
}

std::vector<std::string> texts_of(const Parameters& parameters) {
  std::vector<std::string> texts;
  for (const auto& [type, is_optional] : parameters.list) {
    const std::string name(type == ElementType::kUndefined ? "any" : name_of(type));
    texts.push_back(is_optional ? format("[{}]", name) : name);
  }
  if (parameters.is_variadic) texts.back() += "...";
  return texts;
}

}  // namespace

bool Parameters::allows_count(size_t count) const {
  if (is_variadic && least_variadic > 0) return count >= list.size() - 1 + least_variadic;
  const std::span fixed = std::span(list).first(list.size() - (is_variadic ? 1 : 0));
  if (count > fixed.size()) return is_variadic;
  return std::ranges::all_of(fixed.subspan(count), &One::is_optional);
}

Overload::Overload(const OrtCustomOp& described) : op(&described) {
  const char* given_name = op->name != nullptr ? op->name(op) : nullptr;
  require(given_name != nullptr && *given_name != '\0', "A custom operator has no name.");
  name = given_name;
  try {
    require(op->version <= c_api::kApiVersion,
            "it was built for version {} of ONNX Runtime's API, but Sardonyx has 1 to {}", op->version,
            c_api::kApiVersion);
    require(op->create != nullptr || since(16, *op, &OrtCustomOp::create_with_status) != nullptr,
            "its CreateKernel is null");
    require(op->compute != nullptr || since(16, *op, &OrtCustomOp::compute_with_status) != nullptr,
            "its KernelCompute is null");
    inputs = read_parameters(
        *op, {op->input_count, op->input_type, since(8, *op, &OrtCustomOp::input_characteristic),
              since(14, *op, &OrtCustomOp::least_variadic_inputs),
              since(14, *op, &OrtCustomOp::variadic_inputs_are_alike)});
    outputs = read_parameters(
        *op, {op->output_count, op->output_type, since(8, *op, &OrtCustomOp::output_characteristic),
              since(14, *op, &OrtCustomOp::least_variadic_outputs),
              since(14, *op, &OrtCustomOp::variadic_outputs_are_alike)});
  } catch (const Error& error) {
    fail("The custom operator {} cannot be used: {}.", name, error.what());
  }
  const char* given_provider = op->provider != nullptr ? op->provider(op) : nullptr;
  provider = given_provider != nullptr ? given_provider : kCpuProviderName;
  if (const auto first = since(17, *op, &OrtCustomOp::first_opset)) first_opset = first(op);
  if (const auto last = since(17, *op, &OrtCustomOp::last_opset)) last_opset = last(op);
}

bool Overload::takes(std::span<const Type* const> given, size_t output_count) const {
  if (!inputs.allows_count(given.size()) || !outputs.allows_count(output_count)) return false;
  ElementType variadic = ElementType::kUndefined;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == nullptr) {
      if (!inputs.at(i).is_optional) return false;
      continue;
    }
    if (!given[i]->is_tensor()) return false;
    if (inputs.is_mixed(i)) continue;
    if (!agree(given[i]->element, inputs.at(i).type)) return false;
    if (i + 1 >= inputs.list.size() && !agree(given[i]->element, std::exchange(variadic, given[i]->element)))
      return false;
  }
  return true;
}

std::string to_text(const Overload& overload) {
  return format("({}) -> ({})", texts_of(overload.inputs), texts_of(overload.outputs));
}

}  // namespace sardonyx::custom_ops
