"""Carries columns from one Parquet file to another as they are stored.

Arrow lacks some of Parquet's types, such as INT96 with its range, INTERVAL and ENUM, and writes others in a
form of its own. So it is shown a footer without any annotation, in which every column is plain numbers or
bytes in plain groups. What it writes has the same values at the same levels of nesting, and gets the source's
schema back.
"""

import io
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from sardonyx.batch import _footer, _thrift
from sardonyx.batch._footer import (
    ColumnChunk,
    ColumnMetaData,
    FileMetaData,
    KeyValue,
    PhysicalType,
    RowGroup,
    SchemaElement,
)
from sardonyx.batch._key_values import Change, categorical_columns, describe_result
from sardonyx.batch._source import Selection
from sardonyx.batch._thrift import Field, Kind, Struct, items, list_of

_INT96 = Field(Kind.I32, PhysicalType.INT96)
_BYTES = Field(Kind.I32, PhysicalType.BYTES)
_ORDERED_AS_STORED = {"NONE", "STRING", "ENUM", "JSON", "BSON", "UUID", "DATE", "TIME", "TIMESTAMP"}


@dataclass(frozen=True)
class _Leaf:
    #: Its place among the source's leaves.
    number: int
    element: Struct
    path: list[bytes]


@dataclass(frozen=True)
class _Column:
    name: str
    #: Its part of the schema, depth first.
    elements: list[Struct]
    leaves: list[_Leaf]


class Carrier:
    """For one source file, and all but the `dropped` of its columns."""

    def __init__(self, footer: bytes, dropped: Collection[str]) -> None:
        self._source, self._dropped = _footer.parse(footer), dropped
        decoded = _thrift.decode(footer)
        self._root, columns = _split_schema(items(decoded, FileMetaData.SCHEMA))
        self._columns = [column for column in columns if column.name not in dropped]
        self._leaves = [leaf for column in self._columns for leaf in column.leaves]
        _strip_annotations(decoded)
        bare = _footer.parse(_thrift.encode(decoded))
        names = bare.schema.to_arrow_schema().names
        #: How to read the columns that `write` takes.
        self.selection = Selection(
            [name for name, column in zip(names, columns, strict=True) if column.name not in dropped],
            bare,
            self._dictionary_leaves(columns),
        )

    def _dictionary_leaves(self, columns: list[_Column]) -> list[int]:
        """A dictionary page holds the order of the categories, and those that no row uses.

        Arrow can keep it only for strings and bytes.
        """
        categorical = categorical_columns(self._source.metadata or {})
        return [
            leaf.number
            for column, field in zip(columns, self._source.schema.to_arrow_schema(), strict=True)
            for leaf, kind in zip(column.leaves, _leaf_types(field.type), strict=True)
            if pa.types.is_dictionary(kind) or column.name in categorical
        ]

    def write(self, stream: pa.NativeFile, row_groups: Iterable[pa.Table]) -> None:
        """Each table has the columns of `selection`, and then any new ones."""
        tables = iter(row_groups)
        first = next(tables)
        sink = _HoldingBack(stream)
        # Impala, and the readers of older Spark and Hive, know only the first version of data pages.
        settings = {"data_page_version": "1.0", "write_statistics": self._with_statistics(first.schema)}
        with pq.ParquetWriter(sink, first.schema, store_schema=False, **settings) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
            ending = sink.hold_back()
        start, footer = _footer.locate(pa.BufferReader(ending.getvalue()))
        restored = self._restore(_thrift.decode(footer), list(first.schema)[len(self._columns) :])
        stream.write(ending.getvalue()[:start] + _footer.framed(_thrift.encode(restored)))

    def _with_statistics(self, schema: pa.Schema) -> list[str]:
        """The leaves whose stored values sort as their true ones do. Readers skip rows by their extremes."""
        empty = pa.BufferOutputStream()
        pq.write_metadata(schema, empty)
        paths = [leaf.path for leaf in pq.read_metadata(pa.BufferReader(empty.getvalue())).schema]
        sources = [self._source.schema.column(leaf.number) for leaf in self._leaves]
        return [
            path
            for path, source in itertools.zip_longest(paths, sources)
            if source is None or _sorts_as_stored(source)
        ]

    def _restore(self, footer: Struct, added: list[pa.Field]) -> Struct:
        _, written = _split_schema(items(footer, FileMetaData.SCHEMA))
        columns = self._columns + written[len(self._columns) :]
        root = self._root | {SchemaElement.CHILD_COUNT: Field(Kind.I32, len(columns))}
        elements = [element for column in columns for element in column.elements]
        footer[FileMetaData.SCHEMA] = list_of(Kind.STRUCT, [root, *elements])
        for chunks in _chunks_by_row_group(footer):
            for chunk, leaf in zip(chunks, self._leaves, strict=False):
                chunk[ColumnMetaData.TYPE] = leaf.element[SchemaElement.TYPE]
                chunk[ColumnMetaData.PATH] = list_of(Kind.BINARY, leaf.path)
        reencoded = [
            column.name for column in self._columns if column.leaves[0].element[SchemaElement.TYPE] != _BYTES
        ]
        change = Change(self._dropped, added, reencoded)
        pairs = [
            {KeyValue.KEY: Field(Kind.BINARY, key), KeyValue.VALUE: Field(Kind.BINARY, value)}
            for key, value in describe_result(self._source.metadata or {}, change).items()
        ]
        footer[FileMetaData.KEY_VALUES] = list_of(Kind.STRUCT, pairs)
        # Hive, Impala and Spark decide by this name whether an INT96 is in UTC or in local time.
        has_int96 = any(leaf.element[SchemaElement.TYPE] == _INT96 for leaf in self._leaves)
        if has_int96 and self._source.created_by.startswith("parquet-mr"):
            footer[FileMetaData.CREATED_BY] = Field(Kind.BINARY, self._source.created_by.encode())
        return footer


