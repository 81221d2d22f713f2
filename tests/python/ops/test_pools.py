"""Pools in both layouts, their inverses, and pools over regions."""

import numpy as np
import pytest

from support import assert_same, check, check_node, in_own_format, node_model, peer, random, run_node, session

WINDOWS = [
    ((2, 3, 100), {"kernel_shape": [4], "strides": [3], "pads": [1, 2]}),
    ((1, 83, 29, 37), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((2, 16, 13, 20), {"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]}),
    ((1, 5, 8, 36), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1}),
    ((1, 1, 11, 19), {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 1, 1, 2]}),
    ((1, 9, 7, 10), {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"}),
    ((1, 2, 3, 2), {"kernel_shape": [2, 90], "pads": [0, 45, 0, 45]}),
    ((2, 10, 5, 6, 7), {"kernel_shape": [2, 3, 3], "strides": [2, 1, 1], "pads": [1, 1, 1, 0, 1, 1]}),
    ((1, 3, 8, 11, 4), {"kernel_shape": [3, 3, 2], "dilations": [2, 4, 1], "pads": [2, 1, 0, 1, 2, 1]}),
    ((1, 2, 3, 5), {"kernel_shape": [3, 2], "dilations": [2, 1], "pads": [2, 0, 2, 0]}),
    ((3, 99, 7, 5), {"kernel_shape": [3, 2], "strides": [1, 2], "pads": [1, 1, 1, 0]}),
    ((2, 21, 130), {"kernel_shape": [50], "strides": [40]}),
]
POOLS = [
    ("MaxPool", {}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
]


def check_layouts(op, x, **attributes):
    (y,) = peer(*node_model(op, [x], **attributes))
    check_node(op, [x], expected=[y], **attributes)
    assert_same(run_node(op, [x.astype(np.float64)], **attributes), [y.astype(np.float64)])
    model, feed = node_model(op, [np.moveaxis(x, 1, -1).copy()], channels_last=1, **attributes)
    check(in_own_format(model), feed, expected=[np.moveaxis(y, 1, -1)])


@pytest.mark.parametrize(("op", "options"), POOLS)
@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_windows(op, options, shape, window):
    check_layouts(op, random(*shape) - 1, **options, **window)


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 531, 7, 7), (1, 16, 90, 90), (1, 2, 1, 1)])
def test_global_pools(op, shape):
    check_layouts(op, random(*shape))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize(("shape", "window"), [WINDOWS[i] for i in (0, 1, 4, 7, 8)])
def test_max_pool_indices(dtype, shape, window):
    x = np.random.default_rng(0).integers(-100, 100, shape, endpoint=True).astype(dtype)
    x[x == 0] = 1  # ONNX Runtime finds no index for a window of its type's lowest value.
    check_node("MaxPool", [x], expected=peer, **window)
    for order in [0, 1]:
        check_node("MaxPool", [x], outputs=2, storage_order=order, expected=peer, **window)


def test_of_equal_maxima_the_first_has_its_index_given():
    x = np.random.default_rng(0).integers(1, 3, (1, 2, 6, 7, 3)).astype(np.float32)
    check_node("MaxPool", [x], outputs=2, kernel_shape=[3, 3, 1], expected=peer)


def test_a_tall_window_needs_no_more_memory_than_its_input():
    model, feed = node_model("MaxPool", [random(1, 1, 4000, 1)], kernel_shape=[2000, 1])
    (y,) = session(model, **{"session.memory_limit_bytes": "1000000"}).run(None, feed)
    assert_same([y], peer(model, feed))


def test_an_empty_image_is_all_padding():
    window = {"kernel_shape": [2, 2], "pads": [0, 1, 0, 1], "count_include_pad": 1}
    check_node("AveragePool", [random(1, 2, 5, 0)], expected=[np.zeros((1, 2, 4, 1), np.float32)], **window)


def test_no_window_starts_in_the_padding():
    x = np.float32([[[[1, 2], [3, 4]]]])
    window = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4, "ceil_mode": 1}
    check_node("MaxPool", [x], expected=[np.float32([[[[4]]]])], **window)


