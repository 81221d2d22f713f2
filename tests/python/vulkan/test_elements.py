"""Elementwise operators at the edges of their types, where shaders have the least help from Vulkan."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import node_model, random, run_node
from vulkan.on_device import check_node, session

SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])
SIZES = np.float32(
    [1e-30, 1e-9, 1e-4, 0.01, 0.28, 0.36, 0.5, 0.79, 0.9999, 1.0001, 1.5, 2.5, 3, 9, 25, 80, 1e4, 1e30]
)
REALS = np.concatenate([SPECIAL, SIZES, -SIZES])


def on_device(op, *inputs, **attributes):
    model, feed = node_model(op, inputs, **attributes)
    return session(model).run(None, feed)[0]


def integers(dtype):
    limits = np.iinfo(dtype)
    values = {
        0,
        1,
        2,
        7,
        31,
        32,
        63,
        64,
        2**31,
        2**32 - 1,
        2**32,
        2**32 + 5,
        2**53 + 1,
        12345678901234567,
        limits.max,
    }
    values |= {-value for value in values} | {limits.min}
    return np.array(sorted(v for v in values if limits.min <= v <= limits.max), dtype)


@pytest.mark.parametrize(
    "op",
    [
        "Acos",
        "Acosh",
        "Asin",
        "Asinh",
        "Atan",
        "Atanh",
        "Ceil",
        "Celu",
        "Cos",
        "Cosh",
        "Elu",
        "Erf",
        "Exp",
        "Floor",
        "HardSwish",
        "Log",
        "Reciprocal",
        "Relu",
        "Round",
        "Selu",
        "Sigmoid",
        "Sign",
        "Sin",
        "Sinh",
        "Softplus",
        "Softsign",
        "Sqrt",
        "Tan",
        "Tanh",
    ],
)
def test_functions_are_accurate_for_each_element(op):
    expected = run_node(op, [REALS.astype(np.float64)])[0]
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(on_device(op, REALS), expected.astype(np.float32), rtol=2e-6, atol=1e-37)


def test_powers():
    bases = np.concatenate([SPECIAL, np.float32([-3, -0.5, 0.3, 2, 10])])[:, None]
    exponents = np.concatenate([SPECIAL, np.float32([-17, -2, -0.5, 0.5, 2, 3, 2.5, 16, 21, 1e10])])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_device("Pow", bases, exponents), bases**exponents, rtol=1e-5)


@pytest.mark.parametrize("op", ["Max", "Min", "Less", "GreaterOrEqual", "Equal", "Div"])
def test_floats_that_are_not_finite(op):
    check_node(op, SPECIAL[:, None], SPECIAL, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.int8])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Mod", "Less", "Equal", "Max"])
def test_integers_are_exact_in_all_their_bits(op, dtype):
    values = integers(dtype)
    check_node(op, values[:, None], values[values != 0])


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(direction):
    check_node("BitShift", integers(np.uint64)[:, None], integers(np.uint64), direction=direction)


def test_division_by_zero_is_an_error():
    with pytest.raises(InvalidArgument, match="the integer -8589934592 is divided by zero"):
        on_device("Div", np.int64([4, -(2**33)]), np.int64([2, 0]))


CASTS = [
    *itertools.product(
        [np.float32],
        [np.int64, np.uint64, np.int32, np.uint32, np.int8, np.bool_, np.float16, ml_dtypes.bfloat16],
    ),
    *itertools.product([np.int64], [np.float32, np.int32, np.uint16, np.bool_]),
    (np.uint64, np.float32),
    (np.int8, np.uint64),
]


@pytest.mark.parametrize(("source", "target"), CASTS)
def test_casts_round_and_saturate_as_on_the_cpu(source, target):
    if source is np.float32:
        edges = np.float32(
            [2**31, 2**32, 2**63, 2**64, 65504, 65519.9, 65520, 2**-25, 3 * 2**-25, 1 + 2**-11, 1 + 2**-8]
        )
        x = np.concatenate([REALS, edges, -edges, random(200) * 300])
    else:
        # Just above a tie, which two roundings would take the wrong way.
        x = np.concatenate([integers(source), np.array([2**40 + 2**16 + 1]).astype(source)])
    check_node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(target)), tolerance=0)


def test_broadcasts_of_more_axes_than_a_dispatch_walks():
    check_node("Add", random(2, 1, 3, 1, 2, 1, 4), random(1, 3, 1, 2, 1, 5, 1))
