"""What exporters rely on ONNX Runtime for, where the standard is stricter or says nothing."""

import itertools

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import check, check_node, node_model, parse, peer, random, run_node, session

KINDS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]
REDUCTIONS = [f"Reduce{kind}" for kind in KINDS]


def empty(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axes", [[2], [2, 3], []])
def test_a_reduction_of_nothing(op, dtype, axes):
    check_node(op, [np.zeros((2, 3, 0, 2), dtype), np.int64(axes)], constant=[1], expected=peer)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
def test_the_mean_of_an_empty_bag_is_zero(dtype):
    inputs = [np.zeros((0, 3), dtype), np.int64([0])]
    check_node("ReduceMean", inputs, keepdims=0, expected=[np.zeros(3, dtype)])


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize(("axis", "keepdims"), [(0, 1), (-1, 0)])
def test_a_reduction_of_a_scalar(op, axis, keepdims):
    model, feed = node_model(op, [np.float32(3), np.int64([axis])], keepdims=keepdims)
    expected = peer(model, feed)
    check(model, feed, expected=expected)
    check_node(op, [np.float32(3)], opset=11, axes=[axis], keepdims=keepdims, expected=expected)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_position_in_a_scalar(op):
    check_node(op, [np.float32(3)], axis=-1, expected=[np.int64(0)])
    with pytest.raises(InvalidArgument, match="axis 1 is out of range for rank 0"):
        run_node(op, [np.float32(3)], axis=1)


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool", "LpPool"])
@pytest.mark.parametrize(
    ("height", "attributes"),
    [
        (2, {"kernel_shape": [3, 3], "strides": [3, 3]}),
        (2, {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "VALID"}),
        (1, {"kernel_shape": [2, 2], "strides": [2, 2]}),
        (2, {"kernel_shape": [5, 3], "strides": [3, 1], "pads": [1, 0, 1, 0]}),
        (2, {"kernel_shape": [2, 2], "strides": [3, 3], "dilations": [2, 1]}),
        (2, {"kernel_shape": [3, 3], "strides": [1, 1]}),
        (1, {"kernel_shape": [4, 3], "strides": [2, 2]}),
    ],
)
def test_a_pool_on_less_than_its_window(op, height, attributes):
    check_node(op, [random(2, 3, height, 7)], expected=peer, **attributes)


def test_a_short_image_between_convolutions():
    text = """g (float[1, 8, h, w] x) => (float[1, 8, ?, ?] y, int64[4] shape) {
        c = Conv(x, k)
        p = AveragePool <kernel_shape = [3, 2], strides = [3, 2], count_include_pad = 1> (c)
        shape = Shape(p)
        y = Conv(p, k)
    }"""
    feeds = [{"x": random(1, 8, *size)} for size in [(2, 9), (7, 1), (3, 4), (1, 1)]]
    check(parse(text, k=random(8, 8, 1, 1)), *feeds, expected=peer)


@pytest.mark.parametrize("shape", [(0, 0, 0), (0, 0, 4), (1, 0, 7)])
@pytest.mark.parametrize("constant", [(), (0,), (1,)])
def test_concat_passes_over_an_empty_operand(shape, constant):
    x = random(2, 3, 4)
    for inputs in itertools.permutations([empty(*shape), x]):
        check_node("Concat", inputs, axis=1, constant=constant, expected=[x])


@pytest.mark.parametrize(
    "join",
    ["y = Concat <axis = 1> (a, b)", "s = SequenceConstruct(a, b) y = ConcatFromSequence <axis = 1> (s)"],
)
def test_no_shape_is_taken_from_an_operand_that_may_be_empty(join):
    model = parse(f"g (float[?, ?, ?] a, float[?, ?, ?] b) => (y, shape) {{ {join} shape = Shape(y) }}")
    pairs = itertools.permutations([empty(0, 0, 0), random(2, 3, 4), empty(2, 0, 4)], 2)
    for a, b in pairs:
        y = max(a, b, key=lambda x: sum(x.shape))
        check(model, {"a": a, "b": b}, expected=[y, np.int64(y.shape)])


def test_a_cache_may_start_with_any_empty_tensor():
    x = random(2, 3, 4, 5)
    check_node("Concat", [empty(1, 3, 0, 5), x], axis=2, expected=[x])
    check_node("Concat", [x, empty(0, 0, 0, 0)], axis=2, expected=[x])


def test_an_empty_operand_cannot_lengthen_the_result():
    """ONNX Runtime leaves that part of its result uninitialised."""
    with pytest.raises(InvalidArgument, match="not joined must be equal"):
        run_node("Concat", [empty(0, 5, 4), random(2, 3, 4)], axis=1, symbolic=True)


@pytest.mark.parametrize("split", [np.int64(1), np.int64([1, 1, 1])])
@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("columns", ["3", "n"])
def test_unbind(split, keepdims, columns):
    text = f"""g (float[2, {columns}] x) => (parts, last) {{
        parts = SplitToSequence <axis = 1, keepdims = {keepdims}> (x, split)
        last = SequenceAt(parts, position)
    }}"""
    check(parse(text, split=split, position=np.int64(-1)), {"x": random(2, 3)}, expected=peer)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_resize_that_keeps_the_size_is_a_copy(mode):
    inputs = [random(1, 2, 7, 7), None, np.float32([1, 1, 7.9 / 7, 7.1 / 7])]
    check_node("Resize", inputs, mode=mode, constant=[2], expected=peer)


def loop(declared, condition="Identity(go)"):
    return parse(f"""g (int64 trips, float[1] x) => (y, counters, conditions) {{
        y, counters, conditions = Loop(trips, , x) <body = b
            (int64{declared} i, bool{declared} go, float[1] v)
            => (bool{declared} again, float[1] w, int64{declared} counter, bool{declared} condition) {{
            again = {condition}
            w = Add(v, v)
            counter = Identity(i)
            condition = Identity(go)
        }}>
    }}""")


@pytest.mark.parametrize(("declared", "shape"), [("", (3,)), ("[1]", (3, 1))])
def test_a_loop_body_gets_the_counter_and_condition_that_it_declares(declared, shape):
    expected = [np.float32([8]), np.arange(3).reshape(shape), np.ones(shape, bool)]
    model, feed = loop(declared), {"trips": np.array(3), "x": np.float32([1])}
    check(model, feed, expected=expected)
    check(model, feed, expected=peer)


def test_a_loop_without_a_condition_input_can_break():
    model, feed = loop("", "Not(go)"), {"trips": np.array(3), "x": np.float32([1])}
    check(model, feed, expected=peer)
    assert session(model).run(["y"], feed) == [2]
