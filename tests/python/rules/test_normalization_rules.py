"""Norms, softmax and global pools that were spelled out."""

import numpy as np
import pytest

from support import check, operators, parse, random

CONSTANTS = {
    "last": np.int64([-1]),
    "middle": np.int64([1]),
    "both": np.int64([1, 2]),
    "kept": np.int64([-1, 1, 8]),
    "gamma": random(8),
    "beta": random(8, seed=1),
    "column": random(8, 1),
    **{
        name: np.float32(value)
        for name, value in [
            ("eps", 0.01),
            ("zero", 0),
            ("one", 1),
            ("two", 2),
            ("three", 3),
            ("eight", 8),
            ("eighth", 1 / 8),
            ("root", -0.5),
            ("lowest", -np.inf),
        ]
    },
}

CENTER = "m = ReduceMean(x, last) d = Sub(x, m)"
DEVIATION = "q = Pow(d, two) v = ReduceMean(q, last) e = Add(v, eps) s = Sqrt(e)"
LAYER_NORM = f"{CENTER} {DEVIATION} y = Div(d, s)"
RMS = "q = Mul(x, x) v = ReduceMean(q, last) e = Add(eps, v)"
AFFINE = "g = Mul(gamma, n) y = Add(g, beta)"
BY_MOMENTS = """
    t = ReduceSum <keepdims = 0> (x, middle) m = Mul(t, eighth) q = Mul(x, x)
    u = ReduceSum <keepdims = 0> (q, middle) a = Mul(u, eighth) b = Mul(m, m) c = Sub(a, b) v = Max(zero, c)
    w = Reshape(v, kept) e = Add(w, eps) s = Sqrt(e) r = Reciprocal(s) f = Mul(r, column)
    k = Reshape(m, kept) d = Sub(x, k) n = Mul(d, f) y = Add(n, column)"""
POWERS = "m = ReduceMax(x, last) d = Sub(x, m) p = Exp(d) t = ReduceSum(p, last)"
SOFTMAX = f"{POWERS} y = Div(p, t)"
NORMS = {"LayerNormalization", "sardonyx.AxisNormalization", "Softmax", "LogSoftmax"}


def checked_operators(body, shape=("N", 8, 8)):
    words = set(body.replace("(", " ").replace(")", " ").replace(",", " ").split())
    constants = {name: value for name, value in CONSTANTS.items() if name in words}
    model = parse(f"g (float[{','.join(map(str, shape))}] x) => (y) {{ {body} }}", **constants)
    check(model, {"x": random(*(8 if size == "N" else size for size in shape)) + 1})
    return operators(model)


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        (LAYER_NORM, "LayerNormalization"),
        (LAYER_NORM.replace("last", "both"), "LayerNormalization"),
        (LAYER_NORM.replace("last", "middle"), "sardonyx.AxisNormalization"),
        (f"{CENTER} {DEVIATION} n = Div(d, s) {AFFINE}", "LayerNormalization"),
        (f"{CENTER} {DEVIATION} r = Div(one, s) n = Mul(r, d) {AFFINE}", "LayerNormalization"),
        (f"{CENTER} {DEVIATION} g = Mul(gamma, d) y = Div(g, s)", "LayerNormalization"),
        (f"{CENTER} {DEVIATION} n = Div(d, s) b = Add(n, beta) y = Mul(b, three)", "LayerNormalization"),
        (
            f"t = ReduceSum(x, last) m = Div(t, eight) d = Sub(x, m) {DEVIATION} y = Div(d, s)",
            "LayerNormalization",
        ),
        (
            (
                f"{CENTER} {DEVIATION} r = Reciprocal(s) w = Mul(r, gamma) a = Mul(x, w)"
                " b = Mul(m, w) c = Sub(beta, b) y = Add(a, c)"
            ),
            "LayerNormalization",
        ),
        (BY_MOMENTS, "sardonyx.AxisNormalization"),
        (f"{RMS} s = Sqrt(e) n = Div(x, s) y = Mul(n, gamma)", "RMSNormalization"),
        (f"{RMS} r = Pow(e, root) y = Mul(x, r)", "RMSNormalization"),
        (f"{RMS} r = Pow(e, root) y = Mul(x, r)".replace("last", "middle"), "sardonyx.AxisNormalization"),
        (SOFTMAX, "Softmax"),
        (
            SOFTMAX.replace("last", "middle").replace("d = Sub(x, m)", "k = Max(lowest, m) d = Sub(x, k)"),
            "Softmax",
        ),
        (f"{POWERS} l = Log(t) y = Sub(d, l)", "LogSoftmax"),
    ],
)
def test_spellings(body, fused):
    assert checked_operators(body) == [fused]


