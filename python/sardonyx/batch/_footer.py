"""A Parquet file's footer: where it lies, and the numbers that the format gives its fields."""

import enum

import pyarrow as pa
import pyarrow.parquet as pq

MAGIC = b"PAR1"
ENCRYPTED_MAGIC = b"PARE"
_END_BYTES = 8


class FileMetaData(enum.IntEnum):
    SCHEMA = 2
    ROW_GROUPS = 4
    KEY_VALUES = 5
    CREATED_BY = 6
    COLUMN_ORDERS = 7


class SchemaElement(enum.IntEnum):
    TYPE = 1
    TYPE_LENGTH = 2
    REPETITION = 3
    NAME = 4
    CHILD_COUNT = 5


class RowGroup(enum.IntEnum):
    COLUMNS = 1


class ColumnChunk(enum.IntEnum):
    META_DATA = 3


class ColumnMetaData(enum.IntEnum):
    TYPE = 1
    PATH = 3
    STATISTICS = 12


class KeyValue(enum.IntEnum):
    KEY = 1
    VALUE = 2


class PhysicalType(enum.IntEnum):
    INT96 = 3
    BYTES = 6
    FIXED_LENGTH_BYTES = 7


def locate(file: pa.NativeFile) -> tuple[int, bytes]:
    """Where the footer starts, and its bytes."""
    end = file.size() - _END_BYTES
    ending = file.read_at(_END_BYTES, end) if end >= 0 else b""
    if ending.endswith(ENCRYPTED_MAGIC):
        raise OSError("It is encrypted.")
    length = int.from_bytes(ending[:4], "little")
    if not ending.endswith(MAGIC) or length > end:
        raise OSError("It does not end in a footer, so it is truncated or of another format.")
    return end - length, file.read_at(length, end - length)


def framed(footer: bytes) -> bytes:
    """The end of a file that has this footer."""
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def parse(footer: bytes) -> pq.FileMetaData:
    return pq.read_metadata(pa.BufferReader(MAGIC + framed(footer)))
