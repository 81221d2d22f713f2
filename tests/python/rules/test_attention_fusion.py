"""AttentionFusion, on the ways in which exporters spell attention, and on look-alikes."""

import numpy as np
import pytest

from support import check, operators, parse, random, session

FUSED = "sardonyx.FusedAttention"
LOWEST = np.finfo(np.float32).min
CONSTANTS = {
    "split": [0, 0, 4, 6],
    "merge": [0, 0, 24],
    "half": np.float32(0.5),
    "three": np.float32(3),
    "zero": np.float32(0),
    "lowest": LOWEST,
}
SPLIT_HEADS = """
    q4 = Reshape(q, split) qh = Transpose<perm=[0,2,1,3]>(q4)
    k4 = Reshape(k, split) kt = Transpose<perm=[0,2,3,1]>(k4)
    v4 = Reshape(v, split) vh = Transpose<perm=[0,2,1,3]>(v4)
"""
MERGE_HEADS = "c = MatMul(p, vh) t = Transpose<perm=[0,2,1,3]>(c) y = Reshape(t, merge)"


def layer(body, inputs="", outputs=""):
    """Attention from `qh` and `kt` to the weights `p`, between the splitting and the merging of heads."""
    signature = f"(float[b,s,24] q, float[b,t,24] k, float[b,t,24] v {inputs}) => (float[?,?,?] y {outputs})"
    return parse(f"g {signature} {{ {SPLIT_HEADS} {body} {MERGE_HEADS} }}", **CONSTANTS)


def feed(queries=9, keys=11, batch=2, **others):
    return {
        "q": random(batch, queries, 24),
        "k": random(batch, keys, 24, seed=1),
        "v": random(batch, keys, 24, seed=2),
        **others,
    }


def assert_fully_fused(model):
    assert [op for op in operators(model) if op != "Reshape"] == [FUSED]


@pytest.mark.parametrize(
    "body",
    [
        "s = MatMul(qh, kt)",
        "r = MatMul(qh, kt) s = Div(r, three)",
        "a = Mul(qh, half) b = Mul(half, kt) s = MatMul(a, b)",
        "r = MatMul(qh, kt) a = Div(r, three) b = Tanh(a) s = Mul(b, three)",
    ],
)
def test_scales(body):
    model = layer(body + " p = Softmax(s)")
    assert_fully_fused(model)
    check(model, feed(), feed(1, 300), feed(100, 270), feed(1, 1))


@pytest.mark.parametrize("queries", [2, 9])
def test_masks_broadcast_as_they_would_unfused(queries):
    body = "r = MatMul(qh, kt) a = Where(keep, r, lowest) s = Add(bias, a) p = Softmax(s)"
    model = layer(body, ", bool[?,?] keep, float[?,?,?,?] bias")
    assert_fully_fused(model)
    keep = random(queries, 11) > 0
    keep[0] = False
    check(
        model,
        feed(queries, keep=keep, bias=random(2, 1, 1, 11)),
        feed(queries, keep=keep[:, :1].copy(), bias=random(1, 4, queries, 1)),
        feed(1, batch=1, keep=keep, bias=random(3, 1, 1, 11)),
        feed(queries, keep=keep, bias=random(1, 1, 1, 1)) | {"k": random(1, 1, 24)},
    )
    with pytest.raises(Exception, match="broadcast"):
        session(model).run(None, feed(queries, keep=keep, bias=random(2, 1, 1, 10)))


@pytest.mark.parametrize("queries", [4, 9])
@pytest.mark.parametrize("weights", ["p = Softmax(s)", "w = Softmax(s) n = IsNaN(w) p = Where(n, zero, w)"])
def test_rows_that_are_fully_masked_or_not_finite(queries, weights):
    model = layer("r = MatMul(qh, kt) s = Add(r, bias) " + weights, ", float[?,?] bias")
    assert_fully_fused(model)
    bias = random(queries, 300)
    bias[0], bias[1], bias[2, 290], bias[3, 1] = -np.inf, LOWEST, np.inf, np.nan
    inputs = feed(queries, 300, bias=bias)
    inputs["v"][0, 5, 7] = np.nan
    check(model, inputs)


def test_sizes_are_read_from_the_transposed_result():
    model = parse(
        """g (float[b,4,s,6] q, float[b,4,6,t] k, float[b,4,t,6] v, float[?,?] bias)
            => (float[?,?,?,?] y, int64[?] sizes) {
            r = MatMul(q, k) a = Add(r, bias) p = Softmax(a) c = MatMul(p, v)
            shape = Shape(c) sizes = Gather(shape, picks) y = Transpose<perm=[2,0,1,3]>(c) }""",
        picks=[2, 0],
    )
    assert "Transpose" not in operators(model)
    operands = {"k": random(2, 4, 6, 11), "v": random(2, 4, 11, 6), "bias": random(9, 11)}
    check(model, *({"q": random(2, 4, queries, 6), **operands} for queries in (9, 1)))


