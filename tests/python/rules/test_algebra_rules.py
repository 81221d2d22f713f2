"""Linear maps that are composed, or change places with a Resize, a mean or a slice."""

import re

import numpy as np
import pytest

from support import check_rewritten, operators, optimized_graph, parse, random, session

SEEDS = range(12)


def weights(*shape, seed=0):
    return random(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def kinds(model):
    """The operators that compute, with every convolution and product by its plain name."""
    plain = {"FusedConv": "Conv", "FusedConvTranspose": "ConvTranspose", "Linear": "MatMul"}
    names = [op.removeprefix("sardonyx.") for op in operators(model)]
    moves = ("Transpose", "Reshape", "Squeeze", "Unsqueeze", "Sizes", "Gather")
    return [plain.get(name, name) for name in names if name not in moves]


def any_resize(rng):
    mode = rng.choice(["nearest", "linear", "cubic"])
    mapping = rng.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    return f'Resize<mode="{mode}", coordinate_transformation_mode="{mapping}">'


@pytest.mark.parametrize("seed", SEEDS)
def test_pointwise_convolution_moves_ahead_of_resize(seed):
    rng = np.random.default_rng(seed)
    size, operands = [("n, 48, h, w", "x, , scales"), ("2, 48, 5, 4", "x, , , sizes")][seed % 2]
    model = parse(
        f"g (float[{size}] x) => (y) {{ r = {any_resize(rng)}({operands}) c = Conv(r, k, b) y = Tanh(c) }}",
        scales=np.float32([1, 1, *rng.uniform(1.8, 4, 2)]),
        sizes=np.int64([2, 48, *rng.integers(9, 20, 2)]),
        k=weights(20, 48, 1, 1, seed=seed),
        b=random(20),
    )
    assert kinds(model)[:2] == ["Conv", "Resize"]
    check_rewritten(model, {"x": random(2, 48, 5, 4, seed=seed)})


def test_zeros_give_exactly_the_bias():
    text = 'g (float[1, 64, 5, 7] x) => (y) { r = Resize<mode="linear">(x, , scales) y = Conv(r, k, b) }'
    model = parse(text, scales=np.float32([1, 1, 3, 3]), k=weights(16, 64, 1, 1), b=random(16))
    assert kinds(model)[0] == "Conv"
    (y,) = session(model).run(None, {"x": np.zeros((1, 64, 5, 7), np.float32)})
    assert (y == random(16)[:, None, None]).all()


@pytest.mark.parametrize(
    ("resize", "scales", "conv"),
    [
        ("Resize(x, , scales)", [1, 1, 0.5, 0.5], "Conv(r, k)"),
        ('Resize<mode="linear">(x, , scales)', [1, 1.01, 2, 2], "Conv(r, k)"),
        ("Resize(x, , scales)", [1, 1, 2, 2], "Conv<pads=[1, 1, 1, 1]>(r, k, b)"),
        ("Resize(x, , scales)", [1, 1, 2, 2], "Conv<strides=[2, 2]>(r, k)"),
        ("Resize(x, , scales)", [1, 1, 2, 2], "Conv(r, huge)"),
        ('Resize<mode="linear">(x, , scales)', [1, 1, 4, 4], "Conv(r, wide)"),
        ('Resize<nearest_mode="floor">(x, , scales)', [1, 1, 4, 4], "Conv(r, wide)"),
        ("Resize(x, , scales)", [1, 1, 4.1, 4], "Conv(r, wide)"),
        ("Resize(x, , scales)", [1, 1, 4, 4], "Conv<dilations=[2, 2]>(r, wide)"),
        (
            'Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, roi, scales)',
            [1, 1, 2, 2],
            "Conv(r, k, b)",
        ),
    ],
)
def test_resize_look_alikes(resize, scales, conv):
    model = parse(
        f"g (float[1, 48, 6, 6] x) => (y) {{ r = {resize} y = {conv} }}",
        scales=np.float32(scales),
        roi=np.float32([0, 0, -0.3, 0, 1, 1, 1, 1.4]),
        k=weights(16, 48, 1, 1),
        huge=weights(16, 48, 1, 1) * np.float32(1e30),
        wide=weights(4, 48, 3, 3),
        b=random(16),
    )
    assert kinds(model) == ["Resize", "Conv"]
    check_rewritten(model, {"x": random(1, 48, 6, 6)})


@pytest.mark.parametrize("seed", SEEDS)
def test_product_moves_ahead_of_resize(seed):
    rng = np.random.default_rng(seed)
    planar = seed % 2 == 0
    text = f"""g (float[{"n, 40, h, w" if planar else "n, h, w, 40"}] x) => (y) {{
        r = {any_resize(rng)}(x, , scales)
        t = {"Transpose<perm=[0, 2, 3, 1]>" if planar else "Identity"}(r)
        p = MatMul(t, k)
        y = Add(p, b)
    }}"""
    scales = np.float32([1, 1, 2, 3] if planar else [1, 2, 3, 1])
    model = parse(text, scales=scales, k=weights(40, 24, seed=seed), b=random(24))
    assert kinds(model)[:2] == ["MatMul", "Resize"]
    check_rewritten(model, {"x": random(2, 40, 3, 4) if planar else random(2, 3, 4, 40)})


@pytest.mark.parametrize("seed", range(24))
def test_repeated_pixels_and_a_convolution_become_a_transposed_one(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    kernel, repeats = rng.integers(2, 5, rank), rng.integers(3, 6, rank)
    pads = [int(rng.integers(size)) for size in [*kernel, *kernel]]
    mode = ["", '<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'][seed % 2]
    text = f"""g (float[n, 32, {", ".join("dhw"[:rank])}] x) => (y) {{
        r = Resize{mode}(x, , scales) c = Conv<pads={pads}>(r, k, b) y = Tanh(c)
    }}"""
    model = parse(text, scales=np.float32([1, 1, *repeats]), k=weights(3, 32, *kernel), b=random(3))
    assert kinds(model) == ["ConvTranspose"]
    check_rewritten(model, {"x": random(2, 32, *rng.integers(2, 5, rank))})


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution_is_split_over_a_concatenation(seed):
    rng = np.random.default_rng(seed)
    parts = rng.permutation(["u", "v", "skip", "skip"][: 2 + seed % 3])
    size = 3 if seed % 4 == 3 else 1
    resize = "Resize" if size == 3 else any_resize(rng)
    text = f"""g (float[n, 40, 3, 2] a, float[n, 56, 2, 3] b, float[n, 8, 12, 12] skip) => (y) {{
        u = {resize}(a, , sa) v = {resize}(b, , sb)
        all = Concat<axis=-3>({", ".join(parts)})
        c = Conv<pads={[size // 2] * 4}>(all, k, bias)
        y = Tanh(c)
    }}"""
    channels = sum({"u": 40, "v": 56, "skip": 8}[part] for part in parts)
    constants = {"sa": np.float32([1, 1, 4, 6]), "sb": np.float32([1, 1, 6, 4]), "bias": random(12)}
    model = parse(text, k=weights(12, channels, size, size), **constants)
    assert not re.search(r"12, 12, (40|56)\]|(40|56), 12, 12\]", optimized_graph(model))
    check_rewritten(model, {"a": random(2, 40, 3, 2), "b": random(2, 56, 2, 3), "skip": random(2, 8, 12, 12)})


def test_activation_moves_ahead_of_repeated_pixels_only():
    for mode, expected in ("nearest", ["Relu", "Resize"]), ("linear", ["Resize", "Relu"]):
        text = f'g (float[1, 2, h, w] x) => (y) {{ r = Resize<mode="{mode}">(x, , scales) y = Relu(r) }}'
        model = parse(text, scales=np.float32([1, 1, 2, 1.5]))
        assert kinds(model) == expected
        check_rewritten(model, {"x": random(1, 2, 3, 4)})


@pytest.mark.parametrize("seed", SEEDS)
def test_products_are_composed(seed):
    rng = np.random.default_rng(seed)
    inputs, outputs = (int(size) for size in rng.integers(3, 24, 2))
    first = ["p = MatMul(x, u) q = Add(p, a)", "q = MatMul(x, u)", "q = Gemm<transB=1>(x, ut, a)"][seed % 3]
    model = parse(
        f"g (float[n, {inputs}] x) => (y) {{ {first} y = Gemm(q, v, b) }}",
        u=weights(inputs, 64),
        ut=weights(64, inputs),
        a=random(64),
        v=weights(64, outputs),
        b=random(outputs),
    )
    assert kinds(model) == ["MatMul"]
    check_rewritten(model, {"x": random(5, inputs)}, {"x": random(0, inputs)})


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions_are_composed(seed):
    rng = np.random.default_rng(seed)
    kernel = [int(size) for size in rng.integers(1, 4, 2)]
    is_first = seed % 2 == 0
    pads = [int(pad) for pad in rng.integers(0, 2, 4)] if is_first or seed % 4 == 1 else [0] * 4
    window = f"<pads={pads}, strides=[{1 + seed % 3 // 2}, 1], dilations=[1, {1 + seed % 5 // 4}]>"
    bias = ", a" if is_first or not any(pads) else ""
    text = f"""g (float[n, 6, h, w] x) => (y) {{
        p = Conv{window if is_first else ""}(x, u{bias}) y = Conv{"" if is_first else window}(p, v, b)
    }}"""
    u = weights(40, 6, *(kernel if is_first else [1, 1]))
    v = weights(7, 40, *([1, 1] if is_first else kernel))
    model = parse(text, u=u, v=v, a=random(40), b=random(7))
    assert kinds(model) == ["Conv"]
    check_rewritten(model, {"x": random(2, 6, 7, 8)})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("size", ["n, 6, h, w", "2, 6, 4, 5"])
def test_maps_are_composed_between_images_and_tokens(size, dtype):
    text = f"""g ({"float" if dtype == np.float32 else "float16"}[{size}] x) => (y) {{
        c = Conv<pads=[1, 1, 1, 1]>(x, k, a)
        flat = Reshape(c, tokens) t = Transpose<perm=[0, 2, 1]>(flat)
        p = MatMul(t, u) q = Add(p, b)
        back = Transpose<perm=[0, 2, 1]>(q)
        n = Shape<end=1>(x) hw = Shape<start=2>(x) target = Concat<axis=0>(n, open, hw)
        image = Reshape(back, target)
        y = Conv(image, v)
    }}"""
    floats = {"k": weights(48, 6, 3, 3), "a": random(48), "u": weights(48, 40), "b": random(40)}
    constants = {name: value.astype(dtype) for name, value in {**floats, "v": weights(8, 40, 1, 1)}.items()}
    model = parse(text, tokens=np.int64([0, 0, -1]), open=np.int64([-1]), **constants)
    assert [kind for kind in kinds(model) if kind in ("Conv", "MatMul")] == ["Conv"]
    feed = {"x": random(2, 6, 4, 5, dtype=dtype)}
    check_rewritten(model, feed, tolerance=1e-5 if dtype == np.float32 else 1e-3)


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("y", "p = Conv(x, narrow) y = Conv(p, out_of_narrow)"),
        ("y", "p = Conv(x, u, a) y = Conv<pads=[1, 1, 1, 1]>(p, wide)"),
        ("y, p", "p = Conv(x, u) y = Conv(p, v)"),
        ("y", "p = Conv(x, huge) y = Conv(p, v)"),
        ("y", "p = Conv(x, u) t = Transpose<perm=[0, 3, 2, 1]>(p) y = Conv(t, v)"),
        ("y", "p = Conv(x, u) t = Reshape(p, regrouped) y = Conv(t, v)"),
    ],
)
def test_maps_that_stay_apart(outputs, body):
    model = parse(
        f"g (float[2, 16, 3, 64] x) => ({outputs}) {{ {body} }}",
        narrow=weights(2, 16, 1, 1),
        out_of_narrow=weights(64, 2, 1, 1),
        u=weights(64, 16, 1, 1),
        huge=weights(64, 16, 1, 1) * np.float32(1e30),
        a=random(64),
        v=weights(8, 64, 1, 1),
        wide=weights(8, 64, 3, 3),
        regrouped=np.int64([1, 64, 6, 64]),
    )
    assert kinds(model) == ["Conv", "Conv"]
    check_rewritten(model, {"x": random(2, 16, 3, 64)})


