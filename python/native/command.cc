// What `sardonyx exec` shares with the native command.

#include <string>
#include <vector>

#include "bindings.h"
#include "variables.h"

namespace sardonyx::python {
namespace {

// Arguments and variables need not be UTF-8, so they pass as file names do.

std::string from_system(nb::handle text) {
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!bytes.is_valid()) nb::raise_python_error();
  return {bytes.c_str(), bytes.size()};
}

nb::str to_system(const std::string& text) {
  auto decoded = nb::steal<nb::str>(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
  if (!decoded.is_valid()) nb::raise_python_error();
  return decoded;
}

std::vector<std::string> texts_of(nb::handle sequence) {
  std::vector<std::string> texts;
  for (const nb::handle text : sequence) texts.push_back(from_system(text));
  return texts;
}

command::Variables variables_of(nb::handle mapping) {
  command::Variables variables;
  for (const nb::handle name : mapping) variables[from_system(name)] = from_system(nb::object(mapping[name]));
  return variables;
}

nb::dict to_dict(const command::Variables& variables) {
  nb::dict dict;
  for (const auto& [name, value] : variables) dict[to_system(name)] = to_system(value);
  return dict;
}

nb::tuple parse_provider(nb::handle text, nb::handle known) {
  const ProviderChoice choice = command::parse_provider(from_system(text), texts_of(known));
  return nb::make_tuple(to_system(choice.name), to_dict(choice.options));
}

nb::tuple parse_overrides(nb::handle entries, nb::handle providers, nb::handle known,
                          nb::handle environment) {
  const command::Overrides overrides = command::parse_overrides(texts_of(entries), texts_of(providers),
                                                                texts_of(known), variables_of(environment));
  nb::list labels;
  for (const std::string& label : overrides.labels) labels.append(to_system(label));
  return nb::make_tuple(to_dict(overrides.variables), labels);
}

nb::dict auditing_variables(nb::handle folder, nb::handle environment) {
  return to_dict(command::auditing_variables(from_system(folder), variables_of(environment)));
}

}  // namespace

void bind_command(nb::module_& module) {
  module.def("parse_provider", parse_provider)
      .def("parse_overrides", parse_overrides)
      .def("auditing_variables", auditing_variables);
}

}  // namespace sardonyx::python
