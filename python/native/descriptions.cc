#include "descriptions.h"

namespace sardonyx::python {
namespace {

nb::object describe_dimension(const Dimension& dimension) {
  if (dimension.size) return nb::int_(*dimension.size);
  if (dimension.name.empty()) return nb::none();
  return text(dimension.name);
}

}  // namespace

nb::str text(std::string_view bytes) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::list describe(const std::vector<ValueInfo>& values) {
  return list_of(values, [](const ValueInfo& value) {
    nb::dict fields;
    fields["name"] = text(value.name);
    fields["type"] = text(value.type);
    fields["shape"] = nb::none();
    if (value.shape) fields["shape"] = list_of(*value.shape, describe_dimension);
    return fields;
  });
}

nb::dict describe(const Metadata& metadata) {
  nb::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[text(key)] = text(value);
  nb::dict fields;
  fields["producer_name"] = text(metadata.producer_name);
  fields["producer_version"] = text(metadata.producer_version);
  fields["graph_name"] = text(metadata.graph_name);
  fields["graph_description"] = text(metadata.graph_description);
  fields["domain"] = text(metadata.domain);
  fields["description"] = text(metadata.description);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = custom;
  return fields;
}

}  // namespace sardonyx::python
