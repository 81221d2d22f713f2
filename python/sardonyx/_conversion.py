"""Turns inputs that are not numeric arrays into the type that the model declares.

The native module calls this only off its fast path.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sardonyx import _native
from sardonyx._value import OrtValue
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument

Array: TypeAlias = NDArray[Any]
#: A tensor, a sequence, a map as its keys and values, or nothing.
Normalized: TypeAlias = "Array | _native.DeviceTensor | list[Normalized] | tuple[Array, Array] | None"


class _MismatchError(Exception):
    """Says what came instead of the declared type."""


def split_type(declared: str) -> tuple[str, str]:
    """Gives ("seq", "tensor(float)") for "seq(tensor(float))"."""
    kind, _, content = declared.partition("(")
    return kind, content.removesuffix(")")


def normalize(value: Any, declared: str, name: str) -> Normalized:
    try:
        return _normalize(value, declared)
    except _MismatchError as mismatch:
        raise InvalidArgument(f"Input '{name}' must be {declared}, but {mismatch}.") from None


def _normalize(value: Any, declared: str) -> Normalized:
    if isinstance(value, OrtValue):
        value = value._content
    kind, content = split_type(declared)
    if kind == "optional":
        return None if value is None else _normalize(value, content)
    if kind == "seq":
        if not isinstance(value, list | tuple):
            raise _MismatchError(f"got {type(value).__name__} in place of a list")
        return [_normalize(item, content) for item in value]
    if kind == "map":
        return _keys_and_values(value, content)
    return value if isinstance(value, _native.DeviceTensor) else _tensor(value, content)


def _keys_and_values(value: Any, content: str) -> tuple[Array, Array]:
    # Programs written for ONNX Runtime often wrap the map in a list, as a batch of one.
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, Mapping):
        raise _MismatchError(f"got {type(value).__name__} in place of one dict")
    key_type, _, value_type = content.partition(",")
    values = _tensor(list(value.values()), split_type(value_type)[1] or value_type)
    keys = _tensor(list(value), key_type)
    if keys.ndim != 1 or values.ndim != 1:
        raise _MismatchError("a key or a value is not a single number or string")
    return keys, values


def _tensor(value: Any, element: str) -> Array:
    if isinstance(value, np.ndarray):
        if value.dtype == object and element != "string":
            raise _MismatchError("got an array of Python objects; convert it with astype()")
        # Unlike NumPy's byte strings, these keep their trailing zeros.
        holds_bytes = value.dtype.type is np.void and value.dtype.fields is None
        return value.astype(object) if holds_bytes and element == "string" else value
    if not isinstance(value, list | tuple | int | float | complex | str | bytes | np.generic):
        raise _MismatchError(f"got {type(value).__name__}; pass a NumPy array or a nested list")

    dtype = _native.dtype_named(element)
    try:
        source = np.asarray(value, dtype=object if element == "string" else None)
    except ValueError:
        raise _MismatchError("its nested lists differ in length") from None
    if element == "string":
        if any(isinstance(item, list | tuple | np.ndarray) for item in source.flat):
            raise _MismatchError("its nested lists differ in length")
        return source
    if source.dtype.kind in "OSU":
        source = _numbers_only(np.asarray(value, dtype=object))
    if source.dtype.kind == "c" and dtype.kind != "c":
        raise _MismatchError("it holds complex numbers")
    if "int" not in element:
        return _inexact(source, dtype)
    # NumPy takes a mix of large and small integers for floats, and rounds them.
    return _integers(np.asarray(value, dtype=object) if source.dtype.kind not in "biu" else source, dtype)


def _numbers_only(objects: Array) -> Array:
    for item in objects.flat:
        if not isinstance(item, int | float | np.number | np.bool_):
            raise _MismatchError(f"it holds {item!r:.60}, which is not a number")
    return objects


def _integers(source: Array, dtype: np.dtype[Any]) -> Array:
    if source.dtype == object:
        for item in source.flat:
            if not isinstance(item, int) and not float(item).is_integer():
                raise _MismatchError(f"it holds {item}, which is not a whole number")
        source = np.array([int(item) for item in source.flat], dtype=object).reshape(source.shape)
    limits: Any = np.iinfo(dtype) if dtype.kind in "iu" else import_module("ml_dtypes").iinfo(dtype)
    for extreme in (int(source.min(initial=0)), int(source.max(initial=0))):
        if not limits.min <= extreme <= limits.max:
            raise _MismatchError(f"it holds {extreme}, which is outside {limits.min} to {limits.max}")
    return source.astype(dtype)


def _inexact(source: Array, dtype: np.dtype[Any]) -> Array:
    """Converts to a float, complex or bool type."""
    try:
        source = source.astype(np.float64) if source.dtype == object else source
    except OverflowError:
        raise _MismatchError("it holds an integer that is outside that type's range") from None
    with np.errstate(all="ignore"):
        converted = source.astype(dtype)
        overflowed = np.isfinite(source) & ~np.isfinite(converted)
    if overflowed.any():
        raise _MismatchError(f"it holds {source[overflowed][0]}, which is outside that type's range")
    return converted
