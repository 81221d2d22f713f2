"""`Worker` on batches of NumPy arrays and on Arrow tables, outside Ray."""

import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sardonyx
from sardonyx import InvalidArgument
from sardonyx.batch import BadRowError, Worker
from support import parse, random, session


def worker(text, *, weights=None, **settings):
    return Worker(parse(text, **weights or {}).SerializeToString(), **settings)


def echo(declared, **settings):
    return worker(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", **settings)


def outputs(worker, **columns):
    return worker(pa.table(columns))["y"].to_pylist()


LOOKUP = "g (int64[n, t] x) => (float[n, t, 2] y) { y = Gather(table, x) }"
TABLE = {"table": random(10, 2)}


@pytest.mark.parametrize("batch", ["n", 1, 4])
@pytest.mark.parametrize("rows", [1, 4, 70])
def test_any_number_of_rows_equals_a_plain_run(batch, rows):
    text = "g (float[{0}, 5] x) => (float[{0}, 3] y) {{ y = MatMul(x, w) }}"
    weights, x = {"w": random(5, 3)}, random(rows, 5)
    (expected,) = session(parse(text.format("n"), **weights)).run(None, {"x": x})
    result = worker(text.format(batch), weights=weights)({"id": np.arange(rows), "x": x})
    assert list(result) == ["id", "x", "y"]
    np.testing.assert_allclose(result["y"], expected, atol=1e-6, strict=True)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=1), st.integers(1, 4), st.booleans())
def test_ragged_rows_keep_their_order(rows, size, fixed):
    lookup = worker(LOOKUP.replace("[n,", f"[{size},") if fixed else LOOKUP, weights=TABLE, rows_per_run=size)
    expected = [TABLE["table"][row].tolist() for row in rows]
    column = pa.chunked_array([rows[:1], rows[1:]], pa.list_(pa.int32()))
    assert outputs(lookup, x=column) == expected
    assert [row.tolist() for row in lookup({"x": rows})["y"]] == expected


SQUARES = np.arange(12, dtype=np.float32).reshape(2, 2, 3)


def variable_shapes(shapes):
    storage = pa.array([{"data": list(range(a * b)), "shape": [a, b]} for a, b in shapes])
    return pa.opaque(storage.type, "tensor", "test").wrap_array(storage)


@pytest.mark.parametrize(
    ("declared", "column", "expected"),
    [
        ("float[n]", [0.5, 2.0], [0.5, 2.0]),
        ("float[n, 1]", [1, 2], [[1.0], [2.0]]),
        ("double[n]", [Decimal("1.25")], [1.25]),
        ("int64[n]", [Decimal(2**55 + 1)], [2**55 + 1]),
        ("int64[n]", pa.array([2**55 + 1], pa.decimal128(38, 0)), [2**55 + 1]),
        ("uint64[n]", pa.array([2**64 - 1], pa.decimal128(38, 2)), [2**64 - 1]),
        ("double[n]", pa.array([Decimal("0.3"), Decimal("1e20")], pa.decimal128(38, 17)), [0.3, 1e20]),
        ("bool[n]", [1, 0], [True, False]),
        ("int8[n]", [3.0, -4.0], [3, -4]),
        ("bool[n]", [True, False], [True, False]),
        ("float16[n, 1]", [0.5], [[0.5]]),
        ("bfloat16[n]", [0.5], [0.5]),
        ("string[n, 1]", ["é", ""], [["é"], [""]]),
        ("string[n]", pa.array(["b", "a", "b"]).dictionary_encode(), ["b", "a", "b"]),
        ("string[n, t]", [["a"], ["b", "c"], []], [["a"], ["b", "c"], []]),
        ("float[n, 2]", pa.array([[0, 0], [1, 2]], pa.list_(pa.uint8(), 2))[1:], [[1, 2]]),
        ("float[n, 2]", pa.array([[[1, 2]]], pa.large_list(pa.list_(pa.int64()))), [[1, 2]]),
        ("float[n, 2, 3]", SQUARES.reshape(2, 6).tolist(), SQUARES.tolist()),
        ("float[n, 1, t]", [[1, 2], [3]], [[[1, 2]], [[3]]]),
        ("float[n, t, 2]", [[[1, 2]], []], [[[1, 2]], []]),
        ("float[n, a, b]", pa.FixedShapeTensorArray.from_numpy_ndarray(SQUARES), SQUARES.tolist()),
        ("float[n, a, b]", variable_shapes([(1, 2), (2, 1)]), [[[0, 1]], [[0], [1]]]),
    ],
)
def test_kinds_of_column(declared, column, expected):
    assert outputs(echo(declared), x=column) == expected


def test_a_permuted_tensor_column_is_read_in_its_logical_order():
    storage = pa.array([range(24)], pa.list_(pa.float32(), 24))
    column = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=[2, 0, 1]).wrap_array(storage)
    logical = [[[12 * b + 4 * c + a for c in range(3)] for b in range(2)] for a in range(4)]
    assert outputs(echo("float[n, 4, 2, 3]"), x=column) == [logical]