def test_changing_shapes():
    model, _ = node_model("AveragePool", [random(1, 2, 4, 4)], symbolic=True, kernel_shape=[2, 2])
    check(model, *({"x0": random(*s)} for s in [(1, 2, 4, 4), (2, 1, 3, 19), (0, 2, 4, 4)]), expected=peer)


def test_unpooling():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    values, indices = run_node("MaxPool", [random(2, 3, 6, 8)], outputs=2, **window)
    check_node("MaxUnpool", [values, indices], **window)
    with pytest.raises(Exception, match="outside an output"):
        run_node("MaxUnpool", [values, indices + 100], **window)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_col2im(dtype):
    inputs = [np.round(random(2, 12, 16) * 9), np.int64([5, 9]), np.int64([2, 3])]
    window = {"strides": [1, 2], "pads": [1, 0, 1, 0], "dilations": [3, 1]}
    (y,) = peer(*node_model("Col2Im", inputs, **window))
    check_node("Col2Im", [inputs[0].astype(dtype), *inputs[1:]], expected=[y.astype(dtype)], **window)


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("image", [[23], [6, 23], [4, 5, 14]])
def test_col2im_with_padded_rows(image, stride):
    rank = len(image)
    positions = np.prod([(size + 4 - 3) // stride + 1 for size in image])
    columns = random(2, 3 * 3**rank, positions)
    window = {"strides": [stride] * rank, "pads": [3] * rank + [1] * rank}
    expected = np.zeros((2, 3, *[size + 4 for size in image]), np.float32)
    for i, tap in enumerate(np.ndindex(*[3] * rank)):
        seen = expected[(..., *[slice(t, t + size + 2, stride) for t, size in zip(tap, image, strict=True)])]
        seen += columns[:, i :: 3**rank].reshape(seen.shape)
    inputs = [columns, np.int64(image), np.int64([3] * rank)]
    check_node("Col2Im", inputs, expected=[expected[(..., *[slice(3, -1)] * rank)]], **window)


BOXES = np.float32([[1.2, 0.5, 14, 9], [-6, -5, 3, 4], [10, 8, 40, 30], [5, 5, 5, 5], [50, 50, 60, 60]])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("mapping", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("sampling", [0, 2])
def test_roi_align(mode, mapping, sampling):
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping, "sampling_ratio": sampling}
    inputs = [random(2, 2, 9, 12), BOXES, np.int64([0, 1, 1, 0, 1])]
    check_node("RoiAlign", inputs, output_height=2, output_width=3, spatial_scale=0.5, **attributes)


def test_max_roi_pool():
    regions = np.hstack([np.float32([[0], [1], [1], [0], [1]]), BOXES])
    check_node(
        "MaxRoiPool", [random(2, 2, 9, 12), regions], pooled_shape=[2, 3], spatial_scale=0.5, expected=peer
    )


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("most", [0, 3, 2**62])
def test_non_max_suppression(centered, most):
    inputs = [
        np.abs(random(2, 300, 4)),
        random(2, 3, 300),
        np.int64([most]),
        np.float32([0.2]),
        np.float32([-1]),
    ]
    check_node("NonMaxSuppression", inputs, center_point_box=centered, expected=peer)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MaxPool", [random(1, 1, 4)], {"kernel_shape": [2, 2]}, "does not fit"),
        ("AveragePool", [random(1, 1, 4)], {"kernel_shape": [2], "strides": [0]}, "strides"),
        ("RoiAlign", [random(1, 1, 4, 4), BOXES[:1], np.int64([1])], {}, "names image"),
        ("RoiAlign", [random(1, 1, 4, 4), BOXES[:1] * np.nan, np.int64([0])], {}, "too long"),
        ("Col2Im", [random(1, 4, 5), np.int64([3, 3]), np.int64([2, 2])], {}, "numbers of blocks"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    with pytest.raises(Exception, match=message):
        run_node(op, inputs, **attributes)
