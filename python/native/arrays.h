#pragma once

// Tensors as NumPy arrays and back.

#include <string_view>
#include <vector>

#include "bindings.h"
#include "sardonyx/value.h"

namespace sardonyx::python {

/// Must precede the other functions.
void import_numpy();

/// The dtype for an element type under its ONNX name.
nb::object dtype_named(std::string_view name);
/// The same by ONNX's number; None if no type has that.
nb::object dtype_numbered(std::int64_t number);
/// `kUndefined` if ONNX has no such type.
ElementType element_type_of_dtype(nb::handle dtype);

bool is_array(nb::handle object);

/// Whether this is an array that a tensor can stand for without looking at its elements.
bool is_numeric_array(nb::handle object);

/// Shares the array's memory where its layout allows. What the tensor points into is added to `owners`.
/// `input` names the array in errors.
Tensor tensor_from_array(nb::handle array, std::string_view input, std::vector<nb::object>& owners);
/// The very memory of the array, which the caller must keep alive.
Tensor destination_from_array(nb::handle array, const std::string& output);

/// An array that owns the tensor in `value`. It is writable and contiguous, unless that is a growing cache.
nb::object array_from_tensor(Value value);

}  // namespace sardonyx::python
