#include "onnx/node_form.h"

#include <algorithm>
#include <functional>

namespace sardonyx::onnx {
namespace {

using Version = std::vector<OperatorVersion>::const_iterator;

bool has_attribute(const OperatorVersion& version, std::string_view name) {
  return std::ranges::find(version.attribute_names, name) != version.attribute_names.end();
}

/// The sentences that tell what to do about an attribute which `current` lacks.
std::string advice_on(std::string_view name, const std::vector<OperatorVersion>& versions, Version current) {
  for (auto later = current; later != versions.end(); ++later) {
    if (has_attribute(*later, name))
      return format(" It was added at opset {}: export the model for that opset.", later->since);
  }
  for (auto next = current; next != versions.begin(); --next) {
    if (!has_attribute(next[-1], name)) continue;
    const bool moved = next->most_inputs > next[-1].most_inputs && name != "consumed_inputs";
    return format(
        " It {} at opset {}: convert the model with onnx.version_converter, which changes its "
        "nodes along with its opset.",
        moved ? "became an input" : "was removed", next->since);
  }
  const std::vector<std::string>& names = current->attribute_names;
  return names.empty() ? " It takes none." : format("{} It takes {}.", suggestion(name, names), names);
}

/// ONNX Runtime checks no attributes of these: the norms, and what the standard once had as experiments.
constexpr std::string_view kTakeAnyAttribute[] = {
    "LayerNormalization", "SimplifiedLayerNormalization", "Affine", "Crop",      "DynamicSlice",
    "ImageScaler",        "ParametricSoftplus",           "Scale",  "ScaledTanh"};

/// A pool's `auto_pad` overrides its `pads`, but runtimes differ on which counts for a convolution.
void require_one_padding(const AttributeTable& attributes) {
  const auto mode = attributes.find("auto_pad");
  const auto pads = attributes.find("pads");
  if (mode == attributes.end() || pads == attributes.end()) return;
  const std::string_view name = mode->second->text;
  require(name.empty() || name == "NOTSET" || std::ranges::all_of(pads->second->integers, std::logical_not{}),
          "it has both the auto_pad {} and the pads {}. Remove one of them", name, pads->second->integers);
}

}  // namespace

void FormChecker::check(const NodeProto& node, int64_t opset, AttributeTable& attributes) {
  const auto [entry, is_new] = versions_.try_emplace({node.domain, node.op_type});
  if (is_new) entry->second = versions_of(node.domain, node.op_type);
  const std::vector<OperatorVersion>& versions = entry->second;
  // A plugin may keep attributes of its own in what it has compiled.
  if (versions.empty() || node.op_type == "EPContext") return;
  require(opset > 0, "the model imports opset {}, but the first is 1", opset);
  // An operator that only a later opset has can mean nothing but its first form.
  const auto current =
      std::ranges::upper_bound(versions.begin() + 1, versions.end(), opset, {}, &OperatorVersion::since) - 1;

  int64_t inputs = std::ssize(node.inputs);
  while (inputs > 0 && node.inputs[inputs - 1].empty()) --inputs;
  require(inputs <= current->most_inputs, "it has {} inputs, but takes at most {} at opset {}", inputs,
          current->most_inputs, opset);
  if (node.op_type.find("Conv") != std::string_view::npos) require_one_padding(attributes);

  const bool takes_any = std::ranges::count(kTakeAnyAttribute, node.op_type) > 0;
  std::erase_if(attributes, [&](const auto& attribute) {
    const std::string_view name = attribute.first;
    if (has_attribute(*current, name)) return false;
    if (takes_any) return true;
    fail("the operator has no attribute '{}' at opset {}.{}", name, opset,
         advice_on(name, versions, current));
  });
}

}  // namespace sardonyx::onnx
