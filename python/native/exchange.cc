// Memory that is shared with others: with other libraries through DLPack, and with a session's options.

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "arrays.h"
#include "descriptions.h"
#include "sardonyx/options.h"
#include "tensor/element_types.h"

namespace sardonyx::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct DlpackType {
  ElementType type;
  Code code;

  nb::dlpack::dtype dtype() const {
    return {static_cast<uint8_t>(code), static_cast<uint8_t>(size_of(type) * 8), 1};
  }
};

constexpr auto kDlpackTypes = std::to_array<DlpackType>({
    {ElementType::kBool, Code::Bool},
    {ElementType::kInt8, Code::Int},
    {ElementType::kInt16, Code::Int},
    {ElementType::kInt32, Code::Int},
    {ElementType::kInt64, Code::Int},
    {ElementType::kUint8, Code::UInt},
    {ElementType::kUint16, Code::UInt},
    {ElementType::kUint32, Code::UInt},
    {ElementType::kUint64, Code::UInt},
    {ElementType::kFloat16, Code::Float},
    {ElementType::kFloat, Code::Float},
    {ElementType::kDouble, Code::Float},
    {ElementType::kBfloat16, Code::Bfloat},
    {ElementType::kComplex64, Code::Complex},
    {ElementType::kComplex128, Code::Complex},
    {ElementType::kFloat8E4M3FN, Code::Float8_E4M3FN},
    {ElementType::kFloat8E4M3FNUZ, Code::Float8_E4M3FNUZ},
    {ElementType::kFloat8E5M2, Code::Float8_E5M2},
    {ElementType::kFloat8E5M2FNUZ, Code::Float8_E5M2FNUZ},
    {ElementType::kFloat8E8M0, Code::Float8_E8M0FNU},
});

/// Whether `object` is a tensor of the kind that `Access` asks for; if so, `array` shares its memory.
template <class... Access>
bool share(nb::handle object, nb::object& array) {
  using Foreign = nb::ndarray<nb::device::cpu, nb::c_contig, Access...>;
  const auto foreign = std::make_shared<Foreign>();
  if (!nb::try_cast(object, *foreign, false)) return false;
  const auto known = std::ranges::find(kDlpackTypes, foreign->dtype(), &DlpackType::dtype);
  if (known == kDlpackTypes.end()) throw std::runtime_error("ONNX has no type for this tensor's elements.");
  const Shape shape(foreign->shape_ptr(), foreign->shape_ptr() + foreign->ndim());
  array = array_from_tensor(Tensor::borrow(known->type, shape, foreign->data(), foreign));
  if (Foreign::ReadOnly) array.attr("flags").attr("writeable") = false;
  return true;
}

nb::object array_from_dlpack(nb::handle object) {
  if (nb::object array; share<>(object, array) || share<nb::ro>(object, array)) return array;
  throw std::runtime_error(
      "from_dlpack takes a C-contiguous tensor in the host's memory, or an unused DLPack capsule of one. For "
      "PyTorch, pass tensor.detach().cpu().contiguous().");
}

/// The tensor points into `owner`.
Tensor view_of(nb::handle array, nb::object& owner) {
  if (!is_array(array)) nb::raise_type_error("Expected an array; got %s.", nb::inst_name(array).c_str());
  std::vector<nb::object> owners;
  Tensor tensor = tensor_from_array(array, "value", owners);
  owner = owners.empty() ? nb::borrow(array) : owners.back();
  return tensor;
}

template <class... Access>
nb::object exported(Tensor& tensor, nb::handle owner) {
  const auto known = std::ranges::find(kDlpackTypes, tensor.type(), &DlpackType::type);
  if (known == kDlpackTypes.end()) {
    throw nb::buffer_error(("DLPack cannot carry " + std::string(name_of(tensor.type())) + ".").c_str());
  }
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::array_api, Access...>(tensor.raw_data(), shape.size(), shape.data(), owner, nullptr,
                                               known->dtype(), nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

nb::object dlpack_exporter(nb::handle array) {
  nb::object owner;
  Tensor tensor = view_of(array, owner);
  const bool writable = nb::cast<bool>(owner.attr("flags").attr("writeable"));
  return writable ? exported<>(tensor, owner) : exported<nb::ro>(tensor, owner);
}

/// The binding keeps the array alive for as long as the options.
void lend_initializer(Options& options, const std::string& name, nb::handle array) {
  nb::object owner;
  const Tensor tensor = view_of(array, owner);
  options.initializers[name] = owner.is(array) ? tensor : tensor.clone();
}

void lend_data_file(Options& options, const std::string& name,
                    const nb::ndarray<const uint8_t, nb::c_contig>& bytes) {
  options.data_files[name] = std::as_bytes(std::span(bytes.data(), bytes.size()));
}

nb::tuple describe_element_type(nb::handle dtype) {
  const ElementType type = element_type_of_dtype(dtype);
  const bool known = type != ElementType::kUndefined;
  return nb::make_tuple(static_cast<int>(type), text(known ? name_of(type) : "undefined"),
                        known ? bits_of(type) : 0);
}

}  // namespace

void bind_exchange(nb::module_& module) {
  module.def("array_from_dlpack", array_from_dlpack, nb::arg().none())
      .def("dlpack_exporter", dlpack_exporter)
      .def("lend_initializer", lend_initializer, nb::keep_alive<1, 3>())
      .def("lend_data_file", lend_data_file, nb::arg(), nb::arg(), nb::arg().noconvert(),
           nb::keep_alive<1, 3>())
      .def("element_type_of", describe_element_type)
      .def("dtype_numbered", dtype_numbered);
}

}  // namespace sardonyx::python
