"""Runs a session over columns of rows. Knows neither Ray nor Arrow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sardonyx._conversion import Array
from sardonyx._session import InferenceSession
from sardonyx.batch._inputs import Input, quoted
from sardonyx.batch._row_mixing import RowTrace, trace_rows
from sardonyx.capi.onnxruntime_pybind11_state import Error, InvalidArgument

#: The positions of the rows of one run, and its outputs. Each output has a value for each position.
Run = tuple[Array, list[Any]]


class BadRowError(InvalidArgument):
    """A row cannot be scored. `position` counts from 0 within the batch."""

    def __init__(self, position: int, reason: str, label: str = "") -> None:
        super().__init__(position, reason, label)
        self.position, self.reason, self._label = position, reason, label

    def __str__(self) -> str:
        return f"Row {self.position} of the batch{self._label and f' ({self._label})'}: {self.reason}"


class Scorer:
    def __init__(
        self,
        session: InferenceSession,
        inputs: Mapping[str, str | Sequence[str]],
        outputs: Mapping[str, str],
        constants: Mapping[str, Any],
        rows_per_run: int,
        row_by_row: bool,
        null_as_nan: bool,
        mix_rows: bool,
    ) -> None:
        self._session, self._constants, self._row_by_row = session, dict(constants), row_by_row
        self.inputs = _bind_inputs(session, inputs, constants, null_as_nan)
        self.outputs = dict(outputs) or {info.name: info.name for info in session.get_outputs()}
        self.output_types = {info.name: info.type for info in session.get_outputs()}
        self._check_outputs()
        fixed = {each.fixed_batch_size for each in self.inputs} - {None}
        if len(fixed) > 1 and not row_by_row:
            raise InvalidArgument(
                f"The first axes of {quoted([each.name for each in self.inputs])} differ in size, so they "
                "are not one batch axis. Give constants for those without one, or run the model row by row."
            )
        self._fixed_size = None if row_by_row else next(iter(fixed), None)
        self.rows_per_run = 1 if row_by_row else self._fixed_size or rows_per_run
        self.trace = RowTrace()
        if self.rows_per_run > 1 and not mix_rows:
            self.trace = trace_rows(session, [each.name for each in self.inputs], self.outputs)
        if self.trace.mixing:
            self.rows_per_run = 1
        self._has_run_one_row = self.rows_per_run == 1

    def check_columns(self, names: Sequence[str]) -> None:
        for each in self.inputs:
            for column in each.columns:
                if names.count(column) != 1:
                    raise InvalidArgument(
                        f"Input '{each.name}' needs one column '{column}', but the data has {quoted(names)}. "
                        "Say which column feeds it, or give it a constant."
                    )

    def score(self, columns: Mapping[str, Array]) -> list[Run]:
        try:
            runs = list(self._runs(columns))
        except Error:
            self._raise_for_first_bad_row(columns)
            raise
        self._check_batch_axis(columns, runs)
        return [(positions, self._for_each_row(values, len(positions))) for positions, values in runs]

    def _runs(self, columns: Mapping[str, Array]) -> Iterator[Run]:
        """Rows of equal shapes run together. None is padded, since only its user knows with what."""
        rows = [each.rows(columns) for each in self.inputs]
        ragged = [values for values in rows if isinstance(values, list)]
        groups = defaultdict(list)
        for position in range(len(rows[0])):
            groups[tuple(values[position].shape for values in ragged)].append(position)
        for group in groups.values():
            for start in range(0, len(group), self.rows_per_run):
                positions = group[start : start + self.rows_per_run]
                # Copies are of the right kind, and leave a row that runs alone with no other neighbour.
                fed = positions + positions[-1:] * ((self._fixed_size or 0) - len(positions))
                feed = {
                    each.name: each.batch(_take(values, fed), self._row_by_row)
                    for each, values in zip(self.inputs, rows, strict=True)
                }
                yield np.array(positions), self._session.run(list(self.outputs), feed | self._constants)

    def _raise_for_first_bad_row(self, columns: Mapping[str, Array]) -> None:
        """Bisects. Returns if no row fails alone, as when a whole batch needs too much memory."""

        def failure(start: int, stop: int) -> Error | None:
            try:
                list(self._runs({name: column[start:stop] for name, column in columns.items()}))
            except Error as error:
                return error
            return None

        start, stop = 0, len(next(iter(columns.values())))
        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (start, middle) if failure(start, middle) else (middle, stop)
        if error := failure(start, stop):
            raise BadRowError(start, str(error)) from None

    def _check_batch_axis(self, columns: Mapping[str, Array], runs: list[Run]) -> None:
        # A first axis may match one batch by chance, but not two of different sizes.
        if not self._has_run_one_row:
            runs = [*runs, *self._runs({name: column[:1] for name, column in columns.items()})]
        for positions, values in runs:
            count = self._fixed_size or len(positions)
            for name, value in zip(self.outputs, values, strict=True):
                shape = list(value.shape) if isinstance(value, np.ndarray) else [len(value)]
                is_batch = shape[:1] == [count] and name not in self.trace.misplaced
                if not is_batch and not (self._row_by_row and isinstance(value, np.ndarray)):
                    raise InvalidArgument(
                        f"Output '{name}' has shape {shape} for a batch of {count}, so its first axis is not "
                        "the batch. Pick other outputs, or run the model row by row."
                    )
        self._has_run_one_row = True

    def _for_each_row(self, values: list[Any], count: int) -> list[Any]:
        if self._row_by_row:
            return [value[np.newaxis] if isinstance(value, np.ndarray) else value for value in values]
        return [value[:count] for value in values]

    def _check_outputs(self) -> None:
        for name, column in self.outputs.items():
            declared = self.output_types.get(name)
            if declared is None:
                raise InvalidArgument(
                    f"The model has no output '{name}'; it has {quoted([*self.output_types])}."
                )
            if not declared.startswith(("tensor", "seq(map")) or "complex" in declared:
                raise InvalidArgument(f"Output '{name}' is {declared}, which no column holds. Pick others.")
            if list(self.outputs.values()).count(column) > 1:
                raise InvalidArgument(f"Two outputs go to the column '{column}'. Give each its own.")


def _bind_inputs(
    session: InferenceSession,
    columns: Mapping[str, str | Sequence[str]],
    constants: Mapping[str, Any],
    null_as_nan: bool,
) -> list[Input]:
    declared = {info.name: info for info in [*session.get_inputs(), *session.get_overridable_initializers()]}
    for name in [*columns, *constants]:
        if name not in declared:
            raise InvalidArgument(f"The model has no input '{name}'; it has {quoted([*declared])}.")
        if name in columns and name in constants:
            raise InvalidArgument(f"Input '{name}' has both a column and a constant. Leave one out.")
    required = [info.name for info in session.get_inputs() if not info.type.startswith("optional")]
    sources = {name: name for name in required if name not in constants} | dict(columns)
    if not sources:
        raise InvalidArgument("No input of the model comes from a column, so there is nothing to score.")
    return [
        Input(declared[name], [source] if isinstance(source, str) else source, null_as_nan)
        for name, source in sources.items()
    ]


def _take(rows: Array | list[Array], positions: list[int]) -> Array:
    return np.stack([rows[at] for at in positions]) if isinstance(rows, list) else rows[positions]


def to_column(runs: list[Run], output: int) -> Array:
    """An output in the order of the rows: one array if they have one shape, or else an array of objects."""
    pieces = [values[output] for _, values in runs]
    if all(isinstance(piece, np.ndarray) and piece.shape[1:] == pieces[0].shape[1:] for piece in pieces):
        column = np.concatenate(pieces)
    else:
        column = np.fromiter((row for piece in pieces for row in piece), object)
    return column[row_order(runs)]


def row_order(runs: list[Run]) -> Array:
    """Where each row stands once the runs are laid end to end."""
    return np.argsort(np.concatenate([positions for positions, _ in runs]))
