#include "arrays.h"

// NumPy's own API, because the buffer protocol and DLPack cost several times more a call and know none of
// ml_dtypes' types.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>

#include "sardonyx/error.h"
#include "tensor/growing_cache.h"

namespace sardonyx::python {
namespace {

struct Dtype {
  ElementType type;
  const char* module;
  const char* name;
};

// In the order of the types' numbers, from 1.
constexpr auto kDtypes = std::to_array<Dtype>({
    {ElementType::kFloat, "numpy", "float32"},
    {ElementType::kUint8, "numpy", "uint8"},
    {ElementType::kInt8, "numpy", "int8"},
    {ElementType::kUint16, "numpy", "uint16"},
    {ElementType::kInt16, "numpy", "int16"},
    {ElementType::kInt32, "numpy", "int32"},
    {ElementType::kInt64, "numpy", "int64"},
    {ElementType::kString, "numpy", "object_"},
    {ElementType::kBool, "numpy", "bool_"},
    {ElementType::kFloat16, "numpy", "float16"},
    {ElementType::kDouble, "numpy", "float64"},
    {ElementType::kUint32, "numpy", "uint32"},
    {ElementType::kUint64, "numpy", "uint64"},
    {ElementType::kComplex64, "numpy", "complex64"},
    {ElementType::kComplex128, "numpy", "complex128"},
    {ElementType::kBfloat16, "ml_dtypes", "bfloat16"},
    {ElementType::kFloat8E4M3FN, "ml_dtypes", "float8_e4m3fn"},
    {ElementType::kFloat8E4M3FNUZ, "ml_dtypes", "float8_e4m3fnuz"},
    {ElementType::kFloat8E5M2, "ml_dtypes", "float8_e5m2"},
    {ElementType::kFloat8E5M2FNUZ, "ml_dtypes", "float8_e5m2fnuz"},
    {ElementType::kUint4, "ml_dtypes", "uint4"},
    {ElementType::kInt4, "ml_dtypes", "int4"},
    {ElementType::kFloat4E2M1, "ml_dtypes", "float4_e2m1fn"},
    {ElementType::kFloat8E8M0, "ml_dtypes", "float8_e8m0fnu"},
    {ElementType::kUint2, "ml_dtypes", "uint2"},
    {ElementType::kInt2, "ml_dtypes", "int2"},
    {ElementType::kFloat6E2M3, "ml_dtypes", "float6_e2m3fn"},
    {ElementType::kFloat6E3M2, "ml_dtypes", "float6_e3m2fn"},
});

// Bytes that are not UTF-8 survive the trip to Python and back.
constexpr const char* kStringErrors = "surrogateescape";

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

PyArray_Descr* as_descriptor(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Looked up on first use, so that ml_dtypes is imported only for models that need it.
nb::handle dtype_of(ElementType type) {
  static std::array<nb::handle, kDtypes.size()> known;
  const auto index = static_cast<std::size_t>(type) - 1;
  if (!known.at(index).is_valid()) {
    const nb::object scalar = nb::module_::import_(kDtypes[index].module).attr(kDtypes[index].name);
    known[index] = nb::module_::import_("numpy").attr("dtype")(scalar).release();
  }
  return known[index];
}

ElementType element_type_of(const PyArray_Descr* descriptor) {
  // C's long and long long have a type number each, and the same width.
  const int number = descriptor->type_num;
  if (number == NPY_LONG || number == NPY_LONGLONG) {
    return PyDataType_ELSIZE(descriptor) == 8 ? ElementType::kInt64 : ElementType::kInt32;
  }
  if (number == NPY_ULONG || number == NPY_ULONGLONG) {
    return PyDataType_ELSIZE(descriptor) == 8 ? ElementType::kUint64 : ElementType::kUint32;
  }
  for (const Dtype& dtype : kDtypes) {
    if (as_descriptor(dtype_of(dtype.type))->typeobj == descriptor->typeobj) return dtype.type;
  }
  return ElementType::kUndefined;
}

std::string string_from(nb::handle element) {
  if (PyUnicode_CheckExact(element.ptr())) {
    Py_ssize_t size = 0;
    if (const char* text = PyUnicode_AsUTF8AndSize(element.ptr(), &size)) return {text, text + size};
    PyErr_Clear();  // It holds escaped bytes.
  }
  const nb::object encoded =
      nb::isinstance<nb::bytes>(element)
          ? nb::borrow(element)
          : checked(PyUnicode_AsEncodedString(nb::str(element).ptr(), "utf-8", kStringErrors));
  const auto bytes = nb::borrow<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

Tensor strings_from(nb::handle array, Shape shape) {
  Tensor tensor(ElementType::kString, std::move(shape));
  const nb::list elements(checked(PyArray_Ravel(as_array(array), NPY_CORDER)).attr("tolist")());
  auto* next = tensor.data<std::string>();
  for (Py_ssize_t i = 0; i < tensor.size(); ++i) {
    PyObject* element = PyList_GetItem(elements.ptr(), i);
    if (element == nullptr) throw nb::python_error();
    next[i] = string_from(element);
  }
  return tensor;
}

/// Allocates the elements where `data` is null.
nb::object new_array(const Tensor& tensor, void* data) {
  static_assert(sizeof(npy_intp) == sizeof(Shape::value_type));
  const auto* sizes = reinterpret_cast<const npy_intp*>(tensor.shape().data());
  return checked(PyArray_NewFromDescr(&PyArray_Type, as_descriptor(dtype_of(tensor.type()).inc_ref()),
                                      tensor.rank(), sizes, nullptr, data,
                                      data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

Shape byte_strides(const Tensor& tensor) {
  Shape strides = tensor.strides();
  for (auto& stride : strides) stride *= static_cast<npy_intp>(size_of(tensor.type()));
  return strides;
}

nb::object read_only_array(const Tensor& tensor) {
  const Shape strides = byte_strides(tensor);
  return checked(PyArray_NewFromDescr(&PyArray_Type, as_descriptor(dtype_of(tensor.type()).inc_ref()),
                                      tensor.rank(), reinterpret_cast<const npy_intp*>(tensor.shape().data()),
                                      reinterpret_cast<const npy_intp*>(strides.data()),
                                      const_cast<void*>(tensor.raw_data()), NPY_ARRAY_ALIGNED, nullptr));
}

/// The growing caches that arrays show, by address. That also finds one that comes back through another
/// library, such as PyTorch. The interpreter's lock guards it, and arrays may outlive static objects.
std::unordered_multimap<const void*, const Tensor*>& shown_caches() {
  static auto* const caches = new std::unordered_multimap<const void*, const Tensor*>;
  return *caches;
}

void delete_value(PyObject* capsule) { delete static_cast<Value*>(PyCapsule_GetPointer(capsule, nullptr)); }

void delete_cache(PyObject* capsule) {
  const Tensor* cache = &static_cast<const Value*>(PyCapsule_GetPointer(capsule, nullptr))->tensor();
  const auto [first, end] = shown_caches().equal_range(cache->raw_data());
  const auto entry = std::find_if(first, end, [&](const auto& each) { return each.second == cache; });
  if (entry != end) shown_caches().erase(entry);
  delete_value(capsule);
}

/// The growing cache that the array shows, all of it and in the same way; or null.
const Tensor* cache_behind(PyArrayObject* array, ElementType type, const Shape& shape) {
  for (auto [entry, end] = shown_caches().equal_range(PyArray_DATA(array)); entry != end; ++entry) {
    const Tensor& cache = *entry->second;
    if (cache.type() != type || cache.shape() != shape || !PyArray_ISNOTSWAPPED(array)) continue;
    Shape strides = byte_strides(cache);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) strides[axis] = PyArray_STRIDES(array)[axis];
    }
    if (std::ranges::equal(strides, std::span(PyArray_STRIDES(array), shape.size()))) return &cache;
  }
  return nullptr;
}

nb::object array_from_strings(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  auto* next = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : tensor.values<std::string>()) {
    nb::object element = checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kStringErrors));
    Py_XDECREF(std::exchange(*next++, element.release().ptr()));
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object dtype_named(std::string_view name) {
  for (const Dtype& dtype : kDtypes) {
    if (name_of(dtype.type) == name) return nb::borrow(dtype_of(dtype.type));
  }
  throw Error(ErrorCode::kInvalidArgument, "'" + std::string(name) + "' is not an ONNX element type.");
}

nb::object dtype_numbered(std::int64_t number) {
  const bool known = number >= 1 && number <= std::ssize(kDtypes);
  return known ? nb::borrow(dtype_of(static_cast<ElementType>(number))) : nb::none();
}

ElementType element_type_of_dtype(nb::handle dtype) {
  if (!PyArray_DescrCheck(dtype.ptr()))
    nb::raise_type_error("Expected a dtype; got %s.", nb::inst_name(dtype).c_str());
  return element_type_of(as_descriptor(dtype));
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

bool is_numeric_array(nb::handle object) {
  if (!is_array(object)) return false;
  const int number = PyArray_TYPE(as_array(object));
  return PyTypeNum_ISNUMBER(number) ||
         (number != NPY_OBJECT && number != NPY_STRING && number != NPY_UNICODE &&
          PyArray_DESCR(as_array(object))->kind != 'T');
}

Tensor tensor_from_array(nb::handle array, std::string_view input, std::vector<nb::object>& owners) {
  PyArrayObject* source = as_array(array);
  Shape shape(PyArray_DIMS(source), PyArray_DIMS(source) + PyArray_NDIM(source));
  if (!is_numeric_array(array)) return strings_from(array, std::move(shape));

  const ElementType type = element_type_of(PyArray_DESCR(source));
  if (type == ElementType::kUndefined) {
    throw Error(ErrorCode::kInvalidArgument, "Input '" + std::string(input) + "' is an array of " +
                                                 string_from(array.attr("dtype")) +
                                                 ", which ONNX has no type for. Convert it with astype().");
  }
  if (const Tensor* cache = cache_behind(source, type, shape)) return *cache;
  owners.push_back(
      PyArray_ISCARRAY_RO(source)
          ? nb::borrow(array)
          : checked(PyArray_FromArray(source, as_descriptor(dtype_of(type).inc_ref()), NPY_ARRAY_CARRAY_RO)));
  return Tensor::borrow(type, std::move(shape), PyArray_DATA(as_array(owners.back())));
}

Tensor destination_from_array(nb::handle array, const std::string& output) {
  if (!is_numeric_array(array) || !PyArray_IS_C_CONTIGUOUS(as_array(array)) ||
      !PyArray_ISNOTSWAPPED(as_array(array)) || !PyArray_ISWRITEABLE(as_array(array))) {
    throw Error(ErrorCode::kInvalidArgument,
                "The memory given for the output '" + output +
                    "' is read-only, or is not plain numbers. Make it from a writable, contiguous array.");
  }
  PyArrayObject* target = as_array(array);
  return Tensor::borrow(element_type_of(PyArray_DESCR(target)),
                        {PyArray_DIMS(target), PyArray_DIMS(target) + PyArray_NDIM(target)},
                        PyArray_DATA(target));
}

nb::object array_from_tensor(Value value) {
  if (value.tensor().type() == ElementType::kString) return array_from_strings(value.tensor());
  if (value.tensor().size() == 0) return new_array(value.tensor(), nullptr);

  auto owned = std::make_unique<Value>(std::move(value));
  const bool is_cache = is_growing_cache(owned->tensor());
  nb::object owner = checked(PyCapsule_New(owned.get(), nullptr, is_cache ? delete_cache : delete_value));
  const Tensor& tensor = owned.release()->tensor();
  if (is_cache) shown_caches().emplace(tensor.raw_data(), &tensor);
  nb::object array =
      is_cache ? read_only_array(tensor) : new_array(tensor, const_cast<void*>(tensor.raw_data()));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace sardonyx::python