class _HoldingBack(io.RawIOBase):
    """Passes on what is written until told to hold it back, since an object store's file cannot be edited."""

    def __init__(self, stream: pa.NativeFile) -> None:
        self._target = stream

    def hold_back(self) -> io.BytesIO:
        self._target = held = io.BytesIO()
        return held

    def writable(self) -> bool:
        return True

    def write(self, data: object) -> int:
        return int(self._target.write(data))


def _split_schema(schema: list[Struct]) -> tuple[Struct, list[_Column]]:
    """The root, and the columns below it."""
    remaining, numbers = iter(schema[1:]), itertools.count()

    def descend(element: Struct, column: _Column, parents: list[bytes]) -> None:
        column.elements.append(element)
        path = [*parents, element[SchemaElement.NAME].value]
        children = element[SchemaElement.CHILD_COUNT].value if SchemaElement.CHILD_COUNT in element else 0
        for child in itertools.islice(remaining, children):
            descend(child, column, path)
        if not children:
            column.leaves.append(_Leaf(next(numbers), element, path))

    columns = []
    for element in remaining:
        columns.append(_Column(element[SchemaElement.NAME].value.decode(), [], []))
        descend(element, columns[-1], [])
    return schema[0], columns


def _strip_annotations(footer: Struct) -> None:
    """Names become numbers too, as a name may occur twice or hold a dot."""
    bytes_type = Field(Kind.I32, PhysicalType.FIXED_LENGTH_BYTES)
    bare = []
    for number, element in enumerate(items(footer, FileMetaData.SCHEMA)):
        bare.append({key: element[key] for key in map(int, SchemaElement) if key in element})
        bare[-1][SchemaElement.NAME] = Field(Kind.BINARY, b"#%d" % number)
        if element.get(SchemaElement.TYPE) == _INT96:
            bare[-1] |= {SchemaElement.TYPE: bytes_type, SchemaElement.TYPE_LENGTH: Field(Kind.I32, 12)}
    footer[FileMetaData.SCHEMA] = list_of(Kind.STRUCT, bare)
    footer.pop(FileMetaData.KEY_VALUES, None)
    footer.pop(FileMetaData.COLUMN_ORDERS, None)
    for chunk in itertools.chain.from_iterable(_chunks_by_row_group(footer)):
        chunk.pop(ColumnMetaData.STATISTICS, None)
        if chunk[ColumnMetaData.TYPE] == _INT96:
            chunk[ColumnMetaData.TYPE] = bytes_type


def _chunks_by_row_group(footer: Struct) -> Iterator[list[Struct]]:
    for group in items(footer, FileMetaData.ROW_GROUPS):
        chunks = items(group, RowGroup.COLUMNS)
        if any(ColumnChunk.META_DATA not in chunk for chunk in chunks):
            raise OSError("One of its columns is encrypted.")
        yield [chunk[ColumnChunk.META_DATA].value for chunk in chunks]


def _leaf_types(kind: pa.DataType) -> list[pa.DataType]:
    kind = getattr(kind, "storage_type", kind)
    return [leaf for at in range(kind.num_fields) for leaf in _leaf_types(kind.field(at).type)] or [kind]


def _sorts_as_stored(leaf: pq.ColumnSchema) -> bool:
    if leaf.logical_type.type in ("INT", "DECIMAL"):
        return leaf.physical_type in ("INT32", "INT64") and not leaf.converted_type.startswith("UINT")
    return leaf.physical_type != "INT96" and leaf.logical_type.type in _ORDERED_AS_STORED
