"""How far two runs' outputs are apart."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: What float32 models are held to, as a share of the largest output.
DEFAULT_TOLERANCE = 1e-4


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers of any type, ml_dtypes' included, in one that NumPy can do arithmetic on."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def difference(actual: Any, expected: Any) -> float:
    """The largest difference within any tensor, as a share of that tensor's largest expected magnitude.

    It is infinite where structure, shapes, types, strings, or the places of NaN and infinity differ.
    """
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping) or actual.keys() != expected.keys():
            return math.inf
        return difference(np.array([actual[key] for key in expected]), np.array(list(expected.values())))
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            return math.inf
        return max(map(difference, actual, expected), default=0.0)
    if expected is None or not isinstance(actual, np.ndarray):
        return 0.0 if actual is expected else math.inf
    return _tensor_difference(actual, expected)


def _tensor_difference(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind in "OSU":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    if actual.dtype != expected.dtype:
        return math.inf
    actual, expected = widened(actual), widened(expected)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    with np.errstate(over="ignore"):
        largest = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    return largest / (float(np.abs(expected[finite]).max(initial=0)) or 1.0)


def holds_nan(value: Any) -> bool:
    if isinstance(value, Mapping):
        return holds_nan(np.array(list(value.values())))
    if isinstance(value, list | tuple):
        return any(map(holds_nan, value))
    return value is not None and value.dtype.kind not in "OSU" and bool(np.isnan(widened(value)).any())
