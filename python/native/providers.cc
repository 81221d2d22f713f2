#include "providers.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/log.h"
#include "descriptions.h"
#include "gil.h"
#include "providers/devices/memories.h"
#include "providers/partition/placement.h"
#include "sardonyx/registration.h"

namespace sardonyx::python {
namespace {

using namespace nb::literals;
using Entries = std::map<std::string, std::string>;

nb::dict describe_entries(const Entries& entries) {
  nb::dict fields;
  for (const auto& [key, value] : entries) fields[text(key)] = text(value);
  return fields;
}

nb::dict describe_hardware(const HardwareDevice& hardware) {
  nb::dict fields;
  fields["type"] = static_cast<int>(hardware.type);
  fields["vendor_id"] = hardware.vendor_id;
  fields["vendor"] = text(hardware.vendor);
  fields["device_id"] = hardware.device_id;
  fields["metadata"] = describe_entries(hardware.metadata);
  return fields;
}

nb::object describe_memory(const MemoryKind& kind) {
  return nb::make_tuple(text(kind.name), static_cast<int>(kind.type), kind.vendor_id, kind.device_id);
}

std::optional<MemoryKind> memory_from(nb::handle fields) {
  if (fields.is_none()) return std::nullopt;
  return MemoryKind{nb::cast<std::string>(fields[0]), static_cast<DeviceType>(nb::cast<int>(fields[1])),
                    nb::cast<std::uint32_t>(fields[2]), nb::cast<int>(fields[3])};
}

nb::dict describe_device(const ProviderDevice& device) {
  nb::dict fields;
  fields["ep_name"] = text(device.provider);
  fields["ep_vendor"] = text(device.provider_vendor);
  fields["ep_metadata"] = describe_entries(device.metadata);
  fields["ep_options"] = describe_entries(device.options);
  fields["device"] = describe_hardware(device.hardware);
  fields["index"] = device.index;
  fields["is_software"] = device.is_software;
  fields["memory"] = device.memory ? describe_memory(*device.memory) : nb::none();
  return fields;
}

ProviderDevice device_from(const nb::dict& fields) {
  const nb::object hardware = fields["device"];
  return {nb::cast<std::string>(fields["ep_name"]),
          nb::cast<std::string>(fields["ep_vendor"]),
          {static_cast<DeviceType>(nb::cast<int>(hardware["type"])),
           nb::cast<std::uint32_t>(hardware["vendor_id"]), nb::cast<std::uint32_t>(hardware["device_id"]),
           nb::cast<std::string>(hardware["vendor"]), nb::cast<Entries>(hardware["metadata"])},
          nb::cast<size_t>(fields["index"]),
          nb::cast<bool>(fields["is_software"]),
          nb::cast<Entries>(fields["ep_metadata"]),
          nb::cast<Entries>(fields["ep_options"]),
          memory_from(fields.attr("get")("memory"))};
}

void add_provider(Options& options, const std::string& name, const Entries& entries,
                  const std::vector<nb::dict>& devices) {
  ProviderChoice choice{name, entries};
  for (const nb::dict& device : devices) choice.devices.push_back(device_from(device));
  options.providers.push_back(std::move(choice));
}

/// The engine copies options without the GIL, so this holds no reference: `options` keeps `select` alive, and
/// the engine calls it only while a model is loaded with them.
void set_selector(Options& options, nb::handle select) {
  options.device_selector = [select](std::span<const ProviderDevice> devices, const Entries& metadata) {
    const nb::gil_scoped_acquire held;
    return nb::cast<std::vector<size_t>>(
        select(list_of(devices, describe_device), describe_entries(metadata), kMostSelectedDevices));
  };
}

nb::list list_unserved() {
  return list_of(without_gil(unserved_devices), [](const UnservedDevice& device) {
    return nb::make_tuple(describe_hardware(device.hardware), text(device.reason));
  });
}

void register_provider(Registration* self, const std::string& name, const Entries& options,
                       const std::optional<std::vector<std::string>>& only_models,
                       const std::vector<std::string>& exclude_models, bool first, bool needs_static_shapes,
                       const Entries& config, const std::string& origin) {
  const auto position = first ? ScopedProvider::Position::kFirst : ScopedProvider::Position::kBeforeCpu;
  new (self) Registration(
      {{name, options}, only_models, exclude_models, position, needs_static_shapes, config, origin});
}

nb::dict describe_node(const NodePlacement& node) {
  nb::dict fields;
  fields["name"] = text(node.name);
  fields["op_type"] = text(node.op_type);
  fields["provider"] = text(node.provider);
  fields["reason"] = text(node.reason);
  fields["domain"] = text(node.domain);
  fields["subgraph"] = text(node.subgraph);
  fields["partition"] = node.partition;
  return fields;
}

nb::dict describe_copy(const DeviceCopy& copy) {
  nb::dict fields;
  fields["value"] = text(copy.value);
  fields["type"] = text(copy.type);
  fields["bytes"] = copy.bytes;
  fields["source"] = text(copy.from);
  fields["target"] = text(copy.to);
  fields["partition"] = copy.partition;
  return fields;
}

nb::dict describe_entry(const ConfigEntry& entry) {
  nb::dict fields;
  fields["key"] = text(entry.key);
  fields["value"] = text(entry.value);
  fields["origin"] = text(entry.origin);
  return fields;
}

}  // namespace

nb::list describe(const std::vector<NodePlacement>& nodes) { return list_of(nodes, describe_node); }

nb::object describe(MemorySpace space) {
  return space.is_host() ? nb::none() : describe_memory(kind_of_memory(space));
}

nb::list describe(const std::vector<MemorySpace>& spaces) {
  return list_of(spaces, [](MemorySpace space) { return describe(space); });
}

nb::dict describe(const Explanation& explanation) {
  const Placement& placement = *explanation.placement;
  nb::dict fields;
  fields["notes"] = list_of(explanation.notes, text);
  fields["entries"] = list_of(explanation.entries, describe_entry);
  fields["fallbacks"] = list_of(placement.fallbacks, text);
  fields["nodes"] = describe(placement.nodes);
  fields["links"] = placement.links;
  fields["copies"] = list_of(placement.copies, describe_copy);
  return fields;
}

void bind_providers(nb::module_& module, nb::class_<Options>& options) {
  options.def_rw("fallback", &Options::fallback)
      .def_rw("label", &Options::label)
      .def("add_provider", add_provider, "name"_a, "options"_a, "devices"_a = nb::tuple())
      .def("set_device_policy",
           [](Options& self, int policy) { self.device_policy = static_cast<DevicePolicy>(policy); })
      .def("set_device_selector", set_selector, nb::keep_alive<1, 2>());

  nb::class_<Registration>(module, "Registration")
      .def("__init__", register_provider, "name"_a, "options"_a, "only_models"_a.none(), "exclude_models"_a,
           "first"_a, "needs_static_shapes"_a, "config"_a, "origin"_a)
      .def("undo", &Registration::undo);

  module.def("provider_devices", [] { return list_of(without_gil(provider_devices), describe_device); })
      .def("unserved_devices", list_unserved)
      .def("log_warning", [](const std::string& message) { Log().warning("{}", message); });
}

}  // namespace sardonyx::python
