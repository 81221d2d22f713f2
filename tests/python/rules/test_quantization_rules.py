"""Rewrites of dynamically quantised, QDQ and block-quantised graphs."""

import ml_dtypes
import numpy as np
import pytest

from quantized import codes, scales, trained_codes
from support import check, operators, parse, random

# Powers of two keep the float graph exact, so that it rounds as the integer kernels do.
SCALES = {"s": np.float32(1 / 32), "t": np.float32(1 / 4), "z": np.uint8(121), "zero": np.uint8(0)}


def computing(model):
    return [op for op in operators(model) if op not in ("Transpose", "Reshape", "Flatten")]


def dynamic_product(tail, scale):
    text = f"""g (float[n, 5, 24] x) => (float[n, 5, 24] y) {{
        q, xs, xz = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, xz)
        f = Cast<to=1>(sums)
        both = Mul(ws, xs)
        p = Mul(f, both)
        {tail}
    }}"""
    return parse(text, w=trained_codes(24, 24), ws=scale, bias=random(24), column=random(5, 1))


@pytest.mark.parametrize("scale", [scales(), scales(24), scales(1, 1, 24)])
@pytest.mark.parametrize(
    "tail", ["y = Add(bias, p)", "b = Add(p, bias) r = Add(x, b) y = Relu(r)", "y = Gelu(p)"]
)
def test_dynamic_product_becomes_one_step(scale, tail):
    model = dynamic_product(tail, scale)
    assert operators(model) == ["DynamicQuantizeLinear", "sardonyx.IntegerMatMul"]
    check(model, {"x": random(1, 5, 24)}, {"x": random(3, 5, 24)})


@pytest.mark.parametrize(
    ("tail", "scale"),
    [
        ("y = Identity(p)", scales(5, 1)),
        ("y = Add(p, column)", scales()),
        ("r = Relu(p) y = Add(r, bias)", scales()),
    ],
)
def test_dynamic_look_alikes(tail, scale):
    model = dynamic_product(tail, scale)
    assert len(operators(model)) > 2
    check(model, {"x": random(2, 5, 24)})


def test_dynamic_convolution():
    text = """g (float[1, 4, 6, 6] x) => (float[1, 4, 4, 4] y) {
        q, xs, xz = DynamicQuantizeLinear(x)
        sums = ConvInteger(q, w, xz, z)
        f = Cast<to=1>(sums)
        both = Mul(xs, s)
        p = Mul(f, both)
        y = Add(p, bias)
    }"""
    for bias, count in (random(1, 4, 1, 1), 2), (random(4), 3):
        model = parse(text, w=codes(np.uint8, 4, 4, 3, 3), bias=bias, **SCALES)
        assert len(computing(model)) == count
        check(model, {"x": random(1, 4, 6, 6)})


def powers_of_two(count):
    return (2.0 ** -(np.arange(count) % 3 + 7)).astype(np.float32)


def residual_block(axis, size):
    text = f"""g (float[n, 16, h, 7] x) => (float[n, 16, h, 7] y) {{
        q = QuantizeLinear(x, s, z)
        d = DequantizeLinear(q, s, z)
        weights = DequantizeLinear<axis={axis}>(w, ws)
        c = Conv<pads={[size // 2] * 4}>(d, weights, bias)
        r = Relu(c)
        rq = QuantizeLinear(r, t, zero)
        rd = DequantizeLinear(rq, t, zero)
        sum = Add(rd, d)
        sq = QuantizeLinear(sum, t, z)
        sd = DequantizeLinear(sq, t, z)
        c2 = Conv<pads={[size // 2] * 4}>(sd, weights)
        r2 = Relu(c2)
        yq = QuantizeLinear(r2, t, z)
        y = DequantizeLinear(yq, t, z)
    }}"""
    bias = np.rint(random(16) * 8) / 8
    return parse(text, w=trained_codes(16, 16, size, size), ws=powers_of_two(16), bias=bias, **SCALES)


def test_qdq_convolutions_stay_in_integers():
    model = residual_block(axis=0, size=3)
    convolution = "sardonyx.IntegerConv"
    assert computing(model) == [
        "QuantizeLinear",
        convolution,
        "microsoft.QLinearAdd",
        convolution,
        "DequantizeLinear",
    ]
    assert operators(model).count("Transpose") == 2
    check(model, {"x": random(1, 16, 6, 7)}, {"x": random(2, 16, 9, 7)}, tolerance=0)


