"""Which nodes work on channels-last images, and where those are transposed."""

import re

import numpy as np
import pytest

from support import check_rewritten, operators, optimized_graph, parse, random

CONSTANTS = {
    "k": random(8, 8, 1, 1) / 3,
    "k16": random(8, 16, 3, 3) / 12,
    "each": random(8, 1, 3, 3) / 3,
    "vector": random(8),
    "twice": np.float32([1, 1, 2, 2]),
    "pads": np.int64([0, 0, 2, 2] * 2),
    "tokens": np.int64([0, 0, -1]),
    "spatial": np.int64([2, 3]),
}


def transposed_sizes(model):
    """The elements of each transposition that remains."""
    shapes = re.findall(r"\[([\d, ]+)\] = Transpose\(", optimized_graph(model))
    return sorted(int(np.prod([int(size) for size in shape.split(",")])) for shape in shapes)


@pytest.mark.parametrize(
    ("body", "pixels"),
    [
        ("p = Pad(x, pads) y = Conv(p, each)", [36, 64]),
        ('r = Resize<mode="linear">(x, , twice) y = Conv<strides=[4, 4]>(r, each)', [9, 36]),
        ("p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x) y = Conv(p, k)", [9, 9]),
        ("c = Conv(x, each) y = Pad(c, pads)", [16, 36]),
        ('c = Conv(x, each) r = Resize<mode="linear">(c, , twice) y = Tanh(r)', [16, 36]),
        ("c = Conv(x, each) r = Abs(c) y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r)", [4, 36]),
        ("a = Abs(x) j = Concat<axis=1>(a, x) y = Conv(j, k16)", [16, 36]),
        ("c = Conv(x, each) y = ReduceSum<keepdims=0>(c, spatial)", [36]),
    ],
)
def test_images_are_transposed_where_they_are_smallest(body, pixels):
    body = re.sub(r"Conv(<([^>]*)>)?\((\w), each\)", r"Conv<group=8, \2>(\3, each)", body).replace(", >", ">")
    model = parse(f"g (float[1, 8, 6, 6] x) => (y) {{ {body} }}", **CONSTANTS)
    assert transposed_sizes(model) == [8 * count for count in pixels]
    check_rewritten(model, {"x": random(1, 8, 6, 6)})


def test_tokens_become_an_image_and_tokens_again_without_moving():
    text = """g (float[n, h, w, 8] x) => (y) {
        n = Shape<end=1>(x) hw = Shape<start=1, end=3>(x) target = Concat<axis=0>(n, open, hw)
        flat = Reshape(x, rows)
        normed = LayerNormalization(flat, vector)
        t = Transpose<perm=[0, 2, 1]>(normed) image = Reshape(t, target)
        c = Conv<group=8, pads=[1, 1, 1, 1]>(image, each)
        f = Reshape(c, tokens) back = Transpose<perm=[0, 2, 1]>(f)
        y = Gelu(back)
    }"""
    model = parse(text, open=np.int64([-1]), rows=np.int64([0, -1, 8]), **CONSTANTS)
    assert not {"Transpose", "Gelu"} & set(operators(model))
    check_rewritten(model, {"x": random(2, 5, 4, 8)}, {"x": random(1, 1, 7, 8)}, {"x": random(0, 2, 3, 8)})


def test_reading_a_size_transposes_nothing():
    text = """g (float[n, h, w, 8] x) => (y, size) {
        t = Transpose<perm=[0, 3, 1, 2]>(x) c = Conv<group=8, strides=[2, 3]>(t, each)
        size = Shape<start=1>(c) y = Transpose<perm=[0, 2, 3, 1]>(c)
    }"""
    model = parse(text, **CONSTANTS)
    assert "Transpose" not in operators(model)
    check_rewritten(model, {"x": random(2, 9, 14, 8)})


def test_a_channel_shuffle_takes_one_transposition():
    text = """g (float[n, 6, 6, 8] x) => (y) {
        t = Transpose<perm=[0, 3, 1, 2]>(x) a = Conv(t, k) j = Concat<axis=1>(a, t)
        groups = Reshape(j, split) turned = Transpose<perm=[0, 2, 1, 3, 4]>(groups)
        s = Reshape(turned, joined) c = Conv(s, k16) y = Transpose<perm=[0, 2, 3, 1]>(c)
    }"""
    model = parse(text, split=np.int64([0, 2, 8, 6, 6]), joined=np.int64([0, 16, 6, 6]), **CONSTANTS)
    assert operators(model).count("Transpose") == 1
    check_rewritten(model, {"x": random(2, 6, 6, 8)})


@pytest.mark.parametrize("seed", range(30))
def test_transpositions_around_a_reshape_become_one(seed):
    rng = np.random.default_rng(seed)

    def grouped(sizes):
        cuts = sorted(rng.choice(np.arange(1, len(sizes)), rng.integers(1, 4), replace=False))
        return np.split(np.asarray(sizes), cuts)

    groups = grouped(rng.integers(1, 5, 5))
    first = rng.permutation(len(groups))
    middle = [int(np.prod(group)) for group in grouped(np.concatenate([groups[i] for i in first]))]
    shape = [int(np.prod(group)) for group in groups]
    text = f"""g (float{shape} x) => (y) {{
        a = Transpose<perm={first.tolist()}>(x) b = Reshape(a, middle)
        y = Transpose<perm={rng.permutation(len(middle)).tolist()}>(b)
    }}"""
    model = parse(text, middle=np.int64(middle))
    assert operators(model).count("Transpose") <= 1
    check_rewritten(model, {"x": random(*shape)}, tolerance=0)


@pytest.mark.parametrize("seed", range(30))
def test_any_mixture_of_layouts(seed):
    rng = np.random.default_rng(seed)
    steps = [
        "{y} = Conv<group=8, pads=[1, 1, 1, 1]>({a}, each)",
        "{y} = Conv({a}, k, vector)",
        "{y} = Mul({a}, {b})",
        "{y} = Add({a}, row)",
        "{y} = Tanh({a})",
        "{y} = Softmax<axis=1>({a})",
        "{y} = LayerNormalization({a}, vector)",
        "{y} = Transpose<perm=[0, 2, 3, 1]>({a})",
        "{y} = Transpose<perm=[0, 3, 1, 2]>({a})",
        "{y} = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>({a})",
        "{y}m = GlobalAveragePool({a}) {y} = Sub({b}, {y}m)",
        "{y}j = Concat<axis=1>({a}, {b}) {y} = Conv<pads=[1, 1, 1, 1]>({y}j, k16)",
        "{y}f = Reshape({a}, tokens) {y}n = Softmax({y}f) {y} = Reshape({y}n, cube)",
        "{y} = InstanceNormalization({a}, vector, vector)",
    ]
    values, lines = ["x"], []
    for i in range(14):
        a, b = rng.choice(values[-3:], 2)
        lines.append(rng.choice(steps).format(y=f"v{i}", a=a, b=b))
        values.append(f"v{i}")
    text = f"g (float[n, 8, 8, 8] x, float[8, 8] row) => (v13, v12, v6) {{ {' '.join(lines)} }}"
    model = parse(text, cube=np.int64([0, 8, 8, 8]), **CONSTANTS)
    check_rewritten(model, {"x": random(2, 8, 8, 8), "row": random(8, 8)}, tolerance=1e-4)