def scrambled(name, shape, generator, constants):
    """The shape of an input, and random nodes that move its elements into a value of this shape."""
    nodes = []
    for step in range(4):
        operand, result = f"{name}{step + 1}", f"{name}{step}"
        kind, axis = generator.integers(4), generator.integers(len(shape))
        if kind == 0:
            order = generator.permutation(len(shape))
            nodes.append(f"{result} = Transpose<perm={order.tolist()}>({operand})")
            shape = [shape[i] for i in np.argsort(order)]
        elif kind == 1:
            constants |= {f"{result}s": [1], f"{result}e": [1 + shape[axis]], f"{result}a": [axis]}
            nodes.append(f"{result} = Slice({operand}, {result}s, {result}e, {result}a)")
            shape = [size + 2 * int(i == axis) for i, size in enumerate(shape)]
        else:
            constants[f"{result}s"] = shape
            nodes.append(f"{result} = {'Reshape' if kind == 2 else 'Expand'}({operand}, {result}s)")
            before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
            if kind == 3:
                shape = [*before, 1, *after]
            elif size % 2 == 0:
                shape = [*before, 2, size // 2, *after]
            else:
                shape = [*before, size * int(np.prod(after[:1])), *after[1:]]
    return shape, " ".join(reversed(nodes))


@pytest.mark.parametrize("seed", range(30))
def test_operands_behind_random_movement(seed):
    generator, constants = np.random.default_rng(seed), {}
    queries = [3, 8][seed % 2]
    shapes = {"q": [2, 6, queries, 4], "k": [2, 6, 4, 10], "v": [2, 6, 10, 3]}
    chains = {name: scrambled(name, shape, generator, constants) for name, shape in shapes.items()}
    inputs = ", ".join(f"float{shape} {name}4" for name, (shape, _) in chains.items())
    body = " ".join(nodes for _, nodes in chains.values())
    body += " r = MatMul(q0, k0) p = Softmax(r) y = MatMul(p, v0)"
    model = parse(f"g ({inputs}) => (float[?,?,?,?] y) {{ {body} }}", **constants)
    assert FUSED in operators(model)
    check(model, {f"{name}4": random(*shape) for name, (shape, _) in chains.items()})


def test_repeated_key_heads():
    model = parse(
        """g (float[2,6,s,8] q, float[2,2,t,8] k, float[2,2,t,8] v, bool[s,t] hide) => (float[?,?,?,?] y) {
            k5 = Unsqueeze(k, axis) ke = Expand(k5, repeats) kh = Reshape(ke, heads)
            v5 = Unsqueeze(v, axis) ve = Expand(v5, repeats) vh = Reshape(ve, heads)
            kt = Transpose<perm=[0,1,3,2]>(kh) r = MatMul(q, kt) a = Where(hide, lowest, r)
            p = Softmax(a) y = MatMul(p, vh) }""",
        axis=[2],
        repeats=[1, 1, 3, 1, 1],
        heads=[2, 6, -1, 8],
        lowest=LOWEST,
    )
    assert_fully_fused(model)
    keys = {"k": random(2, 2, 70, 8), "v": random(2, 2, 70, 8, seed=1)}
    check(model, *({"q": random(2, 6, n, 8), "hide": random(n, 70) > 0, **keys} for n in (1, 60)))


@pytest.mark.parametrize(
    "parts",
    [
        "a = Gather(h, first) b = Gather(h, second) c = Gather(h, last)",
        "i, j, k = Split<num_outputs=3>(h) a = Squeeze(i, front) b = Squeeze(j, front) c = Squeeze(k, front)",
    ],
)
def test_queries_keys_and_values_in_one_tensor(parts):
    model = parse(
        f"""g (float[n,s,72] x) => (float[?,?,?,?] y) {{
            x5 = Reshape(x, shape) h = Transpose<perm=[2,0,3,1,4]>(x5) {parts}
            bt = Transpose<perm=[0,1,3,2]>(b) r = MatMul(a, bt) p = Softmax(r) y = MatMul(p, c) }}""",
        shape=[0, 0, 3, 4, 6],
        first=0,
        second=1,
        last=-1,
        front=[0],
    )
    assert_fully_fused(model)
    check(model, {"x": random(2, 9, 72)}, {"x": random(1, 2, 72)})


@pytest.mark.parametrize(
    "masking", ["s = Identity(r)", "r4 = Reshape(r, parted) m4 = Add(r4, bias) s = Reshape(m4, joined)"]
)
def test_heads_folded_into_the_batch(masking):
    model = parse(
        f"""g (float[b,9,24] x, float[?,1,1,9] bias) => (float[?,?,?,?] y) {{
            x4 = Reshape(x, split) h = Transpose<perm=[0,2,1,3]>(x4) f = Reshape(h, fold)
            ft = Transpose<perm=[0,2,1]>(f) r = MatMul(f, ft)
            batch = Shape<end=1>(x) n = Mul(batch, heads)
            joined = Concat<axis=0>(n, square) {masking}
            p = Softmax(s) c = MatMul(p, f) c4 = Reshape(c, unfold) y = Transpose<perm=[0,2,1,3]>(c4) }}""",
        split=[0, 0, 4, 6],
        fold=[-1, 9, 6],
        parted=[-1, 4, 9, 9],
        heads=[4],
        square=[9, 9],
        unfold=[-1, 4, 9, 6],
    )
    assert FUSED in operators(model)
    assert "Transpose" not in operators(model)
    check(model, {"x": random(3, 9, 24), "bias": random(3, 1, 1, 9)})


def test_channels_first():
    model = parse(
        """g (float[b,12,s] q, float[b,12,t] k, float[b,5,t] v) => (float[?,?,?] y) {
            qt = Transpose<perm=[0,2,1]>(q) vt = Transpose<perm=[0,2,1]>(v)
            r = MatMul(qt, k) p = Softmax(r) c = MatMul(p, vt) y = Transpose<perm=[0,2,1]>(c) }"""
    )
    assert_fully_fused(model)
    check(model, *({"q": random(2, 12, n), "k": random(2, 12, 33), "v": random(1, 5, 33)} for n in (1, 50)))


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("s = MatMul(qh, kt) p = Softmax<axis=2>(s)", ""),
        ("s = MatMul(qh, kt) p = Softmax(s)", ", float[?,?,?,?] p"),
        ("s = MatMul(qh, kt) p = Softmax(s)", ", float[?,?,?,?] s"),
        ("r = MatMul(qh, kt) s = Div(three, r) p = Softmax(s)", ""),
        ("r = MatMul(qh, kt) s = Transpose<perm=[0,1,3,2]>(r) p = Softmax(s)", ""),
        ("s = MatMul(qh, kt) w = Softmax(s) n = IsNaN(w) p = Where(n, half, w)", ""),
    ],
)
def test_look_alikes_stay(body, outputs):
    model = layer(body, outputs=outputs)
    assert FUSED not in operators(model)
    check(model, feed(5, 5), tolerance=1e-4)


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(r, bias) s = Max(a, lowest)",
        "a = Add(r, bias) s = Max(half, a)",
        "a = Min(r, half) s = Add(a, bias)",
        "a = Add(r, bias) s = Clip(a, zero, three)",
        'a = Clip(r, "", half) s = Add(a, bias)',
        "a = Add(r, bias) s = Mul(a, half)",
        "a = Add(r, bias) s = Div(a, three)",
        "s = Sub(r, bias)",
        "a = Mul(r, factors) s = Sub(a, bias)",
        "a = Add(r, bias) top = ReduceMax(a, last) s = Sub(a, top)",
    ],
)
def test_clamps_and_other_arithmetic_on_the_scores(body):
    inputs = ", float[?,?] bias, float[?,?] factors"
    model = layer(f"r = MatMul(qh, kt) last = Constant<value_ints=[-1]>() {body} p = Softmax(s)", inputs)
    assert FUSED in operators(model)
    assert "Softmax" not in operators(model)
    for queries, keys in [(1, 11), (40, 70)]:
        bias = np.where(np.arange(keys) < 9, random(queries, keys), -np.inf).astype(np.float32)
        if "Sub(r" in body or "factors" in body:
            bias = -bias
        if queries > 1:
            bias[1], bias[2, 3] = bias[1, -1], np.nan
        check(model, feed(queries, keys, bias=bias, factors=random(1, keys)))


