// `DeviceTensor`: a tensor in a device's memory, which an `OrtValue` holds in place of an array.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <string>
#include <vector>

#include "arrays.h"
#include "gil.h"
#include "providers.h"
#include "providers/devices/memories.h"

namespace sardonyx::python {
namespace {

/// It may point into `owners`.
Tensor tensor_from(nb::handle object, std::vector<nb::object>& owners) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (!is_numeric_array(object))
    nb::raise_type_error("Expected an array of numbers; got %s.", nb::inst_name(object).c_str());
  return tensor_from_array(object, "value", owners);
}

Tensor upload(nb::handle array, int space) {
  std::vector<nb::object> owners;
  const Tensor source = tensor_from(array, owners);
  return without_gil([&] { return source.copy_to({space}); });
}

Tensor borrow(std::uintptr_t address, nb::handle dtype, const Shape& shape, int space) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return Tensor::borrow(element_type_of_dtype(dtype), shape, reinterpret_cast<void*>(address))
      .in_space({space});
}

void overwrite(Tensor& target, nb::handle object) {
  std::vector<nb::object> owners;
  const Tensor source = tensor_from(object, owners);
  without_gil([&] { target.copy_from(source.reshaped(target.shape())); });
}

int find_space(const std::string& name, int type, std::uint32_t vendor_id, int device_id) {
  const MemoryKind wanted{name, static_cast<DeviceType>(type), vendor_id, device_id};
  return without_gil([&] { return require_memory(wanted).device; });
}

}  // namespace

void bind_device_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "DeviceTensor")
      .def_static("upload", upload)
      .def_static("borrow", borrow)
      .def_prop_ro("shape", [](const Tensor& tensor) { return nb::tuple(nb::cast(tensor.shape())); })
      .def_prop_ro("dtype",
                   [](const Tensor& tensor) { return dtype_numbered(static_cast<int>(tensor.type())); })
      .def_prop_ro("size", &Tensor::size)
      .def_prop_ro("nbytes", &Tensor::byte_size)
      .def_prop_ro("address",
                   [](const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.raw_data()); })
      .def_prop_ro("memory", [](const Tensor& tensor) { return describe(tensor.space()); })
      .def("download",
           [](const Tensor& tensor) {
             return array_from_tensor(without_gil([&] { return tensor.copy_to({}); }));
           })
      .def("overwrite", overwrite);
  module.def("find_space", find_space);
}

}  // namespace sardonyx::python
