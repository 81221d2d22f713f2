"""Nodes of older opsets are brought to the newest form without changing what they compute."""

import numpy as np
import pytest

import sardonyx
from support import OPTIMIZED, PLAIN, check_node, node_model, peer, random, session

X = random(2, 3, 4, 5)


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes"),
    [
        ("Softmax", 11, [X], {}),
        ("LogSoftmax", 12, [X], {"axis": 2}),
        ("Hardmax", 11, [X], {"axis": -2}),
        ("Clip", 10, [X], {"min": -0.5}),
        ("Pad", 10, [X], {"pads": [0, 1, 0, 2, 0, 0, 3, 0], "value": 1.5}),
        ("Slice", 9, [X], {"starts": [1, -3], "ends": [2, 99], "axes": [1, 3]}),
        ("Split", 11, [X], {"axis": 3, "split": [1, 4], "outputs": 2}),
        ("Split", 13, [X], {"axis": 2, "outputs": 2}),
        ("ReduceSum", 11, [X], {"axes": [0, -1], "keepdims": 0}),
        ("ReduceMax", 17, [X], {"axes": [1]}),
        ("Unsqueeze", 11, [X], {"axes": [0, -1]}),
        ("Squeeze", 11, [X[:1]], {"axes": [0]}),
        ("TopK", 9, [X], {"k": 2, "outputs": 2}),
        ("Dropout", 10, [X], {"ratio": 0.9}),
        ("Upsample", 7, [X], {"scales": [1.0, 1.0, 2.0, 1.5]}),
        ("Upsample", 9, [X, np.float32([1, 1, 2, 3])], {"mode": "linear"}),
        ("Resize", 10, [X, np.float32([1, 1, 0.6, 0.6])], {}),
        ("Scatter", 10, [X[0, 0], np.int64([[1, 0, 3]]), X[1, 1, :1, :3]], {}),
        ("GridSample", 16, [X, random(2, 3, 3, 2)], {"mode": "bicubic"}),
        (
            "RoiAlign",
            10,
            [X, np.float32([[0, 0, 3, 2]]), np.int64([1])],
            {"output_height": 2, "output_width": 2},
        ),
        ("DFT", 17, [X[..., :2]], {}),
    ],
)
def test_agrees_with_onnx_runtime(op, opset, inputs, attributes):
    check_node(op, inputs, opset=opset, expected=peer, **attributes)


def test_broadcasting_from_an_axis():
    b = random(3, 4)
    check_node("Sub", [X, b], opset=6, broadcast=1, axis=1, expected=[X - b[:, :, None]])
    check_node("Mul", [X, random(4, 5)], opset=6, broadcast=1, expected=[X * random(4, 5)])


def test_a_slope_for_each_channel():
    slope = random(3)
    check_node("PRelu", [X, slope], opset=6, expected=[np.where(X < 0, X * slope[:, None, None], X)])


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.int64])
def test_float_bounds_of_clip_saturate_for_integers(dtype):
    x = np.array([0, 7, np.iinfo(dtype).max], dtype)
    check_node("Clip", [x], opset=10, min=-3e38, max=3e38, expected=[x])


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes"),
    [
        ("Reshape", 5, [X, np.int64([0, -1])], {}),
        ("Reshape", 4, [X], {"shape": [0, -1]}),
        ("Concat", 4, [X, X], {"axis": 2}),
        ("Split", 2, [X], {"axis": 1, "split": [1, 2], "outputs": 2}),
        ("Pad", 2, [X], {"pads": [0, 1, 0, 2, 0, 0, 3, 0], "value": 1.5}),
        ("LpPool", 2, [X], {"kernel_shape": [2, 2], "p": 3}),
        ("GlobalLpPool", 2, [X], {"p": 1}),
        *(
            ("MeanVarianceNormalization", 7, [X], {"across_channels": a, "normalize_variance": n})
            for a in (0, 1)
            for n in (0, 1)
        ),
        ("MeanVarianceNormalization", 9, [X[0]], {}),
        ("ImageScaler", 8, [X], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Affine", 8, [X], {"alpha": 2.0, "beta": -1.0}),
        ("Scale", 8, [X], {"scale": 3.0}),
        ("ScaledTanh", 8, [X], {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", 8, [X], {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", 8, [X], {"alpha": 0.5}),
        ("Crop", 8, [X], {"border": [1, 2, 0, 1]}),
        ("Crop", 8, [X], {"border": [1, 2, 0, 1], "scale": [2, 3]}),
        ("DynamicSlice", 9, [X, np.int64([1, -3]), np.int64([2, 99]), np.int64([1, 3])], {}),
        ("MemcpyToHost", 13, [X], {}),
    ],
)
def test_early_forms_agree_with_onnx_runtime(op, opset, inputs, attributes):
    check_node(op, inputs, opset=opset, expected=peer, **attributes)


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize(
    ("op", "attributes", "symbolic"),
    [
        *(("ImageScaler", {"bias": [1.0, 2.0, 3.0]}, symbolic) for symbolic in (False, True)),
        *(("Crop", {"border": [1, 1, 0, 0], "scale": [4, 4]}, symbolic) for symbolic in (False, True)),
        ("Crop", {"border": [3, 0, 3, 0]}, False),
    ],
)
def test_an_image_that_does_not_fit_an_early_operator(op, attributes, symbolic, level):
    model, feed = node_model(op, [random(2, 1, 4, 5)], opset=8, symbolic=symbolic, **attributes)
    with pytest.raises(sardonyx.InvalidArgument, match=r"do not fit|channels and of biases"):
        session(model, level).run(None, feed)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("ExpandDims", [X, np.int32(-2)], {}),
        ("GatherND", [X, np.int32([[1, 2], [0, 1]])], {}),
        ("GridSample", [X, random(2, 3, 3, 2)], {"align_corners": 1}),
        ("Range", [np.int32(2), np.int32(5)], {}),
        ("TransposeMatMul", [X, X], {"transA": 1, "alpha": 0.5}),
        ("Trilu", [X, np.int64(1)], {"upper": 0}),
    ],
)
def test_forerunners_in_microsofts_domain(op, inputs, attributes):
    check_node(op, inputs, domain="com.microsoft", expected=peer, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        ("Cast", [X], {"to": "INT32"}, [X.astype(np.int32)]),
        ("Concat", [X, X], {}, [np.concatenate([X, X], 1)]),
        ("Pad", [X[0, 0]], {"paddings": [1, 0, 0, 2]}, [np.pad(X[0, 0], [(1, 0), (0, 2)])]),
        ("Split", [X, np.float32([1, 2])], {"axis": 1, "outputs": 2}, [X[:, :1], X[:, 1:]]),
        ("Tile", [X, np.float32(3), np.float32(2)], {}, [np.tile(X, (1, 1, 3, 1))]),
        ("GlobalLpPool", [X], {"p": 1.0}, [np.abs(X).sum((2, 3), keepdims=True)]),
        ("Selu", [np.float32([-99, 1])], {"consumed_inputs": [0]}, [np.float32([-1.6732 * 1.0507, 1.0507])]),
        ("Dropout", [X], {"is_test": 1, "outputs": 2}, [X, np.ones_like(X)]),
    ],
)
def test_opset_1(op, inputs, attributes, expected):
    """ONNX Runtime has none of these."""
    check_node(op, inputs, opset=1, expected=expected, tolerance=1e-6, **attributes)
