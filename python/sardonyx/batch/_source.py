"""A Parquet data set, cut into pieces that workers read on their own."""

import contextlib
import dataclasses
import itertools
import math
import posixpath
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from sardonyx.batch import _footer
from sardonyx.batch._key_values import RowLabels
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile

# Enough pieces to even out the workers' ends and show progress, and none so large that doing it twice hurts.
_PIECES_PER_WORKER = 16
_PIECE_BYTES = 256 << 20
# What a worker holds at a time. Ragged rows find others of their shape within it.
_WINDOW_RUNS = 32
_WINDOW_BYTES = 64 << 20
# The files that give these formats away. Their Parquet files hold deleted rows and old versions too.
_TABLE_FORMATS = {
    "Delta Lake": re.compile(r"(^|/)_delta_log/"),
    "Hudi": re.compile(r"(^|/)\.hoodie/"),
    "Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json"),
}


@dataclass(frozen=True)
class Location:
    filesystem: pa.fs.FileSystem
    path: str
    #: As the user wrote it.
    name: str

    @staticmethod
    def of(name: str) -> "Location":
        if re.match(r"[a-z][a-z0-9+]*://", name):
            filesystem, path = pa.fs.FileSystem.from_uri(name)
            return Location(filesystem, path.rstrip("/"), name)
        return Location(pa.fs.LocalFileSystem(), Path(name).resolve().as_posix(), name)

    def __truediv__(self, child: str) -> "Location":
        return Location(self.filesystem, posixpath.join(self.path, child), posixpath.join(self.name, child))

    def kind(self) -> pa.fs.FileType:
        return self.filesystem.get_file_info(self.path).type

    def files(self) -> list[str]:
        """All files below a folder, relative to it."""
        entries = self.filesystem.get_file_info(pa.fs.FileSelector(self.path, recursive=True))
        folder = pa.fs.FileType.Directory
        return sorted(posixpath.relpath(entry.path, self.path) for entry in entries if entry.type != folder)


@dataclass(frozen=True)
class File:
    location: Location
    #: Its folder within the data set, such as "year=2024".
    folder: str
    columns: list[str]
    rows: int
    row_bytes: float
    footer_checksum: int
    #: An index of pandas that has to become a column to outlast the cut.
    labels: RowLabels | None

    @contextlib.contextmanager
    def footer(self) -> Iterator[bytes]:
        """Errors within are laid on the file."""
        with _opened(self.location, self.footer_checksum) as (_, footer):
            yield footer

    def partition_values(self) -> dict[str, str | None]:
        pairs = (map(unquote, part.split("=", 1)) for part in self.folder.split("/") if "=" in part)
        values = {key: None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs}
        return {key: text for key, text in values.items() if key not in self.columns}


@dataclass(frozen=True)
class Piece:
    number: int
    file: File
    start: int
    stop: int
    window_rows: int


def is_hidden(path: str) -> bool:
    """What Parquet's readers pass over, such as _SUCCESS."""
    return any(part.startswith(("_", ".")) and "=" not in part for part in path.split("/"))


def find_files(source: Location, pass_over: Callable[[str], object] = lambda _: None) -> list[File]:
    """`pass_over` is told of each file that is neither hidden nor Parquet."""
    if source.kind() == pa.fs.FileType.NotFound:
        raise NoSuchFile(f"{source.name} does not exist. Give a Parquet file, or a folder of them.")
    files = [_describe(source, "")] if source.kind() == pa.fs.FileType.File else _files_in(source, pass_over)
    rows_before = itertools.accumulate((file.rows for file in files), initial=0)
    if all(
        not file.labels or file.labels.only_count(rows)
        for file, rows in zip(files, rows_before, strict=False)
    ):
        return [dataclasses.replace(file, labels=None) for file in files]
    return files


def _files_in(folder: Location, pass_over: Callable[[str], object]) -> list[File]:
    names = folder.files()
    for table_format, sign in _TABLE_FORMATS.items():
        if any(map(sign.search, names)):
            raise InvalidArgument(
                f"{folder.name} holds a table of {table_format}, whose files may have rows that were deleted "
                "or replaced. Export the table to plain Parquet first."
            )

    def describe(name: str) -> File | None:
        return _describe(folder / name, posixpath.dirname(name)) if _is_parquet(folder / name) else None

    names = [name for name in names if not is_hidden(name)]
    with ThreadPoolExecutor() as pool:
        found = dict(zip(names, pool.map(describe, names), strict=True))
    if not any(found.values()):
        raise NoSuchFile(f"{folder.name} holds no Parquet file.")
    for name in (name for name, file in found.items() if not file):
        pass_over((folder / name).name)
    return list(filter(None, found.values()))