@pytest.mark.parametrize(
    ("body", "moves"),
    [
        ("y = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(c)", True),
        ("y = AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(c)", True),
        (
            "y = AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], count_include_pad=1>(c)",
            False,
        ),
        ("y = AveragePool<kernel_shape=[1, 1]>(c)", False),
        ("y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(c)", False),
        ("y = GlobalAveragePool(c)", True),
        ("y = ReduceMean(c, last)", True),
        ("y = ReduceMean(c, one)", False),
        ("y = Slice(c, one, far, last, three)", True),
        ('y = Resize<mode="linear", antialias=1>(c, , scales)', True),
    ],
)
@pytest.mark.parametrize("size", ["n, 40, h, w", "2, 40, 7, 9"])
def test_fewer_pixels_come_before_a_convolution(size, body, moves):
    numbers = {"one": [1], "far": [2**62], "last": [-1], "three": [3]}
    model = parse(
        f"g (float[{size}] x) => (y) {{ c = Conv(x, k, b) {body} }}",
        k=weights(32, 40, 1, 1),
        b=random(32),
        scales=np.float32([1, 1, 0.5, 0.4]),
        **{name: np.int64(value) for name, value in numbers.items()},
    )
    assert (kinds(model)[0] != "Conv") == moves
    check_rewritten(model, {"x": random(2, 40, 7, 9)})


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv(c, v)",
        "y = GlobalAveragePool(c)",
        "y = AveragePool<kernel_shape=[3, 3], strides=[3, 3]>(c)",
        'y = Resize<mode="linear">(c, , scales)',
    ],
)
@pytest.mark.parametrize("subtracts", ["an offset", "a channel"])
def test_exact_differences_of_large_values_stay_exact(subtracts, body):
    k, b = np.eye(64, 8, dtype=np.float32), np.zeros(64, np.float32)
    if subtracts == "an offset":
        b[:8] = -1e5
    else:
        k[:8, 0] -= 1
    model = parse(
        f"g (float[n, 8, h, w] x) => (y) {{ c = Conv(x, k, b) {body} }}",
        k=k[..., None, None],
        b=b,
        v=weights(8, 64, 1, 1),
        scales=np.float32([1, 1, 0.3, 0.3]),
    )
    check_rewritten(model, {"x": random(2, 8, 9, 9) + np.float32(1e5)})


