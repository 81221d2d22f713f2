"""Cast, CastLike and BitCast."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import sardonyx
from support import assert_same, check, check_node, parse, random, run_node

NATIVE = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
NATIVE += [np.float32, np.float64]
HALVES = [np.float16, ml_dtypes.bfloat16]
BYTE_FLOATS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float6_e2m3fn,
    ml_dtypes.float6_e3m2fn,
    ml_dtypes.float4_e2m1fn,
]
SMALL_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(x, dtype, **attributes):
    return run_node("Cast", [x], to=code(dtype), opset=28, **attributes)[0]


def assert_equal(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


def test_every_pair_of_types():
    types = NATIVE + HALVES + BYTE_FLOATS + SMALL_INTEGERS
    values = np.tile(np.float32([0, 1, 1, 0, 1]), 7)
    for source, target in itertools.product(types, types):
        assert_equal(cast(values.astype(source), target), values.astype(target))


def test_integers_wrap_and_keep_their_precision():
    wide = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 77)
    for source, target in itertools.product(NATIVE[1:-2], NATIVE):
        assert_same(cast(wide.astype(source), target), wide.astype(source).astype(target), 0)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.int32, np.int64])
def test_floats_truncate_and_saturate(source, target):
    limits = np.iinfo(target)
    x = np.tile(np.array([-1.9, 2.9, 1e30, -1e30, np.inf, np.nan], source), 5)
    expected = np.array([-1, 2, limits.max, limits.min, limits.max, 0], target)
    assert_same(cast(x, target), np.tile(expected, 5))
    assert_same(cast(x, np.bool_), np.ones(30, bool))


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_and_every_tie(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype)
    floats = halves.astype(np.float32)
    assert_equal(cast(halves, np.float32), floats)
    ties = floats[:-1] / 2 + floats[1:] / 2
    extremes = np.float32([65519.99, 65520, 1e38, 3.4e38, 1e-45])
    x = np.concatenate(
        [floats, ties, np.nextafter(ties, floats[1:]), np.nextafter(ties, floats[:-1]), extremes]
    )
    assert_equal(cast(x, dtype), x.astype(dtype))


def test_small_integers_out_of_range():
    values = np.array([-9, -8, 7, 8, 17])
    assert cast(values, ml_dtypes.int4).astype(int).tolist() == [7, -8, 7, -8, 1]
    assert cast(values.astype(np.float64), ml_dtypes.int4).astype(int).tolist() == [0, -8, 7, 0, 0]


def test_a_double_is_rounded_once():
    assert cast(np.float64([1 + 2**-11 + 2**-40]), np.float16) == [1 + 2**-10]


@pytest.mark.parametrize("dtype", BYTE_FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_floats_of_one_byte(dtype, saturate):
    patterns = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    assert_equal(cast(patterns, np.float32), patterns.astype(np.float32))
    x = random(3000) * np.geomspace(1e-6, 1e6, 3000, dtype=np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)
    expected = (np.clip(x, -largest, largest) if saturate else x).astype(dtype)
    assert_equal(cast(x, dtype, saturate=saturate), expected)


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 4]), ("down", [1, 1, 1, 2]), ("nearest", [1, 1, 2, 2])]
)
def test_rounding_to_an_exponent(mode, expected):
    actual = cast(np.float32([1, 1.1, 1.5, 2.9]), ml_dtypes.float8_e8m0fnu, round_mode=mode)
    assert actual.astype(np.float32).tolist() == expected


def test_numbers_survive_as_text():
    for x in (
        random(50) * 1e20,
        random(50, dtype=np.float64),
        np.int64([-(2**63), 2**63 - 1]),
        np.uint64([2**64 - 1]),
    ):
        assert_same(cast(cast(x, object), x.dtype), x, 0)
    assert cast(np.float32([0.1, 3, np.nan, -np.inf]), object).tolist() == ["0.1", "3", "NaN", "-INF"]
    assert cast(np.int8([-65]), object).tolist() == ["-65"]


def test_reading_text():
    texts = np.array(["+INF", "-inf", "nan", " 1E3 ", "1e60", "-1e-60", "100.5"], object)
    assert_same(cast(texts, np.float32), np.float32([np.inf, -np.inf, np.nan, 1000, np.inf, 0, 100.5]), 0)
    assert_same(cast(texts[[3, 6]], np.int32), np.int32([1000, 100]))
    for text in ("", "Hello", "1.5x", "+-1"):
        with pytest.raises(sardonyx.Error, match="cannot be read as a number"):
            cast(np.array([text], object), np.float32)


def test_large_casts_on_threads():
    x = (random(300, 301) * 100).astype(np.float16)
    check_node("Cast", [x], to=code(np.int64), expected=[x.astype(np.int64)])
    check_node("CastLike", [x, np.zeros(0)], expected=[x.astype(np.float64)], tolerance=0)


def test_bit_cast():
    x = random(3, 5)
    check_node("BitCast", [x], to=code(np.int32), opset=26, expected=[x.view(np.int32)])
    half = x.astype(np.float16)
    check_node("BitCast", [half], to=code(np.uint16), opset=26, expected=[half.view(np.uint16)])
    with pytest.raises(sardonyx.Error, match="differ in width"):
        run_node("BitCast", [x], to=code(np.int64), opset=26)


def test_comparisons_see_half_results_rounded():
    x, factor = np.float16([0.7, 1.3, 60000]), np.float16(1.3)
    text = "g (float16[3] x) => (same, large) { p = Mul(x, factor) same = Equal(p, stored) large = IsInf(p) }"
    stored = np.float16([*(x[:2] * factor), np.inf])
    check(parse(text, factor=factor, stored=stored), {"x": x}, expected=[np.full(3, True), np.isinf(stored)])


def test_step_functions_see_half_results_rounded():
    model = parse("g (float16[3] x) => (y) { p = Mul(x, tenth) y = Floor(p) }", tenth=np.float16(0.1))
    check(model, {"x": np.float16([10, 20, 30])}, expected=[np.float16([1, 2, 3])])


def test_doubles_round_once_to_float16():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves + np.append(halves[1:], 65536)) / 2
    x = np.concatenate(
        [ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [1e-300, 1e300, np.nan, -np.inf]]
    )
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    check_node(
        "Cast", [x], to=helper.np_dtype_to_tensor_dtype(expected.dtype), expected=[expected], tolerance=0
    )


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_a_nan_does_not_change_how_its_neighbours_truncate(source, target):
    x = np.linspace(-1e5, 1e5, 3001).astype(source)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    expected = x.astype(np.int64).astype(target)
    check_node("Cast", [x], to=to, expected=[expected])
    x[::100], expected[::100] = np.nan, 0
    check_node("Cast", [x], to=to, expected=[expected])
