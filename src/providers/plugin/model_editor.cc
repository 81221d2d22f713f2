// The part of the model editor with which plugins make their EPContext nodes.

#include "c_api/arguments.h"
#include "c_api/refused_apis.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/slots.h"

namespace sardonyx::plugin {
namespace {

/// It takes the attributes over, and clears the caller's pointers to them.
OrtNode* create_node(std::string_view op, const char* domain, const char* name, const char* const* inputs,
                     size_t input_count, const char* const* outputs, size_t output_count,
                     OrtOpAttr** attributes, size_t attribute_count) {
  auto node = std::make_unique<OrtNode>();
  node->op = op;
  node->domain = domain != nullptr && domain != std::string_view("ai.onnx") ? domain : "";
  node->name = name != nullptr ? name : "";
  const auto value_named = [&](const char* text) -> const OrtValueInfo* {
    if (*text == '\0') return nullptr;
    OrtValueInfo& value = *node->own_values.emplace_back(std::make_unique<OrtValueInfo>());
    value.name = text;
    return &value;
  };
  for (const char* input : c_api::array_without_nulls(inputs, input_count, "input names"))
    node->inputs.push_back(value_named(input));
  for (const char* output : c_api::array_without_nulls(outputs, output_count, "output names"))
    node->outputs.push_back(value_named(output));
  for (OrtOpAttr*& attribute : c_api::array_without_nulls(attributes, attribute_count, "attributes")) {
    const std::unique_ptr<OrtOpAttr> owned(std::exchange(attribute, nullptr));
    node->attributes.push_back(std::move(*owned));
  }
  return node.release();
}

}  // namespace

const c_api::Table& model_editor_table() {
  static const c_api::Table* const table = [] {
    const std::span refusals = c_api::model_editor_refusals();
    auto* made = new c_api::Table({refusals.begin(), refusals.end()});
    made->set<kCreateNodeSlot, create_node>();
    return made;
  }();
  return *table;
}

}  // namespace sardonyx::plugin
