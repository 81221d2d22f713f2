"""Rewrites of dynamically quantised, QDQ and block-quantised graphs."""

import ml_dtypes
import numpy as np
import pytest

from quantized import codes, scales, trained_codes
from support import check, check_rewritten, operators, parse, random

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


def test_small_weights_stay_in_integers_too():
    text = """g (uint8[1, 8, 5, 5] q) => (y) {
        d = DequantizeLinear(q, s, z) weights = DequantizeLinear<axis=0>(w, ws)
        c = Conv<group=8>(d, weights) y = QuantizeLinear(c, t, z)
    }"""
    model = parse(text, w=trained_codes(8, 1, 3, 3), ws=powers_of_two(8), **SCALES)
    assert computing(model) == ["sardonyx.IntegerConv"]
    check(model, {"q": codes(np.uint8, 1, 8, 5, 5)}, tolerance=0)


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
        ("d = DequantizeLinear(q, s, z) y = QuantizeLinear(d, t, z)", ["sardonyx.ByteLookup"]),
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


def between_conversions(body, dtype=np.uint8, shape=(2, 35, 7, 6), result_scale="t"):
    """`body` makes `r` of `a` and `b`. The result has the scale `t`, or that of `a`, which is `s`."""
    name = np.dtype(dtype).name
    text = f"""g ({name}{list(shape)} p, {name}{list(shape)} q) => (y) {{
        a = DequantizeLinear(p, s, z) b = DequantizeLinear(q, t, z)
        {body}
        y = QuantizeLinear(r, {result_scale}, z)
    }}"""
    constants = {
        "three": np.float32(3),
        "twice": np.float32([1, 1, 2, 2]),
        "pads": np.int64([0, 0, 1, 2] * 2),
        "spatial": np.int64([2, 3]),
    }
    model = parse(text, s=np.float32(1 / 32), t=np.float32(1 / 16), z=dtype(101), **constants)
    return model, {"p": codes(dtype, *shape), "q": codes(dtype, *shape, seed=1)}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "body",
    [
        "r = Sigmoid(a)",
        "r = LeakyRelu<alpha=0.2>(a)",
        "r = Log(a)",
        "r = Mul(a, a)",
        "c = Add(a, three) d = Clip(c, three) r = Div(a, d)",
        "c = Less(a, three) d = Exp(a) r = Where(c, a, d)",
        "c = Sigmoid(a) cq = QuantizeLinear(c, s, z) d = DequantizeLinear(cq, s, z) r = Mul(a, d)",
    ],
)
def test_a_function_of_one_code_is_a_table(body, dtype):
    model, feed = between_conversions(body, dtype)
    assert operators(model) == ["sardonyx.ByteLookup"]
    check_rewritten(model, feed, tolerance=0)


@pytest.mark.parametrize(
    ("size", "shape", "body", "is_table"),
    [
        ("[n, c, w]", (2, 3, 40), "PRelu(d, k)", True),
        ("[n]", (40,), "Mul(d, k)", False),
        ("[]", (40,), "Mul(d, k)", False),
    ],
)
def test_a_single_constant_with_axes_in_a_function_of_codes(size, shape, body, is_table):
    text = f"""g (uint8{size} x) => (y) {{
        d = DequantizeLinear(x, s, z) r = {body} y = QuantizeLinear(r, t, z)
    }}"""
    model = parse(text, k=np.float32([[0.3]]), **SCALES)
    assert ("sardonyx.ByteLookup" in operators(model)) == is_table
    check_rewritten(model, {"x": codes(np.uint8, *shape)}, tolerance=0)


