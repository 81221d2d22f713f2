"""Rewrites of views, shape arithmetic, transpositions and other copies."""

import numpy as np
import pytest

from support import check, operators, optimized_graph, parse, peer, random

NUMBERS = {"zero": [0], "one": [1], "two": [2], "three": [3], "four": [4], "rest": [-1], "end": [2**63 - 1]}


def rewritten(inputs, body, *feeds, outputs="y", **constants):
    """The operators that remain of a graph, whose results are checked on each tuple of shapes or arrays."""
    model = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", **NUMBERS, **constants)
    names = [value.name for value in model.graph.input]
    arrays = [[x if isinstance(x, np.ndarray) else random(*x) for x in feed] for feed in feeds]
    check(model, *(dict(zip(names, feed, strict=True)) for feed in arrays))
    return operators(model)


def test_computed_reshape_target_becomes_constant():
    body = """s = Shape(x) b = Gather(s, zero) n = Slice(s, one, two) t = Concat<axis=0>(b, n, two, rest)
              y = Reshape(x, t)"""
    assert rewritten("float[b, n, 6] x", body, [(2, 5, 6)], [(1, 3, 6)]) == ["Reshape"]


def test_product_of_sizes_becomes_the_open_size():
    body = """b = Shape<end=1>(x) n = Shape<start=1, end=2>(x) p = Mul(b, n)
              t = Concat<axis=0>(p, four) y = Reshape(x, t)"""
    assert rewritten("float[b, n, 4] x", body, [(2, 5, 4)], [(3, 1, 4)]) == ["Reshape"]


def test_sizes_of_another_input_are_not_assumed_equal():
    remaining = rewritten("float[a, b] x, float[a, b] z", "t = Shape(z) y = Reshape(x, t)", [(2, 3), (3, 2)])
    assert remaining == ["Shape", "Reshape"]


def test_sizes_stay_equal_through_generators():
    body = """s = Shape(x) n = Gather(s, first) r = Range(first, n, unit) f = Cast<to=1>(r)
              c = ConstantOfShape(s) e = Expand(f, s) k = Slice(x, zero, s)
              a = Sum(c, e, k) y = Reshape(a, s)"""
    assert "Reshape" not in rewritten("float[n] x", body, [(5,)], [(1,)], first=0, unit=1)


def test_shape_does_not_keep_a_value_alive():
    body = "e = Exp(x) t = Transpose(e) s = Shape(t) a = Slice(s, zero, one) y = Concat<axis=0>(a, two, s)"
    assert rewritten("float[a, b] x", body, [(2, 3)], [(4, 0)]) == ["sardonyx.Sizes"]


def test_shape_is_not_moved_between_a_convolution_and_its_activation():
    body = "c = Conv(x, w) r = Relu(c) y = Conv(r, v) e = Exp(y) s = Shape(e)"
    weights = {"w": random(2, 2, 3), "v": random(2, 2, 1)}
    remaining = rewritten("float[1, 2, n] x", body, [(1, 2, 7)], [(1, 2, 9)], outputs="y, s", **weights)
    assert not {"Relu", "Exp"} & set(remaining)


@pytest.mark.parametrize(("sizes", "unfolds"), [("lead, three", True), ("three, lead", False)])
def test_rows_are_not_folded_around_a_product(sizes, unfolds):
    body = f"""lead = Shape<end=2>(x) f = Flatten<axis=2>(x) g = Gemm<transB=1>(f, w, b)
               t = Concat<axis=0>({sizes}) r = Reshape(g, t) y = Relu(r)"""
    remaining = rewritten("float[a, n, 4] x", body, [(2, 5, 4)], [(1, 3, 4)], w=random(3, 4), b=random(3))
    assert (remaining == ["sardonyx.Linear"]) == unfolds


def test_views_collapse():
    body = "a = Unsqueeze(x, one) b = Flatten<axis=2>(a) y = Unsqueeze(b, two)"
    assert rewritten("float[n, 2, 3] x", body, [(4, 2, 3)]) == ["Reshape"]


def test_zero_in_a_target_refers_to_the_inner_view():
    body = "a = Unsqueeze(x, zero) y = Reshape(a, t)"
    rewritten("float[a, b, c] x", body, [(4, 2, 3)], t=[0, 0, 0, -1, 1])


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(a) c = Reshape(a, s)",
        "s = Shape(a) c = Expand(a, s)",
        "c = Slice(a, zero, end)",
        "t = Concat<axis=0>(one, one) c = Tile(a, t)",
        "p = Concat<axis=0>(zero, zero, zero, zero) c = Pad(a, p)",
        "e = Slice(a, one, one, one) c = Concat<axis=1>(e, a)",
        "c = Split<num_outputs=1>(a)",
        "c = Transpose<perm=[0, 1]>(a)",
        "t = Transpose(a) c = Transpose(t)",
        "u = Unsqueeze(a, one) c = Gather<axis=1>(u, first)",
    ],
)
def test_copies_that_change_nothing_vanish(body):
    assert rewritten("float[n, 3] a", body + " y = Exp(c)", [(2, 3)], first=0) == ["Exp"]


