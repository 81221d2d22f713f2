"""Columns that are only carried come out with the values and the types that they went in with."""

import datetime
import json
import struct
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sardonyx.batch import _footer, _thrift
from sardonyx.batch._footer import FileMetaData, SchemaElement
from sardonyx.batch._pieces import Job, PieceScorer
from sardonyx.batch._source import Location, cut, find_files
from sardonyx.batch._thrift import Field, Kind, items
from support import parse

ROWS = 12
X = np.arange(ROWS, dtype=np.float32)
CONVERTED_TYPE, LOGICAL_TYPE = 6, 10


@pytest.fixture(autouse=True)
def _in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    Path("model.onnx").write_bytes(model.SerializeToString())


def score(source="in.parquet", drop=()):
    """Writes parts of five rows to the folder `out`, and returns the first."""
    scorer = PieceScorer(Job(Path("model.onnx"), {}, drop))
    Path("out").mkdir()
    for piece in cut(find_files(Location.of(source)), 1, 5):
        with pa.OSFile(f"out/{piece.number}.parquet", "wb") as stream:
            scorer.write(piece, stream)
    return "out/0.parquet"


def write(columns, **settings):
    pq.write_table(pa.table({**columns, "x": X}), "in.parquet", row_group_size=7, **settings)


def repeated(values, kind=None):
    return pa.array((values * ROWS)[:ROWS], kind)


def query(text):
    with duckdb.connect() as connection:
        return connection.sql(text).fetchall()


def assert_carried(part):
    """DuckDB has a reader of its own, and shows the schema as it is stored."""
    schema = "select columns(* exclude file_name) from parquet_schema('{}') offset 1"
    assert query(schema.format(part))[:-1] == query(schema.format("in.parquet"))
    assert query("select columns(* exclude y)::text from 'out/*.parquet'") == query(
        "select columns(*)::text from 'in.parquet'"
    )
    assert query("select y from 'out/*.parquet'") == [(-x,) for x in X]


def edit_footer(edit):
    """Makes of in.parquet what only other writers can write."""
    content = Path("in.parquet").read_bytes()
    start, encoded = _footer.locate(pa.BufferReader(content))
    footer = _thrift.decode(encoded)
    assert _thrift.encode(footer) == encoded
    edit(footer)
    Path("in.parquet").write_bytes(content[:start] + _footer.framed(_thrift.encode(footer)))


def chunks(footer):
    groups = items(footer, FileMetaData.ROW_GROUPS)
    return [chunk[3].value for group in groups for chunk in items(group, 1)]


#: Days since 1970, and nanoseconds of the day: 9999-12-31, 0001-01-01 and a day of 2024.
MOMENTS = [(2932896, 86_399_999_999_999), (-719162, 1), (20000, 123_456_789)]


def write_int96(created_by, **settings):
    stamps = [struct.pack("<qi", nanoseconds, day + 2440588) for day, nanoseconds in MOMENTS]
    kind = pa.binary(12)
    columns = {
        "at": repeated([*stamps, None], kind),
        "list": repeated([stamps, [], None, [None]], pa.list_(kind)),
        "map": repeated([[("k", {"at": stamps[0]})], None], pa.map_(pa.string(), pa.struct({"at": kind}))),
    }
    write(columns, store_schema=False, write_statistics=False, **settings)

    def relabel(footer):
        for part in [*items(footer, FileMetaData.SCHEMA), *chunks(footer)]:
            if part.get(1) == Field(Kind.I32, 7):
                part[1] = Field(Kind.I32, 3)
        footer[FileMetaData.CREATED_BY] = Field(Kind.BINARY, created_by.encode())

    edit_footer(relabel)


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_int96_keeps_far_dates_and_nanoseconds(use_dictionary):
    write_int96("impala version 4.1.0", use_dictionary=use_dictionary)
    assert_carried(part := score())
    # Microseconds hold the dates, and nanoseconds, though they wrap around, the last digits.
    for unit in ("us", "ns"):
        source, result = (pq.read_table(at, coerce_int96_timestamp_unit=unit) for at in ("in.parquet", "out"))
        assert result.drop_columns("y") == source
    last_moment = datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)
    assert pq.read_table(part, coerce_int96_timestamp_unit="us")["at"][0].as_py() == last_moment
    assert pq.read_table(part)["at"][2].value % 10**9 == 123_456_789


