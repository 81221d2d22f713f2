"""Reads the values that the observers have recorded of a call.

A file is a series of names, each followed by its value. Every part starts with a line:

    text BYTES            then that many bytes
    tensor TYPE SIZE...   then the elements, or a text for each string; TYPE is ONNX's number
    sequence COUNT        then the items
    map 2                 then a tensor of keys and one of values
    none
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sardonyx import _native

_STRING = 8


@dataclass(frozen=True)
class Sample:
    """One call that succeeded."""

    inputs: Path
    outputs: Path


def samples_in(folder: Path) -> list[Sample]:
    """In the order of their calls."""
    complete = sorted(folder.glob("*.outputs"), key=lambda path: int(path.stem))
    return [Sample(path.with_suffix(".inputs"), path) for path in complete]


def read_values(path: Path) -> dict[str, Any]:
    values = {}
    with path.open("rb") as file:
        while file.peek(1):
            name = _read(file)
            values[name] = _read(file)
    return values


def _read(file: BinaryIO) -> Any:
    kind, *words = file.readline().decode().split()
    numbers = list(map(int, words))
    if kind == "none":
        return None
    if kind == "text":
        return file.read(numbers[0]).decode(errors="replace")
    if kind == "sequence":
        return [_read(file) for _ in range(numbers[0])]
    if kind == "map":
        return dict(zip(_read(file).ravel().tolist(), _read(file).ravel().tolist(), strict=True))
    element_type, *shape = numbers
    if element_type == _STRING:
        return np.array([_read(file) for _ in range(math.prod(shape))], object).reshape(shape)
    dtype = np.dtype(_native.dtype_numbered(element_type))
    return np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