@pytest.mark.parametrize(
    ("declared", "good", "bad", "reason"),
    [
        ("float[n, 2]", [1, 2], [1, 2, 3], r"has shape \[3\].*takes rows of shape \[2\]"),
        ("float[n, 2]", [1, 2], None, "Column 'x' holds a null"),
        ("float[n, 2]", [1, 2], [1, None], "holds a null.*taken as NaN"),
        ("float[n, 1, 2]", [[1, 2]], [[1], [2]], r"has shape \[2, 1\]"),
        ("float[n, a, b]", [[1]], [[1], [2, 3]], "differ in length"),
        ("float[n]", 1.0, 1e60, "outside that type's range"),
        ("int32[n]", 1, 2**40, "outside"),
        ("int64[n]", 1.0, 1.5, "not a whole number"),
        ("bool[n]", 1.0, 0.5, "other than 0 or 1"),
        ("int64[n]", 1, None, "holds a null"),
        ("string[n]", "a", None, "holds a null"),
    ],
)
def test_the_first_bad_row_is_reported(declared, good, bad, reason):
    rows = [good] * 41 + [bad, good, bad]
    for batch in (pa.table({"x": rows}), {"x": rows}):
        with pytest.raises(BadRowError, match=f"^Row 41 of the batch: .*{reason}"):
            echo(declared)(batch)


def test_a_row_that_the_model_refuses_is_found():
    batch = pa.table({"key": list("abcde"), "x": [[1], [1, 2], [3, 99], [99], [2]]})
    with pytest.raises(BadRowError, match=r"^Row 2 of the batch \(key c\): .*99") as raised:
        worker(LOOKUP, weights=TABLE, id_column="key")(batch)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.position, str(copy)) == (2, str(raised.value))


def test_columns_of_the_wrong_kind_are_refused():
    for declared, column in [
        ("float[n]", ["1"]),
        ("string[n]", [1]),
        ("int64[n]", pa.array([1], pa.date32())),
    ]:
        with pytest.raises(BadRowError, match="Column 'x'"):
            outputs(echo(declared), x=column)


def test_nulls_become_nan_on_request():
    np.testing.assert_equal(outputs(echo("float[n]", null_as_nan=True), x=[1, None]), [1, np.nan])
    with pytest.raises(BadRowError, match="null"):
        outputs(echo("float[n, t]", null_as_nan=True), x=pa.array([None], pa.list_(pa.float32())))


def test_what_an_array_masks_is_null():
    with pytest.raises(BadRowError, match=r"^Row 1 .*null"):
        echo("float[n]")({"x": np.ma.masked_equal([1.0, -9999.0], -9999)})


PAIR = "g (float[n, 3] x, float k) => (float[n, 3] a, float[n, 3] b) { a = Mul(x, k) b = Neg(x) }"


def test_inputs_constants_and_outputs_are_mapped():
    pair = worker(PAIR, inputs={"x": ["q", "p"]}, constants={"k": 2}, outputs={"a": "y"})
    table = pa.table({"p": [[1, 2]], "q": [0.5], "b": ["kept"]})
    assert pair(table).to_pylist() == [{"p": [1, 2], "q": 0.5, "b": "kept", "y": [1, 2, 4]}]
    assert pair({"p": [[1, 2]], "q": [0.5]})["y"].tolist() == [[1, 2, 4]]
    assert pair(table[:0]).num_rows == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": {"z": "x"}}, "no input 'z'; it has 'x', 'k'"),
        ({"inputs": {"x": "v"}}, "needs one column 'v', but the data has 'x', 'b'"),
        ({"inputs": {"k": "x"}}, "both a column and a constant"),
        ({"constants": {"k": 1, "x": [[1, 2, 3]]}}, "nothing to score"),
        ({"outputs": {"c": "c"}}, "no output 'c'"),
        ({"outputs": {"a": "y", "b": "y"}}, "Two outputs go to"),
        ({}, "already has a column 'b'"),
    ],
)
def test_mistakes_in_the_mapping_are_named(settings, message):
    with pytest.raises(InvalidArgument, match=message):
        worker(PAIR, **{"constants": {"k": 1}} | settings)({"x": np.ones((1, 3)), "b": np.ones(1)})


def test_an_output_without_a_batch_axis_is_not_cut_into_rows():
    text = "g (float[n, 2] x) => (float[2, n] y) { y = Transpose(x) }"
    with pytest.raises(InvalidArgument, match="first axis is not the batch"):
        outputs(worker(text), x=[[1, 2], [3, 4]])
    assert outputs(worker(text, row_by_row=True), x=[[1, 2], [3, 4]]) == [[[1], [2]], [[3], [4]]]


def test_a_model_without_a_batch_axis_runs_row_by_row():
    text = "g (float[t] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }"
    with pytest.raises(BadRowError, match="run it row by row"):
        outputs(worker(text), x=[[1, 2], [5]])
    assert outputs(worker(text, row_by_row=True), x=[[1, 2], [5]]) == [3, 5]


def test_a_classifiers_dicts_become_a_map_column():
    text = """g (float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)
    }"""
    assert outputs(worker(text), x=[[1, 0], [0, 1]]) == [[("no", 1), ("yes", 0)], [("no", 0), ("yes", 1)]]
    assert worker(text)({"x": np.eye(2)})["y"].tolist() == [{"no": 1, "yes": 0}, {"no": 0, "yes": 1}]


def test_the_options_own_thread_budget_stands():
    options = sardonyx.SessionOptions()
    options.intra_op_num_threads = 3
    assert echo("float[n]", sess_options=options).session._sess.threads() == 3