def test_hive_can_still_tell_that_it_wrote_the_timestamps():
    write_int96(name := "parquet-mr version 1.10.0 (build 031a665)")
    assert pq.read_metadata(score()).created_by == name


def test_the_types_of_duckdb():
    columns = """
        i::float as x, interval (i) month + interval (i * 40) hour as span, uuid() as id,
        ('{"a": ' || i || '}')::json as document, (i - 5)::decimal(4, 1) as small,
        (i - 5)::decimal(15, 2) as middle, (i - 5)::decimal(38, 9) as large,
        (18446744073709551615 - i)::ubigint as unsigned, (250 - i)::utinyint as byte,
        '12:00:00+02'::timetz as zoned, '9999-12-31'::timestamptz as far, 'infinity'::timestamp as never,
        '2024-01-01 00:00:00.123456789'::timestamp_ns as fine, 'b'::enum('b', 'a') as choice,
        map {i: [interval 1 day, null]} as nested, {'a.b': i, 'c': {'d': null::uuid}} as "dotted.name"
    """
    with duckdb.connect() as connection:
        connection.sql(f"copy (select {columns} from range({ROWS}) t(i)) to 'in.parquet' (field_ids 'auto')")
    assert_carried(score())


NOON = datetime.datetime(2024, 1, 1, 12)
REQUIRED = pa.struct(
    [pa.field(name, kind, nullable=False) for name, kind in [("a", pa.int8()), ("b", pa.string())]]
)
ARROW_COLUMNS = {
    "half": repeated([np.float16(-1.5), None, np.float16(2)], pa.float16()),
    "unsigned": repeated([2**32 - 1, 1], pa.uint32()),
    "decimal": repeated([Decimal("-1.25"), Decimal("3.00")], pa.decimal128(7, 2)),
    "wide": repeated([Decimal(10**60)], pa.decimal256(70, 0)),
    "zoned": repeated([NOON], pa.timestamp("ns", "Asia/Tokyo")),
    "seconds": repeated([NOON], pa.timestamp("s")),
    "time": repeated([1, None], pa.time32("ms")),
    "duration": repeated([5], pa.duration("us")),
    "uuid": repeated([uuid.UUID(int=7).bytes], pa.uuid()),
    "json": repeated(["[1]"], pa.json_()),
    "nothing": pa.nulls(ROWS),
    "flag": repeated([True, None, False]),
    "large": repeated([["é"], None], pa.large_list(pa.large_string())),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((ROWS, 2, 3), np.int16)),
    "required": repeated([{"a": 1, "b": "c"}, None], REQUIRED),
    "levels": repeated([[[1, None], [], None], [], None]),
}


@pytest.mark.parametrize(
    "settings",
    [{}, {"store_decimal_as_integer": True, "use_compliant_nested_type": False, "store_schema": False}],
)
def test_the_types_of_arrow(settings):
    write(ARROW_COLUMNS, **settings)
    assert_carried(score())
    assert pq.read_table("out").drop_columns("y") == pq.read_table("in.parquet")


def test_statistics_never_hide_a_row():
    write(ARROW_COLUMNS)
    group = pq.read_metadata(score()).row_group(0)
    extremes = {
        group.column(at).path_in_schema: group.column(at).statistics for at in range(group.num_columns)
    }
    assert [extremes[name] for name in ("half", "unsigned", "decimal")] == [None] * 3
    assert (extremes["x"].max, extremes["y"].min) == (4, -4)
    assert query("select count(*) from 'out/*.parquet' where unsigned = 1 and decimal > 0") == [(6,)]


