"""The tensors that cases take. Their contents are made only when a case runs."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Fill: TypeAlias = Callable[[np.random.Generator, Shape], Array]


@dataclass(frozen=True, eq=False)
class Operand:
    """An input that is fed on each run, or else a constant of the model."""

    shape: Shape
    dtype: DTypeLike
    fill: Fill
    is_constant: bool = False

    def make(self, rng: np.random.Generator) -> Array:
        return np.asarray(self.fill(rng, self.shape)).astype(self.dtype, order="C", copy=False)

    def __str__(self) -> str:
        """Such as f32[8,64]. A constant has braces."""
        dtype, sizes = np.dtype(self.dtype), ",".join(map(str, self.shape))
        name = {"b": "bool", "O": "text"}.get(dtype.kind, f"{dtype.kind}{dtype.itemsize * 8}")
        return f"{name}{{{sizes}}}" if self.is_constant else f"{name}[{sizes}]"


def const(operand: Operand) -> Operand:
    return dataclasses.replace(operand, is_constant=True)


def real(*shape: int, dtype: DTypeLike = np.float32, low: float = -3, high: float = 3) -> Operand:
    return Operand(shape, dtype, lambda rng, shape: rng.random(shape, np.float32) * (high - low) + low)


def double(*shape: int, low: float = -3, high: float = 3) -> Operand:
    return real(*shape, dtype=np.float64, low=low, high=high)


def positive(*shape: int, dtype: DTypeLike = np.float32) -> Operand:
    return real(*shape, dtype=dtype, low=0.5, high=2)


def weights(*shape: int, dtype: DTypeLike = np.float32) -> Operand:
    return const(real(*shape, dtype=dtype, low=-0.1, high=0.1))


def whole(*shape: int, dtype: DTypeLike = np.int64, low: int = 0, high: int = 100) -> Operand:
    """Integers from `low` up to but not including `high`."""
    return Operand(shape, dtype, lambda rng, shape: rng.integers(low, high, shape, np.int32))


def codes(*shape: int) -> Operand:
    return whole(*shape, dtype=np.uint8, high=256)


def mask(*shape: int, share: float = 0.5) -> Operand:
    return Operand(shape, np.bool_, lambda rng, shape: rng.random(shape, np.float32) < share)


def given(values: Any, dtype: DTypeLike = np.float32) -> Operand:
    array = np.array(values, dtype)
    return Operand(array.shape, dtype, lambda _rng, _shape: array)


def vocabulary(size: int) -> list[str]:
    """Distinct words of two to nine letters, always the same."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (2 * size + 8, 9), np.uint8)
    lengths = rng.integers(2, 10, len(letters))
    spelled = (row[:length].tobytes().decode() for row, length in zip(letters, lengths, strict=True))
    return list(dict.fromkeys(spelled))[:size]


def texts(*shape: int, words: int = 1, among: int = 1000) -> Operand:
    """Each is so many words of `vocabulary(among)`, with spaces between them."""

    def fill(rng: np.random.Generator, shape: Shape) -> Array:
        chosen = rng.choice(np.array(vocabulary(among), object), (math.prod(shape), words))
        return np.array([" ".join(row) for row in chosen], object).reshape(shape)

    return Operand(shape, object, fill)
