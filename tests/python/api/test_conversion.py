"""Inputs that are not numeric arrays: lists, scalars, strings, sequences, maps and optionals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import sardonyx
from api.models import X, identity, passing, tensor_type


def through(type_proto, value):
    return sardonyx.InferenceSession(passing(type_proto)).run(None, {"x": value})[0]


def map_type(key, value):
    return helper.make_map_type_proto(key, tensor_type(value, []))


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("float[?, ?]", [[1, 2.5], [np.float64(3), np.int8(4)]], np.array([[1, 2.5], [3, 4]], np.float32)),
        ("float[?, ?]", [np.ones(2), np.zeros(2)], np.array([[1, 1], [0, 0]], np.float32)),
        ("float[?]", [], np.array([], np.float32)),
        ("float[?]", [np.nan, -np.inf, 2**70], np.array([np.nan, -np.inf, 2**70], np.float32)),
        ("int32[?]", [1, 2.0, True], np.array([1, 2, 1], np.int32)),
        ("int64[?]", [], np.array([], np.int64)),
        ("uint64[?]", [1, 2**64 - 1], np.array([1, 2**64 - 1], np.uint64)),
        ("bool[?]", [2, 0], np.array([True, False])),
        ("string[?]", ["a", "é", 1], np.array(["a", "é", "1"], object)),
        ("string[?]", np.array([b"ab", b"c\0d"], "V3"), np.array(["ab\0", "c\0d"], object)),
        ("string[?]", np.array(["ab", "é"]), np.array(["ab", "é"], object)),
        (
            "string[?, ?]",
            np.array([["a", "b"], ["c", "d"]], object).T,
            np.array([["a", "c"], ["b", "d"]], object),
        ),
    ],
)
def test_converts_to_the_declared_type(ort, declared, value, expected):
    (output,) = ort.InferenceSession(identity(declared)).run(None, {"x": value})
    np.testing.assert_array_equal(output, expected, strict=True)


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("int64", 16000),
        ("int64", np.int32(7)),
        ("float", np.float32(0.5)),
        ("string", "a"),
        ("complex64", 1j),
    ],
)
def test_a_scalar_has_rank_zero(element, value):
    output = through(tensor_type(element, []), value)
    assert (output.shape, output.item()) == ((), value)


@pytest.mark.parametrize("dtype", ["S", "T"])
def test_takes_byte_strings_and_variable_width_strings(dtype):
    assert through(tensor_type("string"), np.array(["a", "long" * 9], dtype)).tolist() == ["a", "long" * 9]


@given(st.sampled_from(["int8", "uint8", "int32", "int64", "uint64"]), st.lists(st.integers(-(2**65), 2**65)))
def test_integers_arrive_exactly_or_are_refused(element, values):
    if all(np.iinfo(element).min <= value <= np.iinfo(element).max for value in values):
        assert through(tensor_type(element), values).tolist() == values
    else:
        with pytest.raises(sardonyx.InvalidArgument, match="outside"):
            through(tensor_type(element), values)


@pytest.mark.parametrize(
    ("element", "value", "cause"),
    [
        ("int4", [8], "8, which is outside -8 to 7"),
        ("uint8", [np.int64(256)], "256, which is outside 0 to 255"),
        ("int32", [1.5], "1.5, which is not a whole number"),
        ("int32", [np.nan], "nan, which is not a whole number"),
        ("float16", [1e6], "1000000.0, which is outside"),
        ("double", [10**400], "outside"),
        ("float", [1, None], "None, which is not a number"),
        ("float", [1, "2,5"], "'2,5', which is not a number"),
        ("float", [1j], "complex"),
        ("float", [[1], [1, 2]], "differ in length"),
        ("string", [["a"], ["b", "c"]], "differ in length"),
        ("float", {"a": 1}, "got dict"),
    ],
)
def test_names_what_does_not_fit(element, value, cause):
    with pytest.raises(sardonyx.InvalidArgument, match=rf"Input 'x' must be tensor\({element}\).*{cause}"):
        through(tensor_type(element), value)


@pytest.mark.parametrize("items", [[], [X, X[:1]]])
def test_a_sequence_is_a_list(ort, items):
    (output,) = ort.InferenceSession(identity("seq(float[n])")).run(None, {"x": items})
    assert [item.tolist() for item in output] == [item.tolist() for item in items]
    assert not any(map(np.shares_memory, output, items))


def test_an_optional_is_its_content_or_none(ort):
    session = ort.InferenceSession(identity("optional(float[n])"))
    assert session.run(None, {}) == session.run(None, {"x": None}) == [None]
    assert session.run(None, {"x": X})[0].tolist() == X.tolist()


def test_a_map_is_a_dict():
    scores = {"b": 0.5, "a": 2.0}
    by_name = map_type(TensorProto.STRING, "float")
    assert through(by_name, scores) == through(by_name, [scores]) == scores
    rows = [{1: "one"}, {}]
    assert through(helper.make_sequence_type_proto(map_type(TensorProto.INT64, "string")), rows) == rows


@pytest.mark.parametrize(
    ("type_proto", "value", "cause"),
    [
        (helper.make_sequence_type_proto(tensor_type("float")), 1.0, "in place of a list"),
        (helper.make_sequence_type_proto(tensor_type("float")), X, "'x'"),
        (helper.make_sequence_type_proto(tensor_type("int64")), [X], "'x'"),
        (map_type(TensorProto.INT64, "float"), [{}, {}], "in place of one dict"),
        (map_type(TensorProto.INT64, "float"), {1: [1, 2]}, "not a single number"),
    ],
)
def test_refuses_a_wrong_container(type_proto, value, cause):
    with pytest.raises(sardonyx.InvalidArgument, match=cause):
        through(type_proto, value)