@pytest.mark.parametrize(
    "body",
    [
        "y = Slice(x, rest, lowest, zero, rest)",
        "y = Slice(x, zero, four)",
        "p = Concat<axis=0>(one, zero, rest, zero) y = Pad(x, p)",
        "y = Transpose(x)",
    ],
)
def test_copies_that_keep_the_shape_but_not_the_values_stay(body):
    assert len(rewritten("float[n, 3] x", body, [(3, 3)], [(5, 3)], lowest=[-(2**63)])) == 1


def test_slice_to_an_end_that_no_tensor_reaches():
    body = "a = Slice(x, zero, far) y = Exp(a)"
    assert rewritten("float[n, 100000] x", body, [(1, 100000)], far=[10**9]) == ["Exp"]


def test_nested_concats_flatten_along_one_axis_only():
    body = "a = Concat<axis={}>(x, x) y = Concat<axis=1>(a, a2)"
    inputs = "float[n, m] x, float[k, l] a2"
    assert rewritten(inputs, body.format(-1), [(2, 3), (2, 1)]) == ["Concat"]
    assert rewritten(inputs, body.format(0), [(2, 3), (4, 1)]) == ["Concat", "Concat"]


def test_expand_goes_only_where_broadcasting_does_its_work():
    body = "e = Expand(c, t) y = Sub(x, e)"
    assert rewritten("float[2, 3] x, float[2, 1] c", body, [(2, 3), (2, 1)], t=[2, 3]) == ["Sub"]
    assert "Expand" in rewritten("float[2, 1] x, float[2, 1] c", body, [(2, 1), (2, 1)], t=[2, 3])


def test_transposes_merge():
    body = "a = Transpose<perm=[1, 2, 0]>(x) y = Transpose<perm=[0, 2, 1]>(a)"
    assert rewritten("float[a, b, c] x", body, [(2, 3, 4)]) == ["Transpose"]


def test_transpose_of_unit_axes_is_a_view():
    assert "Transpose" not in rewritten("float[1, a, b] x", "y = Transpose<perm=[1, 2, 0]>(x)", [(1, 3, 4)])


@pytest.mark.parametrize(("perm", "left"), [("0, 3, 1, 2", 0), ("2, 1, 0, 3", 1)])
def test_transposes_meet_across_unit_axes(perm, left):
    body = f"a = Transpose<perm=[0, 2, 1]>(x) u = Unsqueeze(a, two) y = Transpose<perm=[{perm}]>(u)"
    assert rewritten("float[a, b, c] x", body, [(2, 3, 4)]).count("Transpose") == left


def test_transpose_of_folded_batch_axes():
    body = """s = Shape(x) lead = Slice(s, zero, two) n = Slice(s, two, three)
              t = Concat<axis=0>(rest, n, four) a = Reshape(x, t)
              b = Transpose<perm=[0, 2, 1]>(a) u = Concat<axis=0>({}) y = Reshape(b, u)"""
    inputs, feed = "float[b, 3, n, 4] x", [(2, 3, 5, 4)]
    assert rewritten(inputs, body.format("lead, four, n"), feed) == ["Transpose"]
    assert "Reshape" in rewritten(inputs, body.format("lead, n, four"), feed)


@pytest.mark.parametrize(("perm", "left"), [("0, 3, 1, 2", 0), ("0, 3, 2, 1", 1)])
def test_image_becomes_tokens_without_moving(perm, left):
    body = f"a = Transpose<perm=[{perm}]>(x) r = Reshape(a, t) y = Transpose<perm=[0, 2, 1]>(r)"
    assert rewritten("float[b, h, w, 5] x", body, [(2, 3, 4, 5)], t=[0, 0, -1]).count("Transpose") == left


@pytest.mark.parametrize(("bias", "fuses"), [((3, 1), True), ((3,), False)])
def test_squeeze_does_not_part_a_convolution_from_what_follows(bias, fuses):
    body = "c = Conv(x, w) s = Squeeze(c, rest) a = Add(b, s) r = Relu(a) y = GlobalMaxPool(r)"
    remaining = rewritten("float[n, 2, 4, 1] x", body, [(2, 2, 4, 1)], w=random(3, 2, 2, 1), b=random(*bias))
    assert not fuses or remaining[remaining.index("sardonyx.FusedConv") + 1] == "GlobalMaxPool"