def test_a_function_of_two_codes_is_no_table():
    model, feed = between_conversions("c = Sigmoid(a) r = Sub(c, b)")
    assert "sardonyx.ByteLookup" not in operators(model)
    check_rewritten(model, feed, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("result_scale", ["s", "t"])
@pytest.mark.parametrize(
    "body",
    [
        "r = Concat<axis=1>(a, b, a)",
        "r = Resize(a, , twice)",
        "r = Pad(a, pads)",
        'r = Pad<mode="reflect">(a, pads)',
        "r, rest = Split<axis=1, num_outputs=2>(a)",
        "c = Transpose(a) r = Flatten(c)",
        "r = GlobalAveragePool(a)",
        "r = ReduceMean<keepdims=0>(a, spatial)",
    ],
)
def test_codes_stay_codes(body, result_scale, dtype):
    model, feed = between_conversions(body, dtype, result_scale=result_scale)
    assert not {"QuantizeLinear", "DequantizeLinear"} & set(operators(model))
    check_rewritten(model, feed, tolerance=0)


@pytest.mark.parametrize("body", ['r = Resize<mode="linear">(a, , twice)', "r = Pad(a, pads, three)"])
def test_look_alikes_of_moves(body):
    model, feed = between_conversions(body, result_scale="s")
    assert "DequantizeLinear" in operators(model)
    check_rewritten(model, feed, tolerance=0)


@pytest.mark.parametrize("seed", range(32))
def test_pools_of_codes(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 4))
    kernel = rng.integers(1, 4, rank)
    window = (
        f"kernel_shape={kernel.tolist()}, strides={rng.integers(1, 3, rank).tolist()}, "
        f"pads={rng.integers(0, [*kernel, *kernel]).tolist()}, ceil_mode={rng.integers(2)}"
    )
    pool = [
        f"MaxPool<{window}>",
        f"AveragePool<{window}, count_include_pad={rng.integers(2)}>",
        "GlobalMaxPool",
        "GlobalAveragePool",
    ][seed % 4]
    shape = [2, int(rng.integers(16, 90)), *rng.integers(3, 9, rank).tolist()]
    # Behind a transposition, a global pool reads channels-last images too.
    order = [0, rank + 1, *range(1, rank + 1)] if seed % 8 >= 4 else list(range(rank + 2))
    moved = f"c = Transpose<perm={order}>(a) cq = QuantizeLinear(c, s, z) d = DequantizeLinear(cq, s, z)"
    model, feed = between_conversions(
        f"{moved} r = {pool}(d)",
        [np.uint8, np.int8][seed // 8 % 2],
        [shape[order.index(axis)] for axis in range(rank + 2)],
        "s" if "Max" in pool else "t",
    )
    assert any(op.endswith("BytePool") for op in operators(model))
    check_rewritten(model, feed, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_product_of_two_quantised_results(dtype):
    model, feed = between_conversions("r = MatMul(a, b)", dtype, (3, 21, 21))
    assert operators(model) == ["sardonyx.IntegerMatMul"]
    check_rewritten(model, feed, tolerance=0)


def test_a_quantised_block_stays_channels_last_and_in_bytes():
    def requantized(name):
        return f"{name}q = QuantizeLinear({name}f, t, z) {name} = DequantizeLinear({name}q, t, z)"

    steps = {
        "c": "Conv(d, weights)",
        "gate": "Sigmoid(c)",
        "swish": "Mul(c, gate)",
        "mean": "GlobalAveragePool(swish)",
        "scaled": "Mul(swish, mean)",
        "pooled": "MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(scaled)",
        "grown": "Resize(pooled, , twice)",
        "both": "Concat<axis=2>(grown, d)",
        "e": "Conv(both, weights)",
    }
    body = " ".join(f"{name}f = {step} {requantized(name)}" for name, step in steps.items())
    text = f"""g (uint8[n, 32, 6, 8] q) => (eq) {{
        d = DequantizeLinear(q, s, z) weights = DequantizeLinear<axis=0>(w, ws) {body}
    }}"""
    twice = np.float32([1, 1, 2, 2])
    model = parse(text, w=trained_codes(32, 32, 1, 1), ws=powers_of_two(32), twice=twice, **SCALES)
    assert operators(model).count("Transpose") == 2
    assert not {"QuantizeLinear", "DequantizeLinear"} & set(operators(model))
    check_rewritten(model, {"q": codes(np.uint8, 2, 32, 6, 8)}, tolerance=0)
