"""A row's result does not depend on the rows that it happens to be scored with."""

import numpy as np
import onnx.parser
import pytest

import sardonyx
from random_graphs.steps import random_case
from sardonyx import InvalidArgument, _native
from sardonyx.batch import Worker
from support import parse, random, session

WEIGHTS = {
    **{name: np.int64([value]) for name, value in [("zero", 0), ("one", 1), ("two", 2), ("last", -1)]},
    "first": np.int64(0),
    "far": np.int64([-(2**62)]),
    "w": random(4, 4),
    "q": (random(4, 4) * 40).astype(np.int8),
    "scale": np.float32(0.1),
    "five": np.float32(5),
    "ones": np.ones(4, np.float32),
    "yes": np.bool_(True),
    "halves": np.int64([-1, 2]),
    "rows": np.int64([-1, 4]),
    "cube": np.int64([0, 2, 2]),
    "shift": np.int64([1, 0, -1, 0]),
    "sides": np.int64([0, 1, 0, 1]),
    "kernel": random(3, 2, 1),
    "gates": random(1, 8, 2),
    "byte_gates": (random(1, 2, 8) * 40).astype(np.int8),
    "scales": np.float32([0.1]),
    "zero_points": np.int8([0]),
}
X = random(11, 4) * np.arange(1, 12, dtype=np.float32)[:, None]

QUANTIZED = "b, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(b, s, z)"
MIXING = [
    QUANTIZED,
    "y = com.microsoft.DynamicQuantizeMatMul(x, q, scale)",
    "m = ReduceMean(x, zero) y = Sub(x, m)",
    "m = ReduceMax(x) y = Div(x, m)",
    "y = Softmax<axis = 0>(x)",
    "y = LpNormalization<axis = 0>(x)",
    "y = MeanVarianceNormalization<axes = [0]>(x)",
    "y = LayerNormalization<axis = 0>(x, ones)",
    "y, m, v = BatchNormalization<training_mode = 1>(x, ones, ones, ones, ones)",
    "y = CumSum(x, first)",
    "y = Slice(x, last, far, zero, last)",
    "y = Pad(x, shift)",
    "y = Trilu(x)",
    "f = Gather(x, zero) y = Sub(x, f)",
    "g = Gemm<transA = 1>(x, x) y = MatMul(x, g)",
    "t = Transpose(x) y = Reshape(t, rows)",
    "c = Reshape(x, cube) a, h = LSTM<hidden_size = 2>(c, gates, gates) y = Squeeze(a, one)",
    "c = Reshape(x, cube) p, i = MaxPool<kernel_shape = [2]>(c) y = Cast<to = 1>(i)",
    """m = ReduceMax<keepdims = 0>(x) c = Less(m, five) y = If(c) <
       then_branch = a () => (float[?, 4] r) { r = Neg(x) },
       else_branch = b () => (float[?, 4] r) { r = Abs(x) }>""",
    """y = Loop(two, yes, x) <body = a (int64 i, bool c, float[?, 4] v) => (bool d, float[?, 4] r) {
       d = Identity(c) b, s, z = DynamicQuantizeLinear(v) r = DequantizeLinear(b, s, z) }>""",
]
#: With a fixed batch size, the number of rows is a constant like any other.
COUNTING = [
    "n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)",
    "n = Shape<end = 1>(x) p = Slice(x, zero, n, one) y = ReduceSum(p, one)",
    "n = Size(x) f = Cast<to = 1>(n) y = Add(x, f)",
]
APART = [
    "p = Gemm<transB = 1>(x, w, ones) r = Relu(p) y = Softmax(r)",
    "b = QuantizeLinear(x, scale) p = MatMulInteger(b, q) y = Cast<to = 1>(p)",
    "b, s, z = DynamicQuantizeLinear(w) v = DequantizeLinear(b, s, z) y = MatMul(x, v)",
    "m = ReduceMean(x, last) c = Sub(x, m) y = LayerNormalization(c, ones)",
    "h = Reshape(x, halves) s = Softmax(h) y = Reshape(s, rows)",
    "t = Transpose(x) p = MatMul(w, t) c = CumSum(p, first) y = Transpose(c)",
    """c = Reshape(x, cube) t = Transpose<perm = [1, 0, 2]>(c) f = Reshape(t, halves) e = Softmax(f)
       s = Shape(t) u = Reshape(e, s) y = Transpose<perm = [1, 0, 2]>(u)""",
    """c = Reshape(x, cube) t = Transpose<perm = [0, 2, 1]>(c) a = MatMul(c, t)
       s = Softmax(a) y = MatMul(s, c)""",
    "c = Reshape(x, cube) v = Conv(c, kernel) p = GlobalAveragePool(v) y = Flatten(p)",
    """c = Reshape(x, cube) t = Transpose<perm = [1, 0, 2]>(c) a, h = LSTM<hidden_size = 2>(t, gates, gates)
       y = Squeeze(h, zero)""",
    "n = Shape<end = 1>(x) s = Concat<axis = 0>(n, one) e = Expand(scale, s) y = Concat<axis = 1>(e, x)",
    "n = Shape<start = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)",
    "p = Pad(x, sides) y = Slice(p, one, last, one)",
    """i = ArgMax<axis = 1>(x) g = GatherElements<axis = 1>(x, i)
       e = Gather(w, i) f = Flatten(e) y = Mul(g, f)""",
    """i = ArgMax<axis = 1>(x) r = Gather(w, first) l = ai.onnx.ml.ArrayFeatureExtractor(r, i)
       y = Reshape(l, last)""",
    """n = ai.onnx.ml.Normalizer<norm = "L2">(x)
       y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0, 3.0, 4.0]>(n)""",
    # Its activations stay float here.
    """c = Reshape(x, cube) t = Transpose<perm = [1, 0, 2]>(c)
       a, h = com.microsoft.DynamicQuantizeLSTM<hidden_size = 2>(
           t, byte_gates, byte_gates, , , , , , scales, zero_points, scales, zero_points)
       y = Squeeze(h, zero)""",
    'y = Einsum<equation = "bi,bj->bij">(x, x)',
]