def test_transposes_cancel_across_elementwise_operators():
    body = """a = Transpose<perm=[0, 2, 1]>(x) b = Add(a, bias) t = Tanh(b) m = Mul(b, t) d = Div(m, scale)
              y = Transpose<perm=[0, 2, 1]>(d)"""
    inputs, feed = "float[n, 3, 3] x, float[3] scale", [(2, 3, 3), (3,)]
    assert "Transpose" not in rewritten(inputs, body, feed, bias=random(3, 3))
    assert rewritten(inputs, body, feed, outputs="y, m", bias=random(3, 3)).count("Transpose") == 2


def test_transposes_are_not_multiplied():
    body = "a = Transpose(x) b = Add(a, p) c = Mul(b, q) y = Transpose(c)"
    remaining = rewritten("float[2, 3] x, float[3, 2] p, float[3, 2] q", body, [(2, 3), (3, 2), (3, 2)])
    assert remaining.count("Transpose") == 2


@pytest.mark.parametrize(
    ("pad", "conv", "pads", "folds"),
    [
        ("Pad(x, p)", "<pads=[1, 0, 0, 1], strides=[2, 1]>", [0, 0, 1, 2, 0, 0, 0, 4], True),
        ("Pad(x, p, nought, rest)", '<auto_pad="VALID">', [1, 2], True),
        ("Pad(x, p, half)", "", [0, 0, 1, 1, 0, 0, 1, 1], False),
        ('Pad<mode="edge">(x, p)', "", [0, 0, 1, 1, 0, 0, 1, 1], False),
        ("Pad(x, p)", '<auto_pad="SAME_UPPER">', [0, 0, 1, 1, 0, 0, 1, 1], False),
        ("Pad(x, p)", "", [1, 0, 1, 1, 0, 0, 1, 1], False),
        ("Pad(x, p)", "", [0, 0, -1, 1, 0, 0, 1, 1], False),
    ],
)
def test_zero_pad_folds_into_conv(pad, conv, pads, folds):
    constants = {"p": pads, "w": random(4, 2, 3, 3), "nought": np.float32(0), "half": np.float32(0.5)}
    model = parse(
        f"g (float[1, 2, h, w] x) => (y) {{ a = {pad} y = Conv{conv}(a, w) }}", rest=[-1], **constants
    )
    check(model, {"x": random(1, 2, 6, 7)}, expected=peer)
    assert ("Pad" not in operators(model)) == folds, optimized_graph(model)


def test_zero_pad_stays_before_max_pool():
    body = "a = Pad(x, p) y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a)"
    model = parse(f"g (float[1, 1, 2, 2] x) => (y) {{ {body} }}", p=[0, 0, 1, 1, 0, 0, 1, 1])
    check(model, {"x": np.float32([[[[-1, -2], [-3, -4]]]])}, expected=[np.zeros((1, 1, 2, 2), np.float32)])


KEYS = np.int32([[0, 3, -1, 4], [-4, -5, 2**31 - 1, 1]])


def test_one_hot_product_is_a_lookup():
    def remaining(values, weights):
        body = "h = OneHot(x, depth, values) y = MatMul(h, w)"
        return rewritten("int32[a, b] x", body, [KEYS], depth=4, values=np.float32(values), w=weights)

    assert remaining([0, 1], random(4, 5)) == ["sardonyx.RowLookup"]
    assert "OneHot" in remaining([0.5, 1], random(4, 5))
    assert "OneHot" in remaining([0, 1], np.float32([[1], [2], [np.inf], [4]]))


def test_comparison_with_a_range_is_a_lookup_that_takes_in_what_follows():
    def remaining(numbers, bias):
        body = "e = Equal(r, x) h = Cast<to=1>(e) m = MatMul(h, w) b = Add(m, c) t = Tanh(b) y = Mul(b, t)"
        return rewritten(
            "int32[a, 4, 1] x", body, [KEYS[..., None]], r=np.int32(numbers), w=random(3, 5), c=bias
        )

    assert remaining([[[-1, 0, 1]]], random(1, 1, 5)) == ["Squeeze", "sardonyx.RowLookup"]
    assert remaining([1, 2, 3], random(4, 5))[1] == "sardonyx.RowLookup"
    assert "sardonyx.RowLookup" not in remaining([0, 1, 1], random(5))
