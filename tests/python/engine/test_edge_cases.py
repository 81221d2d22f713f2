"""Small graphs that runtimes get wrong, each standing for a kind of fault."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import OPTIMIZED, PLAIN, check, check_node, node_model, parse, session


def test_zero_padding_is_not_fused_into_max_pool():
    text = """g (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) {
        p = Pad(x, pads)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(p)
    }"""
    x = -np.float32([[[[1, 2], [3, 4]]]])
    check(parse(text, pads=np.int64([0, 0, 1, 1] * 2)), {"x": x}, expected=[np.zeros_like(x)])


def test_a_look_alike_is_no_layer_norm():
    text = """g (float[2, 2] x) => (float[2, 2] y) {
        mean = ReduceMean<keepdims = 0>(x, axes)
        centred = Sub(x, mean)
        squares = Pow(centred, two)
        variance = ReduceMean<keepdims = 0>(squares, axes)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        y = Div(centred, deviation)
    }"""
    x = np.float32([[1, 2], [4, 9]])
    centred = x - x.mean(-1)
    expected = centred / np.sqrt((centred**2).mean(-1) + np.float32(1e-5))
    check(
        parse(text, axes=np.int64([-1]), two=np.float32(2), epsilon=np.float32(1e-5)),
        {"x": x},
        expected=[expected],
    )


def test_wide_integers():
    x = np.int64([2**31, 2**32 - 1, 3_000_000_000, 5])
    check_node("Max", [x, np.zeros_like(x)], expected=[x])


def test_omitted_outputs():
    model, feed = node_model(
        "Split", [np.arange(8, dtype=np.float32)[None]], opset=18, outputs=4, axis=1, num_outputs=4
    )
    model.graph.node[0].output[:] = ["", "y0", "", ""]
    del model.graph.output[1:]
    check(model, feed, expected=[np.float32([[2, 3]])])


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize("constant", [(), (1,), (0, 1)])
def test_arithmetic_traps(level, constant):
    lowest = np.int32([-(2**31)])
    model, feed = node_model("Div", [lowest, np.int32([-1])], constant=constant)
    assert session(model, level).run(None, feed)[0] == lowest
    model, feed = node_model("Div", [np.int32([1]), np.int32([0])], constant=constant)
    with pytest.raises(InvalidArgument, match="zero"):
        session(model, level).run(None, feed)


def test_empty_tensors():
    check_node(
        "MatMul", [np.zeros((0, 2), np.float32), np.ones(2, np.float32)], expected=[np.zeros(0, np.float32)]
    )


def test_a_lossy_cast_stays():
    model = parse("g (float[3] x) => (bool[3] y) { i = Cast<to = 6>(x) y = Cast<to = 9>(i) }")
    check(model, {"x": np.float32([-0.2, 0, 0.9])}, expected=[np.zeros(3, bool)])


def test_cancellation_in_sums():
    expected = np.float32(np.array([-1.5, -0.5, 0.5, 1.5]) / np.sqrt(1.25 + 1e-5))
    check_node(
        "LayerNormalization",
        [np.float32([40000, 40001, 40002, 40003]), np.ones(4, np.float32)],
        expected=[expected],
    )


def test_window_edges():
    attributes = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4, "ceil_mode": 1}
    check_node("MaxPool", [np.float32([[[[1, 2], [3, 4]]]])], expected=[np.float32([[[[4]]]])], **attributes)


def test_a_loop_of_no_trips_shapes_its_scan_output():
    text = """g (int64 trips, float[3] x) => (float[3] y, float[?, 3] all) {
        y, all = Loop(trips, , x) <body = f (int64 i, bool go, float[3] v)
            => (bool go, float[3] v, float[3] w) { w = Neg(v) }>
    }"""
    x = np.float32([1, 2, 3])
    check(parse(text), {"trips": np.array(0), "x": x}, expected=[x, np.zeros((0, 3), np.float32)])
