"""What writers note in a footer's key-value pairs. A reader may trust these over the file's own schema."""

import base64
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

KeyValues: TypeAlias = Mapping[bytes, bytes]

_ARROW = b"ARROW:schema"
_PANDAS = b"pandas"
_UNNAMED_INDEX = "__index_level_0__"
# Readers refuse a column that these lack, and without them go by the file's own schema.
_CLOSED_SCHEMAS = (b"avro.schema", b"parquet.avro.schema", b"iceberg.schema", b"pig.schema")
_SPARK_TYPES = {
    "bool": "boolean",
    "float": "float",
    "double": "double",
    "string": "string",
    "int8": "byte",
    "int16": "short",
    "int32": "integer",
    "int64": "long",
    "uint8": "short",
    "uint16": "integer",
    "uint32": "long",
    "uint64": "decimal(20,0)",
}


@dataclass(frozen=True)
class Change:
    """How the columns of a result differ from those of its source."""

    dropped: Collection[str]
    added: Sequence[pa.Field]
    #: Those that keep their values but not their dictionary pages.
    reencoded: Collection[str]


@dataclass(frozen=True)
class RowLabels:
    """A pandas index of evenly spaced numbers. It is in no column, and fits only the whole file."""

    name: Any
    values: range

    @staticmethod
    def of(pairs: KeyValues, rows: int) -> "RowLabels | None":
        match _json(pairs.get(_PANDAS)):
            case {"index_columns": [{"start": int(start), "stop": int(stop), "step": int(step)} as index]}:
                if step and len(values := range(start, stop, step)) == rows:
                    return RowLabels(index.get("name"), values)
        return None

    def only_count(self, rows_before: int) -> bool:
        """Whether they say no more than a row's place in its file or in the data set."""
        return self.name is None and self.values.step == 1 and self.values.start in (0, rows_before)

    def field(self, taken: Collection[str]) -> pa.Field:
        is_free = isinstance(self.name, str) and self.name not in taken
        return pa.field(self.name if is_free else _UNNAMED_INDEX, pa.int64(), metadata={_PANDAS: b"index"})


def categorical_columns(pairs: KeyValues) -> set[str]:
    match _json(pairs.get(_PANDAS)):
        case {"columns": list(columns)}:
            return {_pandas_field(column) for column in columns if column.get("pandas_type") == "categorical"}
    return set()


def describe_result(pairs: KeyValues, change: Change) -> dict[bytes, bytes]:
    """The source's pairs, as they hold for the result."""
    result = {key: value for key, value in pairs.items() if key not in _CLOSED_SCHEMAS}
    for key, edit in _JSON_EDITS.items():
        if isinstance(content := _json(result.get(key)), dict):
            edit(content, change)
            result[key] = json.dumps(content).encode()
            if not content:
                del result[key]
    if stored := result.pop(_ARROW, None):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        fields = [field for field in schema if field.name not in change.dropped]
        fields += [field.remove_metadata() for field in change.added]
        own = {key: value for key, value in (schema.metadata or {}).items() if key not in pairs}
        result[_ARROW] = base64.b64encode(pa.schema(fields, own | result).serialize())
    return result


def _edit_pandas(content: dict[str, Any], change: Change) -> None:
    columns = [column for column in content.get("columns", []) if _pandas_field(column) not in change.dropped]
    index = [
        each
        for each in content.get("index_columns", [])
        if isinstance(each, dict) or each not in change.dropped
    ]
    for column in columns:
        # fastparquet would take one part's dictionary for the categories of all.
        if column.get("pandas_type") == "categorical" and _pandas_field(column) in change.reencoded:
            column |= {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    # Of the added fields, only that of `RowLabels` has metadata.
    for field in (field for field in change.added if field.metadata):
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        columns.append({"name": index[0].get("name"), "field_name": field.name, **types})
        index = [field.name]
    content |= {"columns": columns, "index_columns": index}


def _pandas_field(column: Mapping[str, Any]) -> str:
    return str(column.get("field_name", column.get("name")))


def _edit_spark(content: dict[str, Any], change: Change) -> None:
    """Spark sees only the columns that are listed here."""
    content["fields"] = [
        field for field in content.get("fields", []) if field["name"] not in change.dropped
    ] + [
        {"name": field.name, "type": _spark_type(field.type), "nullable": True, "metadata": {}}
        for field in change.added
    ]


def _spark_type(kind: pa.DataType) -> Any:
    if pa.types.is_map(kind):
        key, value = _spark_type(kind.key_type), _spark_type(kind.item_type)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": True}
    return _SPARK_TYPES.get(str(kind), "binary")


def _edit_geo(content: dict[str, Any], change: Change) -> None:
    columns = {
        name: column for name, column in content.get("columns", {}).items() if name not in change.dropped
    }
    content["columns"] = columns
    if not columns:
        content.clear()
    elif content.get("primary_column") not in columns:
        content["primary_column"] = next(iter(columns))


_JSON_EDITS: dict[bytes, Callable[[dict[str, Any], Change], None]] = {
    _PANDAS: _edit_pandas,
    b"org.apache.spark.sql.parquet.row.metadata": _edit_spark,
    b"geo": _edit_geo,
}


def _json(text: bytes | None) -> Any:
    try:
        return json.loads(text or b"")
    except ValueError:
        return None