def test_weights_that_are_masked_again():
    body = "r = MatMul(qh, kt) s = Where(hide, lowest, r) w = Softmax(s) p = Where(hide, zero, w)"
    model = layer(body, ", bool[?,?] hide")
    assert_fully_fused(model)
    hide = random(9, 11) > 0
    hide[2] = True
    check(model, feed(hide=hide))
    other = layer(body.replace("Where(hide, zero", "Where(also, zero"), ", bool[?,?] hide, bool[?,?] also")
    assert FUSED not in operators(other)
    check(other, feed(hide=hide, also=~hide))


@pytest.mark.parametrize(
    ("bias", "mask", "parted"),
    [([1, 2, 9, 9], [1, 3, 1, 9, 9], [-1, 3, 2, 9, 9]), ([6, 2, 9, 9], [2, 1, 1, 1, 9], [2, 3, 2, 9, 9])],
)
def test_masks_that_group_the_heads_differently(bias, mask, parted):
    """As for Swin's windows, and for DeBERTa's relative positions."""
    model = parse(
        f"""g (float[6,2,9,4] x, float{bias} bias, float{mask} mask) => (float[?,?,?,?] y) {{
            xt = Transpose<perm=[0,1,3,2]>(x) r = MatMul(x, xt) a = Add(r, bias) b = Reshape(a, parted)
            c = Add(b, mask) s = Reshape(c, joined) p = Softmax(s) y = MatMul(p, x) }}""",
        parted=parted,
        joined=[-1, 2, 9, 9],
    )
    assert FUSED in operators(model)
    check(model, {"x": random(6, 2, 9, 4), "bias": random(*bias), "mask": random(*mask)})