@pytest.mark.parametrize("keepdims", [0, 1])
def test_mean_of_tokens_comes_before_a_product(keepdims):
    text = f"""g (float[n, t, 40] x) => (y) {{
        p = MatMul(x, k) q = Add(p, b) y = ReduceMean<keepdims={keepdims}>(q, axes)
    }}"""
    model = parse(text, k=weights(40, 32), b=random(32), axes=np.int64([1]))
    assert kinds(model)[0] == "ReduceMean"
    check_rewritten(model, {"x": random(3, 11, 40)}, {"x": random(3, 0, 40)})


@pytest.mark.parametrize("bounds", [(2, 9, 1), (-1, 0, -3), (0, 1, 1)])
@pytest.mark.parametrize(
    ("body", "axis"), [("c = Conv<pads=[1, 1]>(x, k, b)", 1), ("p = MatMul(x, m) c = Add(p, b)", -1)]
)
def test_slice_of_channels_moves_into_the_weights(body, axis, bounds):
    model = parse(
        f"g (float[n, 6, 6] x) => (y) {{ {body} y = Slice(c, start, end, axis, step) }}",
        k=weights(20, 6, 3),
        m=weights(6, 20),
        b=random(20),
        axis=np.int64([axis]),
        **{name: np.int64([bound]) for name, bound in zip(("start", "end", "step"), bounds, strict=True)},
    )
    assert len(kinds(model)) == 1
    check_rewritten(model, {"x": random(2, 6, 6)})