@pytest.mark.parametrize(
    "body",
    [
        LAYER_NORM.replace("ReduceMean", "ReduceMean <keepdims = 0>"),
        LAYER_NORM.replace("ReduceMean(q", "ReduceMean <keepdims = 0> (q"),
        LAYER_NORM.replace("ReduceMean(x, last)", "ReduceMean(x, middle)"),
        LAYER_NORM.replace("ReduceMean(q", "ReduceSum(q"),
        LAYER_NORM.replace("Sub(x, m)", "Sub(m, x)"),
        LAYER_NORM.replace("Pow(d, two)", "Abs(d)"),
        LAYER_NORM.replace("Div(d, s)", "Div(x, s)"),
        LAYER_NORM.replace("e = Add(v, eps) s = Sqrt(e)", "e = Sqrt(v) s = Add(e, eps)"),
        BY_MOMENTS.replace("Mul(u, eighth)", "Mul(u, three)"),
        BY_MOMENTS.replace("Max(zero", "Max(one"),
        BY_MOMENTS.replace("Reshape(m, kept)", "Unsqueeze(m, last)"),
        SOFTMAX.replace("ReduceSum(p, last)", "ReduceSum(p, middle)"),
        SOFTMAX.replace("ReduceSum", "ReduceSum <keepdims = 0>"),
    ],
)
def test_look_alikes(body):
    assert not NORMS & set(checked_operators(body, (8, 8, 8)))


def test_a_scale_along_another_axis_stays_outside():
    found = checked_operators(f"{CENTER} {DEVIATION} n = Div(d, s) y = Mul(n, column)")
    assert found[0] == "LayerNormalization"
    assert len(found) == 2


def test_rows_of_unknown_length():
    assert checked_operators(LAYER_NORM, (3, "N")) == ["LayerNormalization"]


@pytest.mark.parametrize(
    ("axes", "pooled"), [([2, 3], True), ([-1, -2], True), ([1, 2], False), ([3], False)]
)
@pytest.mark.parametrize("keep", [0, 1])
def test_spatial_mean_is_a_pool(axes, pooled, keep):
    model = parse(
        f"g (float[N,3,H,W] x) => (y) {{ y = ReduceMean <keepdims = {keep}> (x, axes) }}", axes=np.int64(axes)
    )
    check(model, {"x": random(2, 3, 4, 5)})
    assert ("GlobalAveragePool" in operators(model)) == pooled


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        (f"{CENTER} n = RMSNormalization(d, gamma) y = Add(n, beta)", True),
        (f"{CENTER.replace('last', 'both')} y = RMSNormalization<axis = 1>(d, gamma)", True),
        (
            (
                f"{CENTER.replace('last', 'middle')} t = Transpose<perm = [2, 0, 1]>(d) "
                "y = RMSNormalization(t, gamma)"
            ),
            True,
        ),
        (f"{CENTER.replace('last', 'middle')} y = RMSNormalization(d, gamma)", False),
        (f"{CENTER} t = Transpose<perm = [0, 2, 1]>(d) y = RMSNormalization(t, gamma)", False),
        (f"{CENTER} y = RMSNormalization<axis = 1>(d, gamma)", False),
    ],
)
def test_an_rms_norm_of_centered_values_is_a_layer_norm(body, fused):
    model = parse(f"g (float[N, 8, 8] x) => (y) {{ {body} }}", opset=23, **CONSTANTS)
    check(model, {"x": random(8, 8, 8) + 1})
    assert ("LayerNormalization" in operators(model)) == fused
