"""What a worker of `sardonyx batch` does: it reads a piece, scores it and writes a draft."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sardonyx.batch import BadRowError, SharedModel, Worker
from sardonyx.batch._destination import new_draft
from sardonyx.batch._inputs import quoted
from sardonyx.batch._source import File, Location, Piece, Reader
from sardonyx.capi.onnxruntime_pybind11_state import Error, InvalidArgument

_ROW_GROUP_BYTES = 64 << 20


@dataclass(frozen=True)
class Job:
    model: Path | SharedModel
    #: Keyword arguments of `Worker`.
    settings: Mapping[str, Any]
    #: Columns that are not carried through.
    drop: Sequence[str]


class PieceScorer:
    def __init__(self, job: Job) -> None:
        self._job, self._reader = job, Reader()
        self._worker = Worker(job.model, **job.settings)

    def check(self, file: File) -> None:
        """Refuses a file whose columns do not suit the job."""
        try:
            self._worker._needed_columns([*file.columns, *file.partition_values()])
            if unknown := [name for name in self._job.drop if name not in file.columns]:
                raise InvalidArgument(f"There is no {quoted(unknown)} to drop among {quoted(file.columns)}.")
        except InvalidArgument as error:
            raise InvalidArgument(f"{file.location.name}: {error}") from None

    def score(self, piece: Piece) -> Iterator[pa.Table]:
        # These stay in the names of folders, and are columns only for the model.
        partitions = self._partition_inputs(piece.file)
        for start, table in self._reader.windows(piece):
            rows = table
            for name, value in partitions.items():
                rows = rows.append_column(name, pa.repeat(value, len(table)))
            try:
                yield self._worker(rows).drop_columns([*partitions, *self._job.drop])
            except BadRowError as error:
                where = f"Row {start + error.position} (counting from 0) of {piece.file.location.name}"
                raise InvalidArgument(f"{where}: {error.reason}") from None

    def _partition_inputs(self, file: File) -> dict[str, Any]:
        is_text = {column: each.is_text for each in self._worker._scorer.inputs for column in each.columns}
        values = {name: text for name, text in file.partition_values().items() if name in is_text}
        return {
            name: text if is_text[name] or text is None else _number(text) for name, text in values.items()
        }


def _number(text: str) -> Any:
    """What is not a number stays text, for the worker to refuse."""
    for parse in (int, float, json.loads):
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
            _write(self._drafts / draft, self._scorer.score(piece))
        except Error as error:
            return {"piece": piece.number, "draft": "", "error": str(error)}
        except (OSError, MemoryError, pa.ArrowException) as error:
            where = f"Rows {piece.start} to {piece.stop - 1} of {piece.file.location.name}"
            return {"piece": piece.number, "draft": "", "error": f"{where}: {type(error).__name__}: {error}"}
        return {"piece": piece.number, "draft": draft, "error": ""}


def _write(file: Location, tables: Iterable[pa.Table]) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for group in _row_groups(tables):
            if writer is None:
                stream = stack.enter_context(file.filesystem.open_output_stream(file.path))
                writer = stack.enter_context(pq.ParquetWriter(stream, group.schema))
            writer.write_table(group)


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
