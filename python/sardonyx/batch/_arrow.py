"""Converts between Arrow's columns and NumPy's."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sardonyx import _native
from sardonyx._conversion import Array, split_type
from sardonyx.batch._scoring import Run, row_order


def to_numpy(column: pa.ChunkedArray) -> Array:
    """One array if the rows have one shape and no nulls, and otherwise an array of objects."""
    array = pa.concat_arrays(column.chunks) if column.num_chunks > 1 else column.chunk(0)
    dense = _dense(array)
    if dense is not None:
        return dense
    if array.type.num_fields == 0 and not isinstance(array, pa.ExtensionArray):
        return np.fromiter(array.to_pylist(), object)
    return np.fromiter((_row(array.slice(at, 1)) for at in range(len(array))), object)


def _row(single: pa.Array) -> Any:
    dense = _dense(single)
    if dense is not None:
        return dense[0]
    return (single.storage if isinstance(single, pa.ExtensionArray) else single).to_pylist()[0]


def _dense(array: pa.Array) -> Array | None:
    if array.null_count:
        return None
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return _extension(array)
    if pa.types.is_dictionary(kind):
        return _dense(array.dictionary_decode())
    if pa.types.is_decimal(kind):
        return _from_decimals(array)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = np.unique(pc.list_value_length(array))
        values = _dense(array.flatten()) if len(lengths) <= 1 else None
        return None if values is None else values.reshape(len(array), lengths.sum(), *values.shape[1:])
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _from_decimals(array: pa.Array) -> Array:
    """Whole numbers stay exact, whatever their declared precision."""
    for integer in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            return np.asarray(array.cast(integer))
    # By way of text, since Arrow's own cast is not always the nearest double.
    return np.asarray(array.cast(pa.string()).cast(pa.float64()))


def _extension(array: pa.ExtensionArray) -> Array | None:
    """Arrow's tensor types and Ray's keep flat values, with the shape in the type or beside each row."""
    storage, shape = array.storage, getattr(array.type, "shape", None)
    if pa.types.is_struct(storage.type) and {field.name for field in storage.type} == {"data", "shape"}:
        shapes = _dense(storage.field("shape"))
        if shapes is None or (shapes != shapes[0]).any():
            return None
        storage, shape = storage.field("data"), shapes[0]
    values = _dense(storage)
    if values is None or shape is None:
        return values
    axes = getattr(array.type, "permutation", None) or range(len(shape))
    return values.reshape(len(array), *shape).transpose(0, *(axis + 1 for axis in axes))


def to_column(runs: list[Run], output: int, declared: str) -> pa.ChunkedArray:
    """The type depends on the rank alone and not on sizes, so that all batches have one schema."""
    pieces = [_to_arrow(values[output], declared) for _, values in runs]
    column, order = pa.chunked_array(pieces), row_order(runs)
    return column if (np.diff(order) == 1).all() else column.take(order)


def _to_arrow(value: Any, declared: str) -> pa.Array:
    kind, content = split_type(declared)
    if kind == "seq":
        key, _, item = split_type(content)[1].partition(",")
        return pa.array(value, pa.map_(_element_type(key), _element_type(split_type(item)[1] or item)))
    element = _element_type(content)
    flat = (
        value.ravel() if content == "string" else value.ravel().astype(element.to_pandas_dtype(), copy=False)
    )
    array = pa.array(flat, element)
    for axis in range(value.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(value.shape[:axis]) + 1) * value.shape[axis]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array


def _element_type(element: str) -> pa.DataType:
    if element == "string":
        return pa.string()
    dtype = _native.dtype_named(element)
    if dtype.type.__module__ == "ml_dtypes":
        # Arrow lacks the narrow types; these hold all their values.
        return pa.int8() if "int" in element else pa.float32()
    return pa.from_numpy_dtype(dtype)