def _is_parquet(file: Location) -> bool:
    if file.path.lower().endswith((".parquet", ".parq", ".pq")):
        return True
    # Hive and Athena write files without a suffix.
    with file.filesystem.open_input_file(file.path) as stream:
        return stream.read(4) in (_footer.MAGIC, _footer.ENCRYPTED_MAGIC)


@contextlib.contextmanager
def _opened(file: Location, checksum: int | None = None) -> Iterator[tuple[pa.NativeFile, bytes]]:
    """Yields the file and its footer."""
    try:
        with file.filesystem.open_input_file(file.path) as stream:
            _, footer = _footer.locate(stream)
            if checksum not in (None, zlib.crc32(footer)):
                raise InvalidArgument(f"{file.name} changed during the run. Run it again.")
            yield stream, footer
    except (pa.ArrowException, OSError) as error:
        raise InvalidArgument(f"Cannot read {file.name} as Parquet: {error}") from None


def _describe(location: Location, folder: str) -> File:
    with _opened(location) as (_, footer):
        metadata = _footer.parse(footer)
        rows, names = metadata.num_rows, metadata.schema.to_arrow_schema().names
        size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
        labels = RowLabels.of(metadata.metadata or {}, rows)
        return File(location, folder, names, rows, size / max(rows, 1), zlib.crc32(footer), labels)


def cut(files: Sequence[File], workers: int, rows_per_run: int) -> list[Piece]:
    even_share = sum(file.rows for file in files) / (workers * _PIECES_PER_WORKER)

    def in_whole_runs(*limits: float) -> int:
        return math.ceil(min(limits) / rows_per_run) * rows_per_run

    pieces: list[Piece] = []
    for file in (file for file in files if file.rows):
        size = in_whole_runs(even_share, _PIECE_BYTES / max(file.row_bytes, 1))
        window = in_whole_runs(size, _WINDOW_RUNS * rows_per_run, _WINDOW_BYTES / max(file.row_bytes, 1))
        for start in range(0, file.rows, size):
            pieces.append(Piece(len(pieces), file, start, min(start + size, file.rows), window))
    return pieces


@dataclass(frozen=True)
class Selection:
    """What to read of a file."""

    columns: Sequence[str] | None = None
    #: Stands in for the file's own footer.
    metadata: pq.FileMetaData | None = None
    #: The leaves to read as dictionaries.
    dictionaries: Sequence[int] = ()


class Reader:
    """Keeps its place between pieces, since a row group can only be decoded from its start."""

    def __init__(self, selection: Selection | None = None) -> None:
        self._selection = selection or Selection()
        self._path: str | None = None
        self._position = self._group_end = 0
        self._batches: Iterator[tuple[pa.RecordBatch, int]] = iter(())
        self._pending: pa.RecordBatch | None = None

    def windows(self, piece: Piece) -> Iterator[tuple[int, pa.Table]]:
        """Yields the rows of a piece, a table at a time, each with its position in the file."""
        if self._path != piece.file.location.path or not self._position <= piece.start < self._group_end:
            self._batches, self._pending = self._decode(piece), None
        self._path = None  # A failure loses the place.
        for start in range(piece.start, piece.stop, piece.window_rows):
            yield start, pa.Table.from_batches(self._take(start, min(start + piece.window_rows, piece.stop)))
        self._path = piece.file.location.path

    def _take(self, start: int, stop: int) -> list[pa.RecordBatch]:
        taken: list[pa.RecordBatch] = []
        while not taken or self._position < stop:
            if not self._pending:
                self._pending, self._position = next(self._batches)
            count = (start if self._position < start else stop) - self._position
            rows, self._pending = self._pending[:count], self._pending[count:]
            if self._position >= start:
                taken.append(rows)
            self._position += len(rows)
        return taken

    def _decode(self, piece: Piece) -> Iterator[tuple[pa.RecordBatch, int]]:
        selection = self._selection
        with _opened(piece.file.location, piece.file.footer_checksum) as (stream, footer):
            parquet = pq.ParquetFile(
                stream,
                metadata=selection.metadata or _footer.parse(footer),
                read_dictionary=selection.dictionaries,
                pre_buffer=False,
                buffer_size=1 << 20,
                page_checksum_verification=True,
            )
            self._group_end = 0
            for group in range(parquet.num_row_groups):
                position = self._group_end
                self._group_end += parquet.metadata.row_group(group).num_rows
                if self._group_end > piece.start:
                    for batch in parquet.iter_batches(
                        piece.window_rows, [group], selection.columns, use_threads=False
                    ):
                        yield batch, position
                        position += len(batch)
