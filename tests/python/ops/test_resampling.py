"""Resize, GridSample, AffineGrid and DeformConv."""

import numpy as np
import pytest

from support import check, check_node, node_model, peer, random, run_node, session

MODES = ["nearest", "linear", "cubic"]
MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_mappings(mode, mapping):
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping}
    x = random(2, 2, 7, 11)
    check_node("Resize", [x, None, np.float32([1, 1, 2.31, 0.57])], constant=[2], **attributes)
    check_node("Resize", [x, None, None, np.int64([2, 2, 1, 23])], **attributes)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "scales"),
    [
        ((1, 20, 21, 35), (1, 2, 2, 1)),
        ((2, 20, 21, 3), (1, 0.5, 0.25, 1)),
        ((1, 9, 130), (1, 3, 1)),
        ((3, 4, 5, 6), (2, 1, 1.5, 2)),
        ((1, 8, 40, 50), (1, 1, 4, 4)),
        ((2, 1, 2), (1, 3, 3)),
        ((2, 3), (1, 1)),
        ((50,), (2,)),
    ],
)
def test_any_axes(mode, shape, scales):
    check_node("Resize", [random(*shape), None, np.float32(scales)], mode=mode)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("exclude", [0, 1])
def test_antialiasing(mode, exclude):
    inputs = [random(2, 31, 40, dtype=np.float64), None, None, np.int64([3, 16])]
    check_node("Resize", inputs, mode=mode, antialias=1, exclude_outside=exclude, axes=[-1, 1])


@pytest.mark.parametrize("mode", MODES)
def test_cropping(mode):
    inputs = [random(2, 6, 7), np.float32([-0.27, 0.21, 0.9, 1.43]), None, np.int64([5, 7])]
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    check_node("Resize", inputs, mode=mode, axes=[1, 2], **attributes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.bool_, np.float16, object])
def test_nearest_moves_any_type(dtype):
    x = np.array([[0, 1, 2], [3, 4, 2**62 + 1 if dtype == np.int64 else 5]])
    x = x.astype(str).astype(object) if dtype is object else x.astype(dtype)
    check_node("Resize", [x, None, np.float32([2, 3])], expected=[x.repeat(2, 0).repeat(3, 1)])


def test_integers_round_and_saturate():
    x = np.uint8([0, 0, 255, 255, 0, 100])
    check_node("Resize", [x, None, np.float32([2])], mode="cubic")


@pytest.mark.parametrize("sizes", [(20, 26), (67, 90), (80, 106), (33, 53)])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize(
    ("dtype", "mode", "antialias"),
    [(np.uint8, "linear", 0), (np.int8, "linear", 0), (np.uint8, "linear", 1), (np.uint8, "cubic", 1)],
)
def test_images_of_bytes_have_the_peers_bits(dtype, mode, antialias, order, sizes):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 40, 53)).astype(dtype).transpose(order).copy()
    inputs = [x, None, None, np.int64([1, 3, *sizes])[list(order)]]
    model, feed = node_model("Resize", inputs, mode=mode, antialias=antialias)
    differences = np.abs(session(model).run(None, feed)[0].astype(int) - peer(model, feed)[0])
    # What remains is the peer's own rounding error, where the exact value is a whole number or a half.
    assert differences.max() <= 1
    assert differences.mean() < 0.02


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 255), (np.int8, -128), (np.int32, -(2**31) + 7)])
def test_an_integer_image_of_one_colour_keeps_it(dtype, value, antialias):
    inputs = [np.full((1, 2, 17, 23), value, dtype), None, None, np.int64([1, 2, 41, 10])]
    expected = [np.full((1, 2, 41, 10), value, dtype)]
    check_node("Resize", inputs, mode="linear", antialias=antialias, expected=expected)


def test_linear_integers_are_truncated():
    inputs = [np.int8([0, 3, -3]), None, np.float32([2])]
    check_node("Resize", inputs, mode="linear", expected=[np.int8([0, 0, 2, 1, -1, -3])])


@pytest.mark.parametrize("scales", [(1, 1, 1.5, 2), (1, 1, 0.7, 1 / 3)])
@pytest.mark.parametrize("mode", MODES[:2])
def test_opset_10(scales, mode):
    check_node("Resize", [random(1, 2, 10, 12), np.float32(scales)], mode=mode, opset=10, expected=peer)


def test_changing_sizes():
    empty = np.float32([])
    model, _ = node_model(
        "Resize",
        [random(2, 2), empty, empty, np.int64([1, 1])],
        constant=[1, 2],
        symbolic=True,
        mode="linear",
    )
    cases = [((4, 5), (7, 9)), ((4, 5), (9, 7)), ((3, 8), (9, 7)), ((3, 8), (0, 7))]
    feeds = [{"x0": random(*shape), "x3": np.int64(sizes)} for shape, sizes in cases]

    def expected(_, feed):
        return run_node("Resize", [feed["x0"], None, None, feed["x3"]], constant=[3], mode="linear")

    check(model, *feeds, expected=expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
    grid = random(2, 19, 17, 2)
    if (mode, padding) == ("cubic", "border"):
        grid = grid.clip(-1, 1)  # Further out, runtimes disagree; we follow PyTorch.
    check_node("GridSample", [random(2, 5, 5, 7), grid], expected=peer, **attributes)


def test_grid_sample_in_three_axes_and_on_integers():
    check_node("GridSample", [random(1, 2, 3, 4, 5), random(1, 2, 2, 3, 3)])
    check_node("GridSample", [np.arange(12).reshape(1, 1, 3, 4) + 2**60, random(1, 4, 4, 2)], mode="nearest")


def test_grid_sample_far_outside():
    grid = np.float32([[[[np.inf, 0], [0, -1e30], [np.nan, 0]]]])
    check_node("GridSample", [random(1, 1, 3, 3), grid], expected=[np.zeros((1, 1, 1, 3), np.float32)])


@pytest.mark.parametrize("size", [(2, 1, 3, 5), (2, 1, 2, 3, 4)])
@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(size, align):
    check_node("AffineGrid", [random(2, len(size) - 2, len(size) - 1), np.int64(size)], align_corners=align)


def test_deform_conv():
    inputs = [random(2, 4, 11, 20), random(6, 2, 2, 3), random(2, 24, 11, 9), random(6), random(2, 12, 11, 9)]
    attributes = {"group": 2, "offset_group": 2, "strides": [1, 2], "pads": [1, 0, 1, 0], "dilations": [2, 1]}
    check_node("DeformConv", inputs, opset=22, expected=peer, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("Resize", [random(2, 2)], "exactly one"),
        ("Resize", [random(2, 2), None, np.float32([2])], "1 scales"),
        ("Resize", [random(2, 2), None, np.float32([1, np.nan])], "positive"),
        ("Resize", [random(2, 2), None, None, np.int64([1, -1])], "negative"),
        ("Resize", [random(2, 0), None, None, np.int64([2, 2])], "empty input"),
        ("GridSample", [random(1, 1, 2, 2), random(1, 2, 2, 3)], "coordinates"),
        ("DeformConv", [random(1, 1, 3, 3), random(1, 1, 2, 2), random(1, 4, 2, 2)], "must have the shape"),
    ],
)
def test_bad_input(op, inputs, message):
    with pytest.raises(Exception, match=message):
        run_node(op, inputs)
