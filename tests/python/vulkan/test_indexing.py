"""TopK, the scatters, GridSample and Einsum, at sizes and with repeats that the backend suite lacks."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import node_model, random
from vulkan.on_device import check_node, session


def integers(low, high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((1,), 0, 1),
        ((3, 1001), 1, 5),
        ((2, 37, 3), 1, 37),
        ((300, 2), 0, 100),
        ((2, 64), -1, 1),
        ((2, 5), 1, 0),
    ],
)
def test_top_k_keeps_the_order_of_equals(shape, axis, k, largest):
    x = integers(-9, 9, *shape, dtype=np.float32)
    x.flat[3::11], x.flat[5::13], x.flat[7::17] = np.nan, -0.0, -np.inf
    check_node("TopK", x, np.array([k]), outputs=2, constant=(1,), axis=axis, largest=largest, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64, np.float16])
def test_top_k_of_other_types(dtype):
    x = integers(-100, 100, 2, 70) << (40 if np.dtype(dtype).itemsize == 8 else 0)
    check_node("TopK", x.astype(dtype), np.array([9]), outputs=2, constant=(1,), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_repeated_indices_apply_in_order(reduction, dtype):
    def values(*shape):
        return (3 * random(*shape)).astype(dtype)

    check_node(
        "ScatterElements",
        values(4, 6, 3),
        integers(-6, 6, 3, 20, 2),
        values(3, 20, 2),
        axis=1,
        reduction=reduction,
        tolerance=0,
    )
    check_node(
        "ScatterND",
        values(4, 3, 5),
        integers(-3, 3, 7, 6, 2),
        values(7, 6, 5),
        reduction=reduction,
        tolerance=0,
    )


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_more_updates_than_are_sorted_at_once(reduction):
    count = 40_000
    check_node(
        "ScatterElements", random(50), integers(0, 40, count), random(count), reduction=reduction, tolerance=0
    )


def test_a_scatter_without_updates_copies():
    check_node("ScatterND", random(4, 3), integers(0, 1, 0, 1), random(0, 3), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 4]), ("circular", [-1, 2**40 + 3])])
def test_tensor_scatter(mode, starts, dtype):
    cache, steps = (9 * random(2, 3, 7, 5)).astype(dtype), (9 * random(2, 3, 3, 5, seed=1)).astype(dtype)
    check_node("TensorScatter", cache, steps, np.array(starts), opset=24, mode=mode, tolerance=0)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (
            "ScatterND",
            [random(4, 3), np.array([[4]]), random(1, 3)],
            "index 4 is out of range for an axis of size 4",
        ),
        ("ScatterElements", [random(4), np.array([-5]), random(1)], "index -5 is out of range"),
        (
            "TensorScatter",
            [random(1, 4, 2), random(1, 2, 2), np.array([3])],
            "2 steps from position 3 do not fit",
        ),
        ("TensorScatter", [random(1, 4, 2), random(1, 2, 2), np.array([-1])], "from position -1 do not fit"),
    ],
)
def test_a_bad_index_is_named(op, inputs, message):
    model, feed = node_model(op, inputs, opset=24)
    with pytest.raises(InvalidArgument, match=message):
        session(model).run(None, feed)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("sizes", [(9,), (5, 7), (3, 1, 4)])
def test_grid_sample(sizes, mode, padding_mode):
    grid = 1.5 * random(2, *[6] * len(sizes), len(sizes), seed=1)
    for aligned in (0, 1):
        check_node(
            "GridSample",
            random(2, 6, *sizes),
            grid,
            mode=mode,
            padding_mode=padding_mode,
            align_corners=aligned,
        )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
def test_grid_sample_far_outside(mode, padding_mode):
    grid = random(1, 4, 4, 2)
    grid.flat[::3] = [np.nan, np.inf, -np.inf, 1e30, -1e30, 1e8, -1e8, 3e7, 5, -1, 1]
    check_node("GridSample", random(1, 2, 3, 4), grid, mode=mode, padding_mode=padding_mode)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 4), (2, 3, 7, 4)]),
        ("bqc,bchw->bqhw", [(2, 5, 4), (2, 4, 3, 6)]),
        ("ij,jk,kl->li", [(3, 4), (4, 5), (5, 2)]),
        ("...ii->...i", [(2, 4, 4)]),
        ("iij,jk->ik", [(3, 3, 4), (4, 5)]),
        ("iij->", [(3, 3, 0)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [random(*shape, seed=i) for i, shape in enumerate(shapes)]
    check_node("Einsum", *inputs, equation=equation)
