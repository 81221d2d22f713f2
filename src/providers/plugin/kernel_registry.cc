#include "providers/plugin/kernel_registry.h"

#include <algorithm>
#include <array>

#include "c_api/arguments.h"
#include "c_api/hosting/kernel_info.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/slots.h"
#include "session/config/config.h"

struct OrtDataType {
  sardonyx::ElementType element;
};
struct OrtKernelDefBuilder : OrtKernelDef {};
struct OrtLoopKernelHelper;
struct OrtScanKernelHelper;

namespace sardonyx::plugin {
namespace {

/// A kernel whose range has no end was written for one version, and cannot know what later ones mean.
bool has_version(const OrtKernelDef& kernel, int version) {
  const bool is_open = kernel.last == std::numeric_limits<int>::max();
  return version == kernel.first || (!is_open && version > kernel.first && version <= kernel.last);
}

/// Empty if the kernel takes the node's types.
std::string objection_to_types(const OrtKernelDef& kernel, const OrtNode& node) {
  const size_t arrow = node.type_parameters.find('>');
  std::set<std::string_view> known;
  for (const bool are_outputs : {false, true}) {
    const std::vector<std::string_view> parameters = split(
        are_outputs ? node.type_parameters.substr(arrow + 1) : node.type_parameters.substr(0, arrow), " ");
    known.insert(parameters.begin(), parameters.end());
    const std::vector<const OrtValueInfo*>& values = are_outputs ? node.outputs : node.inputs;
    for (size_t i = 0; i < values.size() && !parameters.empty(); ++i) {
      const auto allowed = kernel.types.find(parameters[std::min(i, parameters.size() - 1)]);
      if (values[i] == nullptr || allowed == kernel.types.end()) continue;
      const OrtTypeInfo& type = values[i]->type;
      if (type.kind != ONNXType::kTensor || !allowed->second.contains(type.tensor.element))
        return format("the plugin has no kernel of it for {}", notation_of(values[i]->source->type));
    }
  }
  for (const auto& [parameter, types] : kernel.types) {
    if (!known.contains(parameter))
      return format("the plugin's kernel constrains the type '{}', which the operator lacks", parameter);
  }
  return {};
}

const OrtDataType* data_type(ONNXTensorElementDataType element) {
  static constexpr auto kTypes = [] {
    std::array<OrtDataType, 64> types{};
    for (size_t i = 0; i < types.size(); ++i) types[i].element = static_cast<ElementType>(i);
    return types;
  }();
  return &kTypes.at(static_cast<size_t>(c_api::from_c(element)));
}

template <std::map<size_t, OrtMemType> OrtKernelDef::* kMemory>
OrtMemType memory_type(const OrtKernelDef& kernel, size_t position) {
  const auto found = (kernel.*kMemory).find(position);
  return found != (kernel.*kMemory).end() ? found->second : OrtMemType::kDefault;
}

/// An alias only allows the host to give an output its input's memory. Sardonyx does so for every operator
/// that is a view or appends to a cache, whether or not the kernel says that it may.
void allow_aliases(OrtKernelDefBuilder& /*builder*/, const int* inputs, const int* outputs, size_t count) {
  c_api::array_of(inputs, count, "inputs");
  c_api::array_of(outputs, count, "outputs");
}

/// These helpers hand a node back to the host. Sardonyx keeps such nodes from the start, and offers their
/// subgraphs, so no kernel is ever created for one.
template <class... Helper>
OrtKernelImpl* control_flow_kernel(const OrtKernelInfo& info, Helper*... /*helper*/) {
  fail("The node '{}' is {}, which has no subgraphs.", info.name, info.op);
}

void set_builder_slots(c_api::Table& table) {
  using Builder = OrtKernelDefBuilder&;
  table.set<ep_slot::CreateKernelDefBuilder>([] { return new OrtKernelDefBuilder; });
  table.set<ep_slot::ReleaseKernelDefBuilder, c_api::release<OrtKernelDefBuilder>>();
  table.set<ep_slot::KernelDefBuilder_SetOperatorType>(
      [](Builder kernel, std::string_view op) { kernel.op = op; });
  table.set<ep_slot::KernelDefBuilder_SetDomain>(
      [](Builder kernel, std::string_view domain) { kernel.domain = domain == "ai.onnx" ? "" : domain; });
  table.set<ep_slot::KernelDefBuilder_SetSinceVersion>([](Builder kernel, int first, int last) {
    kernel.first = first;
    kernel.last = last;
  });
  table.set<ep_slot::KernelDefBuilder_SetExecutionProvider>(
      [](Builder kernel, std::string_view provider) { kernel.provider = provider; });
  table.set<ep_slot::KernelDefBuilder_SetInputMemType>(
      [](Builder kernel, size_t input, OrtMemType type) { kernel.input_memory[input] = type; });
  table.set<ep_slot::KernelDefBuilder_SetOutputMemType>(
      [](Builder kernel, size_t output, OrtMemType type) { kernel.output_memory[output] = type; });
  table.set<ep_slot::KernelDefBuilder_AddTypeConstraint>(
      [](Builder kernel, std::string_view parameter, const OrtDataType* const* types, size_t count) {
        std::set<ElementType>& allowed = kernel.types[std::string(parameter)] = {};
        for (const OrtDataType* type : c_api::array_without_nulls(types, count, "types"))
          allowed.insert(type->element);
      });
  table.set<ep_slot::KernelDefBuilder_AddInputOutputAliases, allow_aliases>();
  table.set<ep_slot::KernelDefBuilder_AddInputOutputMutableAliases, allow_aliases>();
  table.set<ep_slot::KernelDefBuilder_Build>([](Builder kernel) { return new OrtKernelDef(kernel); });
  table.set<ep_slot::GetTensorDataType, data_type>();
}

void set_definition_slots(c_api::Table& table) {
  using Definition = const OrtKernelDef&;
  table.set<ep_slot::ReleaseKernelDef, c_api::release<OrtKernelDef>>();
  table.set<ep_slot::KernelDef_GetOperatorType>([](Definition kernel) { return kernel.op.c_str(); });
  table.set<ep_slot::KernelDef_GetDomain>([](Definition kernel) { return kernel.domain.c_str(); });
  table.set<ep_slot::KernelDef_GetExecutionProvider>(
      [](Definition kernel) { return kernel.provider.c_str(); });
  table.set<ep_slot::KernelDef_GetSinceVersion>([](Definition kernel, int& first, int& last) {
    first = kernel.first;
    last = kernel.last;
  });
  table.set<ep_slot::KernelDef_GetInputMemType, memory_type<&OrtKernelDef::input_memory>>();
  table.set<ep_slot::KernelDef_GetOutputMemType, memory_type<&OrtKernelDef::output_memory>>();
}

}  // namespace

void set_kernel_registry_slots(c_api::Table& table) {
  set_builder_slots(table);
  set_definition_slots(table);

  table.set<ep_slot::CreateKernelRegistry>([] { return new OrtKernelRegistry; });
  table.set<ep_slot::ReleaseKernelRegistry, c_api::release<OrtKernelRegistry>>();
  table.set<ep_slot::KernelRegistry_AddKernel>(
      [](OrtKernelRegistry& registry, const OrtKernelDef& kernel, CreateKernel create, void* state) {
        require(create != nullptr, "The function that creates the kernel of {} is null.", kernel.op);
        registry.entries.emplace(std::pair(kernel.domain, kernel.op),
                                 OrtKernelRegistry::Entry{kernel, create, state});
      });
  table.set<ep_slot::KernelInfo_GetEp>([](const OrtKernelInfo& info) {
    require(info.host->provider != nullptr, "The node '{}' is a custom operator, and on no plugin.",
            info.name);
    return info.host->provider;
  });
  table.set<ep_slot::CreateIfKernel, control_flow_kernel<>>();
  table.set<ep_slot::CreateLoopKernel, control_flow_kernel<OrtLoopKernelHelper>>();
  table.set<ep_slot::CreateScanKernel, control_flow_kernel<OrtScanKernelHelper>>();
  table.set<ep_slot::ReleaseKernelImpl>([](OrtKernelImpl* kernel) {
    if (kernel != nullptr && kernel->release != nullptr) kernel->release(kernel);
  });
}

}  // namespace sardonyx::plugin

const OrtKernelRegistry::Entry* OrtKernelRegistry::find(const OrtNode& node, std::string& why_not) const {
  auto [entry, end] = entries.equal_range({node.domain, node.op});
  why_not = entry == end
                ? "the plugin has no kernel for it"
                : sardonyx::format("the plugin has no kernel for its version {}", node.since_version);
  for (; entry != end; ++entry) {
    if (!sardonyx::plugin::has_version(entry->second.definition, node.since_version)) continue;
    why_not = sardonyx::plugin::objection_to_types(entry->second.definition, node);
    if (why_not.empty()) return &entry->second;
  }
  return nullptr;
}
