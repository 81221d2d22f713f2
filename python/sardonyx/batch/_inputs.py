"""Turns columns into a model's input."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from sardonyx import _native
from sardonyx._conversion import Array, normalize, split_type
from sardonyx._metadata import NodeArg
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument

Shape = tuple[int, ...]


class Input:
    """An input and the columns that feed it.

    A column is an array with the rows on its first axis. Where rows differ in shape or hold nulls, it is an
    array of objects, as in Ray's NumPy format.
    """

    def __init__(self, info: NodeArg, columns: Sequence[str], null_as_nan: bool) -> None:
        self.name, self.columns = info.name, list(columns)
        kind, content = split_type(info.type)
        self._type = content if kind == "optional" else info.type
        kind, element = split_type(self._type)
        if kind != "tensor":
            raise InvalidArgument(f"Input '{self.name}' is {info.type}, and columns can only feed tensors.")
        if not self.columns:
            raise InvalidArgument(f"Input '{self.name}' is given no column.")
        self.is_text = element == "string"
        self._dtype = _native.dtype_named(element)
        self._null = math.nan if null_as_nan and "float" in self._dtype.name else None
        self._declared = info.shape
        self._sizes = [size if isinstance(size, int) and size >= 0 else None for size in info.shape]
        self.fixed_batch_size = self._sizes[0] if self._sizes else None

    def rows(self, columns: Mapping[str, Array]) -> Array | list[Array]:
        """One array if all rows have one shape, and otherwise an array for each."""
        parts = [self._rows_of(name, columns[name]) for name in self.columns]
        if len(parts) == 1:
            return parts[0]
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate([np.reshape(part, (len(part), -1)) for part in parts], axis=1)
        return [np.concatenate(row, axis=None) for row in zip(*parts, strict=True)]

    def batch(self, rows: Array, alone: bool) -> Array:
        """Shapes stacked rows as the model declares. A row that runs `alone` needs no batch axis."""
        shape: Shape = rows.shape[1:]
        if alone and len(shape) == len(self._sizes) and _fits(shape, self._sizes):
            return rows.reshape(shape)
        if not self._sizes:
            return rows
        wanted = self._sizes[1:]
        candidates = [shape, shape[1:]] if shape[:1] == (1,) else [shape]
        # Only flat rows are folded: [224, 224, 3] has the size of [3, 224, 224], but is another image.
        if len(shape) <= 1 and None not in wanted:
            candidates += [cast(Shape, tuple(wanted))]
        elif len(shape) <= 1 and wanted.count(1) == len(wanted) - 1:
            candidates += [tuple(size or math.prod(shape) for size in wanted)]
        # An empty list does not say what shape its items would have.
        if shape[:1] == (0,):
            candidates += [tuple(size or 0 for size in wanted)]
        for candidate in candidates:
            if _fits(candidate, wanted) and math.prod(candidate) == math.prod(shape):
                return rows.reshape(len(rows), *candidate)
        remedy = " If the model has no batch axis, run it row by row." if _fits(shape, self._sizes) else ""
        raise InvalidArgument(
            f"The value in {quoted(self.columns)} has shape {list(shape)}, but input '{self.name}' is "
            f"{self._declared} and so takes rows of shape {self._declared[1:]}.{remedy}"
        )

    def _rows_of(self, name: str, column: Array) -> Array | list[Array]:
        takes_lists = len(self.columns) == 1 and any(size != 1 for size in self._sizes[1:])
        if takes_lists and column.dtype == object and any(row is None for row in column):
            raise InvalidArgument(f"Column '{name}' holds a null. Fill it in or drop the row.")
        if column.dtype != object or not any(isinstance(row, list | tuple | np.ndarray) for row in column):
            return self._tensor(name, column)
        return [self._tensor(name, row) for row in column]

    def _tensor(self, column: str, value: Any) -> Array:
        is_array = isinstance(value, np.ndarray) and value.dtype != object
        if not is_array:
            value = self._plain(column, value)
        elif not self.is_text and (value.dtype == self._dtype or value.dtype.kind in "biuf"):
            if np.can_cast(value.dtype, self._dtype):
                return np.asarray(value, self._dtype)
        elif not (self.is_text and value.dtype.kind in "SUT"):
            raise InvalidArgument(
                f"Column '{column}' holds {value.dtype}, but '{self.name}' is {self._type}."
            )
        try:
            # In a list, since an array would be taken as it is and not converted.
            tensor = cast(Array, normalize([value], self._type, self.name))[0, ...]
        except InvalidArgument as error:
            raise InvalidArgument(f"Column '{column}' does not fit. {error}") from None
        if self._dtype.kind == "b" and not np.array_equal(tensor, value):
            raise InvalidArgument(
                f"Column '{column}' holds a number other than 0 or 1, but '{self.name}' is {self._type}."
            )
        return tensor

    def _plain(self, column: str, value: Any) -> Any:
        """Nested lists in place of arrays of objects."""
        if isinstance(value, np.ndarray):
            return self._plain(column, value.tolist())
        if isinstance(value, list | tuple):
            return [self._plain(column, item) for item in value]
        if value is None and self._null is None:
            remedy = ", or have nulls taken as NaN" if "float" in self._dtype.name else ""
            raise InvalidArgument(f"Column '{column}' holds a null. Fill it in or drop the row{remedy}.")
        if self.is_text and not isinstance(value, str | bytes):
            raise InvalidArgument(f"Column '{column}' holds {value!r:.60}, but '{self.name}' takes strings.")
        return self._null if value is None else value


def _fits(shape: Shape, sizes: Sequence[int | None]) -> bool:
    return len(shape) == len(sizes) and all(size in (None, n) for n, size in zip(shape, sizes, strict=True))


def quoted(names: Sequence[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in names[:20])
    return f"{shown} and {len(names) - 20} more" if len(names) > 20 else shown or "none"
