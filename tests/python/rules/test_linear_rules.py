"""Fusions into matrix products and convolutions, and the channels-last layout."""

import numpy as np
import pytest

from support import check, operators, parse, peer, random

ACTIVATIONS = [
    "Relu(p)",
    "Clip(p, low, high)",
    "Clip(p, , high)",
    "LeakyRelu<alpha = 0.3>(p)",
    "HardSigmoid(p)",
    "HardSwish(p)",
    "Sigmoid(p)",
    "Tanh(p)",
    "Gelu(p)",
    'Gelu<approximate = "tanh">(p)',
    "Mish(p)",
]
BOUNDS = {"low": np.float32(-1), "high": np.float32(0.5)}


def statistics(channels):
    return {
        name: np.abs(random(channels, seed=seed)) + 0.5
        for seed, name in enumerate(["gamma", "beta", "mean", "variance"])
    }


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_product_takes_scale_bias_residual_and_activation(activation):
    text = f"""g (float[n, m, 1100] x, float[n, m, 37] r) => (float[n, m, 37] y) {{
        t = Transpose(w) a = MatMul(x, t) b = Add(bias, a) c = Mul(b, scale)
        e = Neg(r) p = Add(e, c) y = {activation}
    }}"""
    model = parse(text, w=random(37, 1100) / 30, bias=random(1, 37), scale=np.float32(0.7), **BOUNDS)
    assert operators(model) == ["Neg", "sardonyx.Linear"]
    check(
        model,
        *[
            {"x": random(*x, 1100), "r": random(*r, 37)}
            for x, r in [((2, 9), (2, 9)), ((1, 1), (1, 1)), ((1, 9), (3, 1))]
        ],
    )


@pytest.mark.parametrize("shape", [(4, 1), (1, 1, 4), (4, 4)])
def test_a_constant_that_is_no_row_is_no_bias(shape):
    text = "g (float[4, 3] x) => (float[4, 4] y) { a = MatMul(x, w) b = Mul(a, c) y = Add(b, c) }"
    check(parse(text, w=random(3, 4), c=random(*shape)), {"x": random(4, 3)})


