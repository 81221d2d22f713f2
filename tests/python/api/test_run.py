"""Names, arrays and memory in a call to `run`."""

import gc
import importlib
import sys
from collections import UserDict

import numpy as np
import pytest
from onnx import TensorProto, helper

import sardonyx
from api.models import PAIR, X, identity, passing, tensor_type
from support import parse

ELEMENT_TYPES = [
    name.lower() for name in TensorProto.DataType.DESCRIPTOR.values_by_name if name != "UNDEFINED"
]
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (None, [X + 2, X * 2]),
        ([], [X + 2, X * 2]),
        (["product", "sum"], [X * 2, X + 2]),
        (("product",), [X * 2]),
    ],
)
def test_returns_the_named_outputs(ort, names, expected):
    outputs = ort.InferenceSession(PAIR).run(names, UserDict(y=np.full(3, 2, np.float32), x=X))
    assert type(outputs) is list
    np.testing.assert_array_equal(outputs, expected, strict=True)


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_a_scalar_input_takes_one_element_of_any_rank(ort, shape):
    model = parse("g (float[1, 3] x, float k) => (float[1, 3] y) { y = Mul(x, k) }").SerializeToString()
    (y,) = ort.InferenceSession(model).run(None, {"x": X[None], "k": np.full(shape, 2, np.float32)})
    np.testing.assert_array_equal(y, X[None] * 2, strict=True)


def test_a_scalar_input_refuses_several_elements():
    model = parse("g (float k) => (float y) { y = Neg(k) }").SerializeToString()
    with pytest.raises(sardonyx.InvalidArgument, match=r"of shape \[\], but is .* of shape \[3\]"):
        sardonyx.InferenceSession(model).run(None, {"k": X})


def test_a_missing_input_is_a_value_error(ort):
    with pytest.raises(ValueError, match=r"Required inputs \(\['y'\]\) are missing .*\(\['x', 'z'\]\)"):
        ort.InferenceSession(PAIR).run(None, {"x": X, "z": X})


def test_none_counts_as_left_out():
    session = sardonyx.InferenceSession(PAIR)
    assert len(session.run(None, {"x": X, "y": X, "unknown": None})) == 2
    with pytest.raises(ValueError, match=r"\['y'\]"):
        session.run(None, {"x": X, "y": None})


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": X, "extra": X}, "extra"),
        (["absent"], {"x": X}, "absent"),
        (None, {"x": X.astype(np.float64)}, "double"),
        (None, {"x": X[:2]}, "x"),
        (None, {"x": X[None]}, "x"),
    ],
)
def test_a_wrong_call_is_an_invalid_argument_and_does_no_harm(ort, names, feed, message):
    errors = importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
    session = ort.InferenceSession(identity("float[3]"))
    with pytest.raises(errors.InvalidArgument, match=message):
        session.run(names, feed)
    assert session.run(None, {"x": X})[0].tolist() == X.tolist()


@pytest.mark.parametrize("names", ["", (), {}, False, [b"y"], np.array(["y"])], ids=repr)
def test_other_ways_to_name_outputs(ort, names):
    (output,) = ort.InferenceSession(identity("float[3]")).run(names, {"x": X})
    np.testing.assert_array_equal(output, X)


@pytest.mark.parametrize(
    "arguments",
    [("y", {"x": X}), ({"x": X}, None), (None, [X]), (None, {"x": X, 0: X}), ([0], {"x": X}), (None, {}, 1)],
)
def test_arguments_of_the_wrong_kind_are_type_errors(arguments):
    with pytest.raises(TypeError):
        sardonyx.InferenceSession(identity("optional(float[3])")).run(*arguments)


@pytest.mark.parametrize("element", ELEMENT_TYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 2)])
def test_every_element_type_makes_the_round_trip(element, shape):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(element.upper()))
    values = ["a", "é\0", "", "\udcff"] if element == "string" else [1, 0, 0, 1]
    array = np.resize(np.array(values, dtype), shape)
    (output,) = sardonyx.InferenceSession(passing(tensor_type(element))).run(None, {"x": array})
    assert (output.dtype, output.shape) == (dtype, shape)
    assert output.tolist() == array.tolist() if element == "string" else output.tobytes() == array.tobytes()


@pytest.mark.parametrize(("element", "values"), [("int4", [-8, -1, 7]), ("bfloat16", [-1.5, 0, 256])])
def test_the_engine_reads_narrow_types_as_ml_dtypes_does(element, values):
    model = parse(f"g ({element}[3] x) => (float[3] y) {{ y = Cast<to = 1>(x) }}")
    assert sardonyx.InferenceSession(model.SerializeToString()).run(None, {"x": values})[0].tolist() == values


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(GRID.T, id="transposed"),
        pytest.param(GRID[::-1, ::2], id="strided"),
        pytest.param(np.broadcast_to(GRID[0], (2, 4)), id="broadcast"),
        pytest.param(np.frombuffer(GRID.tobytes(), np.float32), id="read-only"),
        pytest.param(np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1), id="unaligned"),
        pytest.param(GRID.astype(GRID.dtype.newbyteorder()), id="byte-swapped"),
        pytest.param(GRID.view(np.recarray), id="subclass"),
    ],
)
def test_takes_arrays_of_any_layout(array):
    model = parse("g (float[] x) => (float[] y) { y = Add(x, x) }")
    (output,) = sardonyx.InferenceSession(model.SerializeToString()).run(None, {"x": array})
    assert output.tolist() == (array * 2).tolist()


def test_long_long_is_int64(ort):
    assert ort.InferenceSession(identity("int64[1]")).run(None, {"x": np.array([5], np.longlong)})[0] == [5]


@pytest.mark.parametrize("dtype", ["datetime64[s]", "V4", object])
def test_names_a_dtype_that_onnx_lacks(dtype):
    with pytest.raises(sardonyx.InvalidArgument, match=r"Input 'x'.*astype"):
        sardonyx.InferenceSession(identity("float[1]")).run(None, {"x": np.zeros(1, dtype)})


def test_outputs_are_writable_independent_and_outlive_the_session():
    model = parse(
        "g (float[3] x) => (float[3] same, float[3] sum, float[3] k) { same = Identity(x)  sum = Add(x, k) }",
        k=X,
    )
    session = sardonyx.InferenceSession(model.SerializeToString())
    x = X.copy()
    outputs = session.run(["same", "sum", "sum", "k"], {"x": x})
    for index, output in enumerate(outputs):
        output[:] = index
    np.testing.assert_array_equal(session.run(None, {"x": x}), [X, X + X, X])
    del session
    gc.collect()
    assert [output.tolist() for output in outputs] == [[index] * 3 for index in range(4)]


def test_neither_inputs_nor_outputs_are_copied(python):
    growth = python("""
        import numpy as np, sardonyx
        from support import parse
        from sardonyx._system import usage

        model = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }").SerializeToString()
        session = sardonyx.InferenceSession(model)
        x = np.ones(1 << 24, np.float32)
        before = usage.resident_bytes()
        session.run(None, {"x": x})
        print((usage.peak_resident_bytes() - before) / x.nbytes)
    """)
    assert 0.9 < float(growth) < 1.5


def test_a_run_keeps_no_reference_whether_it_fails_or_not():
    session = sardonyx.InferenceSession(PAIR)
    x = X.copy()
    before = sys.getrefcount(x)
    session.run(None, {"x": x, "y": x[::-1]})
    with pytest.raises(sardonyx.InvalidArgument):
        session.run(None, {"x": x, "y": x[None]})
    assert sys.getrefcount(x) == before
