"""Weights that fit 16 bits are held so, and give the same bits as their floats."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import sardonyx
from sardonyx._measure.subject import PeakMemory
from support import assert_same, assert_same_bits, check, operators, parse, random, session

HALVES = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
AS_FLOATS = {"optimization.disable_specified_optimizers": "ExactWeightNarrowing"}
HALF_LINEAR = "sardonyx.HalfLinear"


def exact(half, *shape, seed=0):
    return random(*shape, seed=seed).astype(half).astype(np.float32)


def layer(weights, kind="float", transposed=False):
    text = f"""g ({kind}[n, ?] x, {kind}[n, {weights.shape[1]}] r) => (y) {{
        p = Gemm<transB = {int(transposed)}>(x, w, b) s = Add(p, r) y = Tanh(s)
    }}"""
    bias = random(weights.shape[1]).astype(weights.dtype)
    return parse(text, w=weights.T.copy() if transposed else weights, b=bias)


def feed_for(weights, rows):
    depth, columns = weights.shape
    return {
        "x": (random(rows, depth) / 32).astype(weights.dtype),
        "r": random(rows, columns).astype(weights.dtype),
    }


@HALVES
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(131, 517), (4203, 67), (3, 22001)])
def test_floats_that_halves_hold_keep_their_bits(half, transposed, shape):
    weights = exact(half, *shape)
    model = layer(weights, transposed=transposed)
    assert operators(model) == [HALF_LINEAR]
    wide, narrow, threaded = session(model, **AS_FLOATS), session(model), session(model, threads=3)
    for rows in (0, 1, 2, 3, 4, 5, 6, 7, 50):
        feed = feed_for(weights, rows)
        for each in (narrow, threaded):
            assert_same_bits(each.run(None, feed), wide.run(None, feed))


@HALVES
def test_every_half_is_widened_exactly(half):
    weights = np.arange(1 << 16, dtype=np.uint16).view(half).astype(np.float32)[None]
    weights[np.isnan(weights)] = 0
    model = parse("g (float[n, 1] x) => (y) { y = MatMul(x, w) }", w=weights)
    assert operators(model) == [HALF_LINEAR]
    for rows in (1, 9):
        (y,) = session(model).run(None, {"x": np.ones((rows, 1), np.float32)})
        np.testing.assert_array_equal(y, np.repeat(weights, rows, 0))


@pytest.mark.parametrize("place", [(0, 0), (0, 64), (130, 300), (299, 300)])
@pytest.mark.parametrize("value", [1 + 2**-11, 65568, 3 * 2**-25 + 2**-34])
def test_one_value_that_no_half_holds_keeps_them_all_float(place, value):
    weights = np.round(random(300, 301) * 8)
    assert operators(layer(weights)) == [HALF_LINEAR]
    weights[place] = value
    assert operators(layer(weights)) == ["sardonyx.Linear"]


@HALVES
@pytest.mark.parametrize("transposed", [False, True])
def test_a_half_precision_product_computes_in_float(half, transposed):
    weights = random(259, 301).astype(half)
    model = layer(weights, np.dtype(half).name, transposed)
    assert HALF_LINEAR in operators(model)
    for rows in (1, 20):
        feed = feed_for(weights, rows)
        x, r, w, b = (each.astype(np.float64) for each in (*feed.values(), weights, random(301).astype(half)))
        (y,) = session(model).run(None, feed)
        assert y.dtype == half
        assert np.abs(y.astype(np.float64) - np.tanh(x @ w + b + r)).max() < ml_dtypes.finfo(half).eps * 0.3


def test_a_fusion_that_casts_hid_still_reaches_the_product():
    text = """g (float16[n, 256] x, float[n, 256] r) => (y) {
        p = MatMul(x, w) wide = Cast<to = 1>(p) s = Add(wide, r) y = Relu(s)
    }"""
    model = parse(text, w=random(256, 256, dtype=np.float16))
    assert operators(model) == ["Cast", HALF_LINEAR]
    check(model, {"x": random(3, 256, dtype=np.float16), "r": random(3, 256)}, tolerance=1e-3)


def test_a_factor_is_not_folded_into_halves():
    text = "g (float16[n, 256] x) => (y) { p = MatMul(x, w) wide = Cast<to = 1>(p) y = Mul(wide, f) }"
    model = parse(text, w=random(256, 256, dtype=np.float16), f=np.float32(0.3))
    assert HALF_LINEAR in operators(model)
    check(model, {"x": random(3, 256, dtype=np.float16)}, tolerance=1e-3)


def test_a_product_that_cannot_run_fails_only_if_its_branch_is_taken():
    text = """g (bool go, float16[2, 5] x) => (y) {
        y = If(go) <then_branch = a () => (p) { p = MatMul(x, w) }, else_branch = b () => (q) { q = Neg(x) }>
    }"""
    loaded, x = session(parse(text, w=random(256, 256, dtype=np.float16))), random(2, 5, dtype=np.float16)
    assert_same(loaded.run(None, {"go": np.array(False), "x": x}), [-x])
    with pytest.raises(sardonyx.InvalidArgument, match="inner sizes"):
        loaded.run(None, {"go": np.array(True), "x": x})


@pytest.mark.uninstrumented
@HALVES
@pytest.mark.parametrize("stored_as_floats", [False, True])
def test_32_mb_of_halves_take_that_much_at_the_peak(tmp_path, half, stored_as_floats):
    dtype = np.dtype(np.float32 if stored_as_floats else half)
    pool = exact(half, 1040, 1024).astype(dtype)
    steps = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(16))
    text = f"g ({'float' if stored_as_floats else dtype.name}[n, 1024] x0) => (x16) {{ {steps} }}"
    onnx.save(parse(text, **{f"w{i}": pool[i : i + 1024] for i in range(16)}), tmp_path / "model.onnx")
    peak = PeakMemory()
    sardonyx.InferenceSession(tmp_path / "model.onnx").run(None, {"x0": np.zeros((40, 1024), dtype)})
    assert 30 < peak.read() / 2**20 < 46