def test_old_lists_and_enums():
    lists = repeated([[1, 2], []], pa.list_(pa.field("element", pa.int32(), nullable=False)))
    fields = [pa.field(name, lists.type, nullable=name == "two") for name in ("two", "bare")]
    schema = pa.schema([*fields, ("enum", pa.string()), ("x", pa.float32())])
    pq.write_table(
        pa.table([lists, lists, repeated(["A", "B"]), X], schema), "in.parquet", store_schema=False
    )

    def to_old_forms(footer):
        root, two, _, item, _, _, bare, enum, x = items(footer, FileMetaData.SCHEMA)
        for element, name in [(item, b"array"), (bare, b"bare")]:
            element[SchemaElement.NAME] = Field(Kind.BINARY, name)
            element[SchemaElement.REPETITION] = Field(Kind.I32, 2)
        enum[CONVERTED_TYPE] = Field(Kind.I32, 4)
        del enum[LOGICAL_TYPE]
        footer[FileMetaData.SCHEMA] = _thrift.list_of(Kind.STRUCT, [root, two, item, bare, enum, x])

    edit_footer(to_old_forms)
    assert_carried(score())
    assert pq.read_table("out")["bare"].to_pylist()[:2] == [[1, 2], []]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(ROWS),
        pd.RangeIndex(100, 100 + 2 * ROWS, 2),
        pd.RangeIndex(ROWS, name="id"),
        pd.RangeIndex(ROWS, name="x"),
        pd.MultiIndex.from_product([["a", "b"], range(6)], names=["p", None]),
    ],
)
def test_pandas_gets_its_frame_back(index):
    sizes = pd.Categorical(["large"] * 6 + ["small"] * 6, ["small", "unused", "large"], ordered=True)
    frame = pd.DataFrame({"x": X, "size": sizes, "count": pd.array([2**60 + 1, None] * 6, "Int64")}, index)
    frame.assign(extra=1).to_parquet("in.parquet")
    score(drop=["extra"])
    pd.testing.assert_frame_equal(pd.read_parquet("out"), frame.assign(y=-X))


def test_numbers_are_not_called_categories_once_their_dictionary_is_gone():
    pd.DataFrame(
        {"x": X, "grade": pd.Categorical([5, 3] * 6), "size": pd.Categorical(["s"] * 12)}
    ).to_parquet("in.parquet")
    columns = pq.read_schema(score()).pandas_metadata["columns"]
    assert [column["name"] for column in columns if column["pandas_type"] == "categorical"] == ["size"]
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("in.parquet").assign(y=-X))


def test_an_index_of_pandas_outlasts_the_cut_of_several_files():
    frame = pd.DataFrame({"x": X}, pd.RangeIndex(500, 500 + ROWS, name="id"))
    Path("set").mkdir()
    frame[:7].to_parquet("set/a.parquet")
    frame[7:].to_parquet("set/b.parquet")
    score("set")
    pd.testing.assert_frame_equal(pd.read_parquet("out"), frame.assign(y=-X))


def test_other_writers_notes_describe_the_result():
    def field(name, kind):
        return {"name": name, "type": kind, "nullable": True, "metadata": {}}

    spark = b"org.apache.spark.sql.parquet.row.metadata"
    notes = {
        spark: json.dumps({"type": "struct", "fields": [field("shape", "binary"), field("x", "float")]}),
        "geo": json.dumps({"primary_column": "shape", "columns": {"shape": {"encoding": "WKB"}}}),
        "parquet.avro.schema": "{}",
        "org.apache.spark.legacyINT96": "",
    }
    pq.write_table(pa.table({"shape": repeated([b""]), "x": X}, metadata=notes), "in.parquet")
    result = pq.read_metadata(score(drop=["shape"])).metadata
    assert result.keys() == {spark, b"org.apache.spark.legacyINT96", b"ARROW:schema"}
    assert json.loads(result[spark])["fields"] == [field("x", "float"), field("y", "float")]


def test_nothing_need_be_carried():
    write({})
    score(drop=["x"])
    assert pq.read_table("out").to_pydict() == {"y": (-X).tolist()}