def model(body, batch="n"):
    return parse(f"g (float[{batch}, 4] x) => (y) {{ {body} }}", **WEIGHTS)


def worker(proto, **settings):
    return Worker(proto.SerializeToString(), **settings)


def alone(proto, copies=1):
    plain = session(proto)
    return np.stack([plain.run(["y"], {"x": np.tile(row, (copies, 1))})[0][0] for row in X])


@pytest.mark.parametrize(
    ("body", "batch"),
    [*((body, batch) for body in MIXING for batch in ("n", 3)), *((body, "n") for body in COUNTING)],
)
def test_a_model_that_mixes_rows_gets_one_at_a_time(body, batch, caplog):
    proto = model(body, batch)
    expected, scoring = alone(proto, 1 if batch == "n" else batch), worker(proto)
    assert "Each row runs alone, since " in caplog.text
    for start, stop in [(0, 11), (2, 6), (10, 11)]:
        np.testing.assert_array_equal(scoring({"x": X[start:stop]})["y"], expected[start:stop], strict=True)
    assert not np.array_equal(worker(proto, mix_rows=True)({"x": X})["y"], expected)


@pytest.mark.parametrize("batch", ["n", 2, 4])
@pytest.mark.parametrize("body", APART)
def test_other_models_get_whole_batches(body, batch, caplog):
    scoring = worker(model(body, batch))
    assert (caplog.text, scoring.rows_per_run) == ("", 32 if batch == "n" else batch)
    np.testing.assert_allclose(scoring({"x": X})["y"], alone(model(body)), rtol=1e-5, atol=1e-5)


def test_the_node_that_mixes_is_named_even_in_a_function_in_a_branch(caplog):
    text = f"""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[n, 4] x, bool c) => (float[n, 4] y, float[n, 4] other) {{
            other = If(c) <then_branch = a () => (r) {{ r = Abs(x) }},
                           else_branch = b () => (r) {{ r = Neg(x) }}>
            y = If(c) <then_branch = a () => (r) {{ r = Neg(x) }},
                       else_branch = b () => (r) {{ r = local.F(x) }}>
        }}
        <domain: "local", opset_import: ["": 21]> F (x) => (y) {{ {QUANTIZED} }}"""
    proto, constants = onnx.parser.parse_model(text), {"c": False}
    assert worker(proto, constants=constants, outputs={"other": "other"}).rows_per_run == 32
    assert worker(proto, constants=constants).rows_per_run == 1
    assert "DynamicQuantizeLinear node" in caplog.text


@pytest.mark.parametrize("steps", range(1, 17))
def test_the_number_of_rows_is_seen_in_an_expression_of_any_depth(steps):
    halvings = " ".join(f"s{i} = Add(h{i}, n) h{i + 1} = Div(s{i}, two)" for i in range(steps))
    body = f"n = Shape<end = 1>(x) h0 = Div(n, two) {halvings} f = Cast<to = 1>(h{steps}) y = Add(x, f)"
    np.testing.assert_array_equal(worker(model(body))({"x": X})["y"], X)


def test_a_constant_that_differs_by_position_counts_as_mixing():
    proto = model("y = Add(x, w)", 4)
    np.testing.assert_array_equal(worker(proto)({"x": X})["y"], X + WEIGHTS["w"][0])


def test_a_model_without_declared_axes_gets_one_row_at_a_time():
    proto = model("y = Softmax<axis = 0>(x)")
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    np.testing.assert_array_equal(worker(proto)({"x": X})["y"], np.ones_like(X))


def test_a_first_axis_that_only_has_the_size_of_a_fixed_batch_is_refused():
    with pytest.raises(InvalidArgument, match="first axis is not the batch"):
        worker(model("y = Transpose(x)", 4))({"x": X})


def results_for_row(loaded, feed, name, row):
    """With other neighbours, at another place, and alone if the model allows that."""
    rows = feed[name]
    among_zeros = np.zeros_like(rows)
    among_zeros[row] = rows[row]
    for batch, place in [(among_zeros, row), (np.roll(rows, 1, 0), (row + 1) % len(rows)), (rows[[row]], 0)]:
        try:
            yield place, loaded.run(None, feed | {name: batch})
        except sardonyx.Error:
            continue


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of the reference, on empty tensors.
def test_what_is_proved_of_random_graphs_holds():
    proved = 0
    for seed in range(200):
        proto, (feed, *_), values = random_case(seed)
        name = proto.graph.input[0].name
        if len(feed[name]) < 2 or not proto.graph.input[0].type.tensor_type.HasField("shape"):
            continue
        fates = _native.trace_rows(proto.SerializeToString(), _native.Options(), [name])
        apart = [at for at, (mixer, on_first_axis) in enumerate(fates) if not mixer and on_first_axis]
        loaded = session(proto)
        whole = loaded.run(None, feed)
        for place, outputs in results_for_row(loaded, feed, name, 1):
            for at in apart:
                tolerance = values[at].precision * values[at].scale
                np.testing.assert_allclose(
                    outputs[at][place], whole[at][1], atol=tolerance, err_msg=f"{seed=}"
                )
        proved += len(apart)
    assert proved > 100
