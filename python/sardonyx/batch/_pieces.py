"""What a worker of `sardonyx batch` does: it reads a piece, scores it and writes a draft."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from sardonyx.batch import BadRowError, SharedModel, Worker
from sardonyx.batch._carrying import Carrier
from sardonyx.batch._destination import new_draft
from sardonyx.batch._inputs import quoted
from sardonyx.batch._source import File, Location, Piece, Reader, Selection
from sardonyx.capi.onnxruntime_pybind11_state import Error, InvalidArgument

_ROW_GROUP_BYTES = 64 << 20


@dataclass(frozen=True)
class Job:
    model: Path | SharedModel
    #: Keyword arguments of `Worker`.
    settings: Mapping[str, Any]
    #: Columns that are not carried through.
    drop: Sequence[str]


@dataclass(frozen=True)
class _OpenFile:
    path: str
    carrier: Carrier
    #: The columns of the result as they are stored, and those for the model as what they mean.
    carried: Reader
    fed: Reader


class PieceScorer:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._open: _OpenFile | None = None
        self.worker = Worker(job.model, **job.settings)
        self._inputs = {column: each for each in self.worker._scorer.inputs for column in each.columns}

    def check(self, file: File) -> None:
        """Refuses a file whose columns do not suit the job."""
        try:
            self.worker._needed_columns([*file.columns, *file.partition_values()])
            if unknown := [name for name in self._job.drop if name not in file.columns]:
                raise InvalidArgument(f"There is no {quoted(unknown)} to drop among {quoted(file.columns)}.")
        except InvalidArgument as error:
            raise InvalidArgument(f"{file.location.name}: {error}") from None

    def write(self, piece: Piece, stream: pa.NativeFile) -> None:
        """Scores a piece, and writes it as a Parquet file."""
        self._opened(piece.file).carrier.write(stream, _row_groups(self.score(piece)))

    def score(self, piece: Piece) -> Iterator[pa.Table]:
        """Yields the carried columns as they are stored, followed by the new ones."""
        file, source = piece.file, self._opened(piece.file)
        outputs = list(self.worker._scorer.outputs.values())
        both = zip(source.carried.windows(piece), source.fed.windows(piece), strict=True)
        for (start, table), (_, rows) in both:
            scored = self._with_outputs(rows, file, start)
            added = [(scored.field(name), scored[name]) for name in outputs]
            if file.labels:
                labels = pa.array(file.labels.values[start : start + len(rows)], pa.int64())
                added.append((file.labels.field([*file.columns, *file.partition_values(), *outputs]), labels))
            fields, columns = zip(*added, strict=True)
            yield pa.table([*table.columns, *columns], schema=pa.schema([*table.schema, *fields]))

    def _opened(self, file: File) -> _OpenFile:
        if self._open is None or self._open.path != file.location.path:
            with file.footer() as footer:
                carrier = Carrier(footer, self._job.drop)
            fed = Selection([name for name in self._inputs if name in file.columns])
            self._open = _OpenFile(file.location.path, carrier, Reader(carrier.selection), Reader(fed))
        return self._open

    def _with_outputs(self, rows: pa.Table, file: File, start: int) -> pa.Table:
        # These stay in the names of folders, and are columns only for the model.
        for name, text in file.partition_values().items():
            if name in self._inputs:
                value = text if self._inputs[name].is_text or text is None else _number(text)
                rows = rows.append_column(name, pa.repeat(value, len(rows)))
        try:
            return self.worker(rows)
        except BadRowError as error:
            where = f"Row {start + error.position} (counting from 0) of {file.location.name}"
            raise InvalidArgument(f"{where}: {error.reason}") from None


def _number(text: str) -> Any:
    """What is not a number stays text, for the worker to refuse."""
    # Python would read 2024_01 as 202401.
    for parse in () if "_" in text else (int, float, json.loads):
        with contextlib.suppress(ValueError):
            return parse(text)
    return text


class PieceWriter:
    """The class for `map_batches`. It answers each piece with the name of a draft, or with an error."""

    def __init__(self, job: Job, pieces: Sequence[Piece], drafts: Location) -> None:
        self._job, self._pieces, self._drafts = job, pieces, drafts

    @functools.cached_property
    def _scorer(self) -> PieceScorer:
        # Not in __init__, whose errors and deaths Ray answers with a traceback or with endless restarts.
        return PieceScorer(self._job)

    def __call__(self, batch: Mapping[str, Any]) -> pa.Table:
        return pa.Table.from_pylist([self._receipt(self._pieces[number]) for number in batch["piece"]])

    def _receipt(self, piece: Piece) -> dict[str, Any]:
        try:
            draft = new_draft(self._drafts, piece)
            with self._drafts.filesystem.open_output_stream((self._drafts / draft).path) as stream:
                self._scorer.write(piece, stream)
        except Error as error:
            return {"piece": piece.number, "draft": "", "error": str(error)}
        except (OSError, MemoryError, pa.ArrowException) as error:
            where = f"Rows {piece.start} to {piece.stop - 1} of {piece.file.location.name}"
            return {"piece": piece.number, "draft": "", "error": f"{where}: {type(error).__name__}: {error}"}
        return {"piece": piece.number, "draft": draft, "error": ""}


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in tables:
        held.append(table)
        size += table.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