def test_scales_along_the_input_channels_stay_in_floats():
    # A larger float kernel would take Winograd's method, which is not exact.
    model = residual_block(axis=1, size=1)
    assert "sardonyx.IntegerConv" not in operators(model)
    check(model, {"x": random(1, 16, 6, 7)}, tolerance=0)


@pytest.mark.parametrize(
    ("product", "axis", "fused"),
    [
        ("MatMul(d, weights)", 1, True),
        ("Gemm<transB=1>(d, weights, ws)", 0, True),
        ("MatMul(d, weights)", 0, False),
        ("Gemm<transB=1>(d, weights)", 1, False),
    ],
)
def test_qdq_product(product, axis, fused):
    text = f"""g (uint8[3, 32] q) => (uint8[3, 32] y) {{
        d = DequantizeLinear(q, s, z)
        weights = DequantizeLinear<axis={axis}>(w, ws)
        p = {product}
        y = QuantizeLinear(p, t, z)
    }}"""
    model = parse(text, w=trained_codes(32, 32), ws=powers_of_two(32), **SCALES)
    assert (operators(model) == ["sardonyx.IntegerMatMul"]) == fused
    check(model, {"q": codes(np.uint8, 3, 32)})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("zero_points", ["", ", wz"])
@pytest.mark.parametrize(
    ("product", "axis", "fused"),
    [
        ("MatMul(x, weights)", 0, True),
        ("Gemm<transB=1>(x, weights)", 1, True),
        ("MatMul(x, weights)", 1, False),
    ],
)
def test_dequantized_blocks(dtype, zero_points, product, axis, fused):
    text = f"""g (float[n, 70] x) => (float[n, 70] y) {{
        weights = DequantizeLinear<axis={axis}, block_size=32>(w, ws{zero_points})
        p = {product}
        b = Add(p, bias)
        r = Add(b, x)
        y = Relu(r)
    }}"""
    blocks = (3, 70) if axis == 0 else (70, 3)
    model = parse(text, w=codes(dtype, 70, 70), ws=scales(*blocks), wz=codes(dtype, *blocks), bias=random(70))
    assert (operators(model) == ["sardonyx.FusedMatMulNBits"]) == fused
    check(model, {"x": random(1, 70)}, {"x": random(9, 70)})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("d = DequantizeLinear(q, s, z) m = Transpose(d) y = QuantizeLinear(m, s, z)", ["Transpose"]),
        ("d = DequantizeLinear(q, s, z) y = QuantizeLinear(d, t, z)", ["DequantizeLinear", "QuantizeLinear"]),
        ("r = Relu(x) y = QuantizeLinear(r, s, zero)", ["QuantizeLinear"]),
        ("r = Relu(x) y = QuantizeLinear(r, s, z)", ["Relu", "QuantizeLinear"]),
        ("c = QuantizeLinear(x, s, z) y = DequantizeLinear(c, s, z)", ["sardonyx.QuantizeDequantize"]),
        ("c = QuantizeLinear(x, s, z) y = DequantizeLinear(c, t, z)", ["QuantizeLinear", "DequantizeLinear"]),
        ("d = DequantizeLinear(table, s, z) y = Gather(d, i)", ["Gather", "DequantizeLinear"]),
        ("y = MaxPool<kernel_shape=[2]>(q)", ["DequantizeLinear", "MaxPool", "QuantizeLinear"]),
    ],
)
def test_pairs(body, expected):
    model = parse(
        f"g (uint8[2, 3, 9] q, float[45] x, int64[2] i) => (y) {{ {body} }}",
        table=codes(np.uint8, 99, 9),
        **SCALES,
    )
    assert operators(model) == expected
    check(model, {"q": codes(np.uint8, 2, 3, 9), "x": random(45) * 4, "i": np.int64([98, 3])}, tolerance=0)


def test_a_sum_with_one_transposed_operand_of_three_axes_settles():
    text = """g (uint8[2, 3, 4] a, uint8[2, 4, 3] b) => (y) {
        turned = Transpose<perm = [0, 2, 1]>(a)
        p = DequantizeLinear(turned, s, z) q = DequantizeLinear(b, s, z)
        sum = Add(p, q) y = QuantizeLinear(sum, t, z)
    }"""
    model = parse(text, **SCALES)
    assert operators(model) == ["Transpose", "microsoft.QLinearAdd"]
    rng = np.random.default_rng(0)
    check(
        model,
        {"a": rng.integers(0, 256, (2, 3, 4), np.uint8), "b": rng.integers(0, 256, (2, 4, 3), np.uint8)},
    )
