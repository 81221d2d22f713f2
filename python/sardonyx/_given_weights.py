"""Weights that a session takes from the caller's memory."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sardonyx import _native
from sardonyx._value import OrtValue, as_value


@dataclass
class GivenWeights:
    initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    files: dict[str, NDArray[np.uint8]] = field(default_factory=dict)

    def __deepcopy__(self, _memo: object) -> "GivenWeights":
        """A copy of the options shares the weights themselves."""
        return GivenWeights(dict(self.initializers), dict(self.files))

    def add_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        arrays = [np.asarray(as_value(value, "An initializer"), order="C") for value in values]
        _add(self.initializers, names, arrays, "initializer")

    def add_files(self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]) -> None:
        if len(buffers) != len(lengths):
            raise RuntimeError(f"There are {len(buffers)} buffers, but {len(lengths)} lengths.")
        contents = []
        for buffer, length in zip(buffers, lengths, strict=True):
            content = np.frombuffer(buffer, np.uint8)
            if not 0 <= operator.index(length) <= content.size:
                raise RuntimeError(f"A buffer of {content.size} bytes cannot have the length {length}.")
            contents.append(content[:length])
        _add(self.files, names, contents, "file")

    def lend_to(self, engine: _native.Options) -> None:
        for name, array in self.initializers.items():
            _native.lend_initializer(engine, name, array)
        for name, content in self.files.items():
            _native.lend_data_file(engine, name, content)


def _add(known: dict[str, Any], names: Sequence[str], arrays: list[Any], kind: str) -> None:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"The {kind}s' names must be a list of strings; got {names!r}.")
    if len(names) != len(arrays):
        raise RuntimeError(f"There are {len(names)} names, but {len(arrays)} {kind}s.")
    added: dict[str, Any] = {}
    for name, array in zip(names, arrays, strict=True):
        if name in known or name in added:
            raise RuntimeError(f"The {kind} {name!r} has already been added.")
        added[name] = array
    known.update(added)