def test_a_product_that_is_used_twice_keeps_its_value():
    model = parse(
        "g (float[2, 3] x) => (float[2, 4] a, float[2, 4] y) { a = MatMul(x, w) y = Relu(a) }", w=random(3, 4)
    )
    assert operators(model) == ["sardonyx.Linear", "Relu"]
    check(model, {"x": random(2, 3)})


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("kernel", "group"), [(1, 1), (3, 1), (3, 32)])
def test_a_convolution_takes_normalisation_residual_and_activation(activation, kernel, group):
    text = f"""g (float[n, 32, h, w] x) => (float[n, 32, h, w] y) {{
        first = Conv(x, w0)
        a = Conv<group = {group}, auto_pad = "SAME_UPPER">(first, w1)
        b = BatchNormalization(a, gamma, beta, mean, variance)
        c = Mul(b, scale) d = Add(c, scale) p = Add(d, first) y = {activation}
    }}"""
    weights = {
        "w0": random(32, 32, 1, 1) / 6,
        "w1": random(32, 32 // group, kernel, kernel) / 17,
        "scale": random(32, 1, 1),
    }
    model = parse(text, **weights, **statistics(32), **BOUNDS)
    assert operators(model) == ["Transpose", "Conv", "sardonyx.FusedConv", "Transpose"]
    check(model, {"x": random(1, 32, 9, 14)}, {"x": random(2, 32, 1, 3)}, expected=peer, tolerance=2e-5)


def test_a_convolution_that_skips_padding_keeps_its_epilogue():
    text = """g (float[1, 48, 9, 9] x) => (float[1, 48, 9, 9] y) {
        a = Conv<dilations = [6, 6], pads = [6, 6, 6, 6], strides = [1, 1]>(x, w, b)
        c = Conv<dilations = [10, 10], pads = [10, 10, 10, 10]>(x, w, b)
        p = Add(c, a) y = Relu(p)
    }"""
    check(parse(text, w=random(48, 48, 3, 3), b=random(48)), {"x": random(1, 48, 9, 9)}, expected=peer)


def test_a_grouped_transposed_convolution_takes_its_normalisation():
    text = """g (float[1, 4, 5] x) => (float[1, 6, 11] y) {
        a = ConvTranspose<group = 2, strides = [2]>(x, w)
        b = BatchNormalization(a, gamma, beta, mean, variance) y = Relu(b)
    }"""
    model = parse(text, w=random(4, 3, 3), **statistics(6))
    assert operators(model) == ["Transpose", "sardonyx.FusedConvTranspose", "Transpose"]
    check(model, {"x": random(1, 4, 5)}, expected=peer)


def test_a_constant_along_the_width_is_no_channel_scale():
    model = parse(
        "g (float[1, 4, 4, 4] x) => (float[1, 4, 4, 4] y) { a = Conv(x, w) y = Mul(a, c) }",
        w=random(4, 4, 1, 1),
        c=random(4),
    )
    check(model, {"x": random(1, 4, 4, 4)})


@pytest.mark.parametrize(
    "middle",
    [
        "m = MaxPool<kernel_shape = [2, 3], strides = [2, 1]>(a)",
        "m = AveragePool<kernel_shape = [3, 3], pads = [1, 0, 1, 2]>(a)",
        "g = GlobalAveragePool(a) s = Sigmoid(g) m = Mul(a, s)",
        "r = ReduceMax(a, one) m = Sub(a, r)",
        "u, v = Split<axis = 1, num_outputs = 2>(a) m = Concat<axis = -3>(v, u)",
        "m = Slice(a, starts, ends)",
        "m = Pad(a, pads)",
        "m = Resize(a, , scales)",
        'm = Resize<mode = "linear", axes = [-1]>(a, , twice)',
        "m = Softmax<axis = 1>(a)",
        "r = Relu(a) m = BatchNormalization(r, gamma, beta, mean, variance)",
        "m = PRelu(a, slope)",
    ],
)
def test_a_region_is_transposed_only_at_its_ends(middle):
    text = f"""g (float[n, 3, h, w] x) => (float[n, 9, ?, ?] y) {{
        a = Conv(x, w0) {middle} c = Conv(m, w1) y = Concat<axis = 2>(c, c)
    }}"""
    constants = {
        "w0": random(8, 3, 2, 2),
        "w1": random(9, 8, 1, 1),
        "one": np.int64([1]),
        "starts": np.int32([0, 0, 1]),
        "ends": np.int32([9, 9, -1]),
        "pads": np.int64([0, 0, 1, 2, 0, 0, 3, 0]),
        "scales": np.float32([1, 1, 2, 3]),
        "twice": np.float32([2]),
        "slope": random(8, 1, 1),
    }
    model = parse(text, **constants, **statistics(8))
    assert operators(model).count("Transpose") == 2
    check(model, {"x": random(2, 3, 7, 9)}, {"x": random(1, 3, 5, 5)}, expected=peer)


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 1, 1), (5, 2, 1), (3, 3, 2), (1, 2, 1)])
@pytest.mark.parametrize(
    "ending", ["y = Conv(d, w2)", "p = Conv(d, w2) s = Add(p, skip) y = Tanh(s)", "y = Neg(d)"]
)
def test_a_depthwise_convolution_joins_its_neighbours(ending, kernel, stride, dilation):
    text = f"""g (float[n, 3, h, w] x, float[n, 10, ?, ?] skip) => (float[n, ?, ?, ?] y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, w0, bias) b = Relu(a)
        c = Conv<group = 100, strides = [{stride}, 1], dilations = [{dilation}, 1],
            pads = [4, 1, 2, 1]>(b, w1)
        d = HardSwish(c)
        {ending}
    }}"""
    weights = {
        "w0": random(100, 3, 3, 3) / 5,
        "w1": random(100, 1, kernel, 3) / 3,
        "w2": random(10, 100, 1, 1) / 10,
    }
    model = parse(text, bias=random(100), **weights)
    assert [name for name in operators(model) if "Conv" in name] == ["sardonyx.ConvChain"]

    def feed(n, height, width, skips):
        rows = (height + 5 - (kernel - 1) * dilation) // stride + 1
        return {"x": random(n, 3, height, width), "skip": random(skips, 10, rows, width)}

    check(model, feed(1, 61, 50, 1), feed(3, 19, 90, 3), feed(2, 20, 30, 1), feed(1, 2, 2, 1), expected=peer)


def test_a_half_convolution_before_a_squeeze_settles():
    text = "g (float16[2, 1, 1] x) => (y) { c = Conv(x, w) y = Squeeze(c, axes) }"
    model = parse(text, w=np.ones((1, 1, 1), np.float16), axes=np.int64([2]))
    check(model, {"x": random(2, 1, 1, dtype=np.float16)})


@pytest.mark.parametrize("factor", [np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize(
    ("producer", "weights"),
    [("MatMul(x, w)", [[4], [0]]), ("Conv(x, w)", [[[4, 0]]]), ("LayerNormalization(x, w, w)", [4, 4])],
)
def test_an_extreme_factor_stays_out_of_the_weights(producer, weights, factor):
    text = f"g (float[1, 1, 2] x) => (y) {{ p = {producer} y = Mul(p, factor) }}"
    check(parse(text, w=np.float32(weights), factor=np.float32(factor)), {"x": np.float32([[[0.125, 1]]])})


def test_a_product_of_transposed_rows_takes_its_bias():
    text = """g (float[2, 5, 8] x) => (float[2, 5, 3] y) {
        t = Transpose<perm = [0, 2, 1]>(x)
        p = com.microsoft.FusedMatMul<transA = 1>(t, weights)
        y = Add(p, bias)
    }"""
    model = parse(text, weights=random(8, 3), bias=random(3))
    check(model, {"x": random(2, 5, 8)}, expected=peer)
    assert operators(model) == ["sardonyx.Linear"]
