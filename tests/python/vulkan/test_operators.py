"""Shapes that cross the shaders' tiles, which the backend suite's small cases do not."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import node_model, operators, parse, random
from vulkan.on_device import WITH_AND_WITHOUT_SUBGROUPS, check, check_node, check_same_bits, session


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3, 37), (37, 130)),
        ((70, 33), (33, 65)),
        ((260, 3), (3, 1000)),
        ((520, 17), (17, 970)),
        ((2, 1, 9, 5), (3, 5, 4)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((4, 0), (0, 3)),
    ],
)
def test_products(a, b):
    check_node("MatMul", random(*a), random(*b, seed=1))


@pytest.mark.parametrize("rows", [1, 9])
def test_a_very_deep_product(rows):
    check_node("MatMul", np.ones((rows, 70000), np.float32), np.ones((70000, 1), np.float32), tolerance=0)


def test_transposed_products():
    check_node("Gemm", random(35, 20), random(70, 35), random(70), transA=1, transB=1)


def test_linear_with_residuals_that_fit_and_that_broadcast():
    text = """g (float[?, 20] x, float[?, ?] r) => (y) {
        p = MatMul(x, w) q = Add(p, b) s = Add(q, r) y = Relu(s)
    }"""
    model = parse(text, w=random(20, 70), b=random(70))
    assert operators(model) == ["sardonyx.Linear"]
    check(
        model, *({"x": random(n, 20), "r": random(*r)} for n, r in [(5, (5, 70)), (5, (1, 70)), (1, (4, 1))])
    )


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 5, 13, 11), (20, 5, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}),
        ((2, 6, 9, 9), (36, 3, 3, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
        ((1, 3, 64, 65), (70, 3, 1, 1), {}),
        ((1, 2, 96, 90), (40, 2, 1, 1), {}),
        ((2, 4, 12, 7), (8, 1, 3, 5), {"group": 4, "pads": [1, 2, 1, 2], "strides": [2, 1]}),
        ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
    ],
)
def test_convolutions(x, w, attributes):
    check_node("Conv", random(*x), random(*w), random(w[0]), constant=(1, 2), **attributes)


def test_transposed_convolution():
    attributes = {
        "group": 2,
        "strides": [2, 3],
        "pads": [1, 0, 0, 2],
        "dilations": [2, 1],
        "output_padding": [1, 1],
    }
    check_node("ConvTranspose", random(2, 6, 5, 7), random(6, 4, 3, 3), random(8), **attributes)


def test_a_residual_block_at_changing_sizes():
    model = parse(
        """g (float[?, 6, ?, ?] x) => (y) {
            c = Conv<pads=[1, 1, 1, 1]>(x, w, b) s = Add(c, x) r = Relu(s)
            d = Conv<group=6>(r, v) h = HardSwish(d) p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(h)
            y = GlobalAveragePool(p)
        }""",
        w=random(6, 6, 3, 3),
        b=random(6),
        v=random(6, 1, 3, 3),
    )
    assert operators(model).count("sardonyx.FusedConv") == 2
    check(model, *({"x": random(n, 6, h, w)} for n, h, w in [(1, 8, 8), (3, 13, 9), (0, 5, 5), (1, 8, 8)]))


@pytest.mark.parametrize(("depth", "value_depth"), [(8, 8), (40, 150)])
def test_fused_attention(depth, value_depth):
    model = parse(
        f"""g (float[b, 2, s, {depth}] q, float[b, 2, t, {depth}] k, float[b, 2, t, {value_depth}] v,
               bool[?, ?] keep, float[?, 1, 1, ?] bias) => (y) {{
            kt = Transpose<perm=[0, 1, 3, 2]>(k) r = MatMul(q, kt) m = Where(keep, r, lowest) a = Add(m, bias)
            p = Softmax(a) o = MatMul(p, v) y = Transpose<perm=[0, 2, 1, 3]>(o)
        }}""",
        lowest=np.float32(-np.inf),
    )
    assert operators(model) == ["sardonyx.FusedAttention"]

    def feed(queries, keys):
        keep = random(queries, keys) > -1
        keep[0, :40] = False  # Hides a whole tile, or else the whole row.
        return {
            "q": random(2, 2, queries, depth),
            "k": random(2, 2, keys, depth, seed=1),
            "v": random(2, 2, keys, value_depth, seed=2),
            "keep": keep,
            "bias": random(2, 1, 1, keys),
        }

    check(model, feed(35, 70), feed(3, 5))


def test_attention_rows_that_are_zeroed_for_being_nan():
    model = parse(
        """g (float[1, 4, 8] q, float[1, 8, 70] k, float[1, 70, 8] v, float[4, 70] bias) => (y) {
            r = MatMul(q, k) s = Add(r, bias) w = Softmax(s) n = IsNaN(w) p = Where(n, zero, w)
            y = MatMul(p, v)
        }""",
        zero=np.float32(0),
    )
    assert operators(model) == ["sardonyx.FusedAttention"]
    bias, values = random(4, 70), random(1, 70, 8)
    bias[0], bias[1, 40], bias[2, 1], values[0, 5, 7] = -np.inf, np.inf, np.nan, np.nan
    check(model, {"q": random(1, 4, 8), "k": random(1, 8, 70), "v": values, "bias": bias})


@pytest.mark.parametrize("step", ["Max(s, low)", "Min(s, high)", "Mul(s, factor)"])
def test_what_follows_an_infinite_mask(step):
    model = parse(
        f"""g (float[1, 5, 8] q, float[1, 8, 40] k, float[1, 40, 8] v, float[5, 40] bias, float[5, 40] factor)
            => (y) {{ r = MatMul(q, k) s = Add(r, bias) c = {step} p = Softmax(c) y = MatMul(p, v) }}""",
        low=np.finfo(np.float32).min,
        high=np.float32(2),
    )
    assert operators(model) == ["sardonyx.FusedAttention"]
    bias, factor = random(5, 40), np.abs(random(5, 40, seed=1))
    bias[:, 7], bias[0], bias[1, 3], bias[2, 3], factor[3, 7] = -np.inf, -np.inf, np.inf, np.nan, 0
    check(
        model,
        {"q": random(1, 5, 8), "k": random(1, 8, 40), "v": random(1, 40, 8), "bias": bias, "factor": factor},
    )


def test_causal_attention_with_a_cache_and_shared_heads():
    inputs = [random(1, 4, 40, 8), random(1, 2, 40, 8), random(1, 2, 40, 8, seed=1), None]
    past = [random(1, 2, 50, 8), random(1, 2, 50, 8, seed=1)]
    check_node("Attention", *inputs, *past, outputs=3, opset=23, is_causal=1)


@pytest.mark.parametrize("op", ["ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp"])
@pytest.mark.parametrize(("shape", "axes"), [((70001,), [0]), ((2, 4200, 17), [1]), ((5, 3, 300), [0, 2])])
def test_reductions(op, shape, axes):
    check_node(op, random(*shape) + 1, np.int64(axes), constant=(1,))


@pytest.mark.parametrize(
    ("shape", "axes"), [((2, 3), [1]), ((300001,), [0]), ((2, 9000, 17), [1]), ((5, 3, 300), [0, 2])]
)
def test_a_mean_is_finite_where_the_sum_is_not(shape, axes):
    x = np.random.default_rng(0).uniform(2e38, 3e38, shape).astype(np.float32)
    model, feed = node_model("ReduceMean", [x, np.int64(axes)], constant=(1,))
    expected = x.mean(tuple(axes), np.float64, keepdims=True)
    np.testing.assert_allclose(session(model).run(None, feed)[0], expected, rtol=1e-5)


def test_what_exporters_rely_on():
    nothing = np.zeros((2, 0, 3), np.float32)
    check_node("ReduceMean", nothing, np.int64([1]), constant=[1])
    check_node("ReduceMax", np.float32(3), np.int64([-1]), constant=[1])
    check_node("ArgMax", np.float32(3))
    check_node("Concat", nothing, random(4, 2, 5), axis=1)
    for op in ["AveragePool", "MaxPool", "LpPool"]:
        check_node(op, random(1, 2, 2, 7), kernel_shape=[3, 3], strides=[3, 3])


def test_sums_and_positions_of_wide_integers():
    x = np.random.default_rng(0).integers(-(2**62), 2**62, (3, 700))
    x[:, [5, 650]] = 2**62
    check_node("ReduceSum", x, np.int64([1]), constant=(1,))
    check_node("CumSum", x, np.int64(1), constant=(1,), exclusive=1, reverse=1)
    check_node("ArgMax", x, axis=1, select_last_index=1)


@pytest.mark.parametrize(("shape", "axis"), [((3, 1000), 1), ((2, 70, 37), 1)])
def test_softmax(shape, axis):
    check_node("Softmax", random(*shape) * 30, axis=axis)


def test_normalizations():
    check_node("LayerNormalization", random(5, 777) + 1000, random(777), random(777, seed=1), outputs=3)
    check_node("LayerNormalization", random(3, 4, 5), random(3, 1, 1), random(4, 1), axis=1)
    check_node("GroupNormalization", random(2, 6, 20, 9), random(6), random(6, seed=1), num_groups=3)


def test_long_slices_are_normalized_in_parts():
    x = random(2, 4, 95, 97) + np.linspace(1000, 1010, 97, dtype=np.float32)
    check_node("GroupNormalization", x, random(4), random(4, seed=1), num_groups=2)
    check_node("LayerNormalization", x[0], random(4, 95, 97), axis=0, outputs=3)
    check_node("RMSNormalization", x, random(4, 95, 97), axis=1, opset=23)


@pytest.mark.parametrize(("shape", "axis"), [((3, 1000), 1), ((2, 70, 3), 1), ((40, 9), 1)])
def test_lanes_give_the_same_bits_without_subgroups(shape, axis):
    model = parse(
        f"""g (float[?, ?{", ?" * (len(shape) - 2)}] x) => (s, n, r, c) {{
            s = Softmax<axis={axis}>(x) n = LayerNormalization<axis={axis}>(x, scale)
            r = ReduceSum(x, axes) c = CumSum(x, axis)
        }}""",
        scale=random(*shape[axis:]),
        axes=np.int64([axis]),
        axis=np.int64(axis),
    )
    check_same_bits(model, {"x": random(*shape)}, *WITH_AND_WITHOUT_SUBGROUPS)


def test_masks_of_minus_infinity():
    x = random(6, 40)
    x[0, ::2], x[1], x[2, 5], x[3, 7] = -np.inf, -np.inf, np.inf, np.nan
    x[4, :2] = np.finfo(np.float32).min, np.finfo(np.float32).max
    for op in ["Softmax", "LogSoftmax"]:
        check_node(op, x[[0, 1, 2, 3, 5]])
    check_node("Softmax", x)
    for op in ["ReduceLogSumExp", "ReduceMax", "ReduceMin"]:
        check_node(op, x, np.int64([1]), constant=(1,))
    check_node("MaxPool", x[None], kernel_shape=[2], pads=[1, 1], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint8, np.float16])
def test_movement_keeps_every_bit(dtype):
    x = (random(2, 37, 70) * 50).astype(dtype)
    check_node("Transpose", x, perm=[0, 2, 1], tolerance=0)
    check_node("Gather", x, np.int64([[36, -37], [0, 5]]), axis=1, tolerance=0)
    check_node("Pad", x, np.int64([0, 80, -3, 1, 2, 4]), constant=(1,), mode="reflect", tolerance=0)
    check_node("Pad", x, np.int64([1, -2, 3, 0, 2, -4]), x[0, 0, 0], constant=(1,), tolerance=0)


@pytest.mark.parametrize("index", [4, -5, 2**32, 2**32 + 1, -(2**63)])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_is_an_error_that_the_session_survives(op, index):
    model, feed = node_model(op, [random(4, 1), np.int64([[1], [index]])])
    loaded = session(model)
    with pytest.raises(InvalidArgument, match=f"{op}.*index {index} is out of range for an axis of size 4"):
        loaded.run(None, feed)
    assert (
        loaded.run(None, {**feed, "x1": np.int64([[1], [-1]])})[0].ravel().tolist()
        == feed["x0"][[1, 3], 0].tolist()
    )
