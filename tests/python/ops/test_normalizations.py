"""Softmax and the normalisations."""

import numpy as np
import pytest

from support import (
    check,
    check_node,
    in_own_format,
    node_model,
    peer,
    random,
    reference,
    run_node,
)


def standardized(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(
    "shape", [(70, 3, 1), (40, 131, 1), (2, 50001, 1), (2, 5, 1037), (1, 90, 7), (0, 3, 1)]
)
def test_softmax(op, shape):
    x = random(*shape) * 5
    expected = reference if x.size else [x]
    check_node(op, [x], axis=1, expected=expected)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_old_softmax_takes_in_later_axes(op):
    x = random(2, 3, 4, dtype=np.float64)
    expected = run_node(op, [x.reshape(2, 12)])[0].reshape(x.shape)
    check_node(op, [x], opset=11, expected=[expected])
    check_node(op, [x], axis=1)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_extreme_values(axis):
    x = np.float32([[1e4, 1e4, -np.inf], [-np.inf] * 3, [0, np.nan, 0], [-3e38, 3e38, 0]])
    y = np.float32([[0.5, 0.5, 0], [np.nan] * 3, [np.nan] * 3, [0, 1, 0]])
    x, y = (x, y) if axis else (x.T.copy(), y.T)
    check_node("Softmax", [x], axis=axis, expected=[y], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_of_a_near_certainty(dtype, axis):
    (y,) = run_node("LogSoftmax", [np.array([[0, -50], [-50, 0]], dtype)], axis=axis)
    np.testing.assert_allclose(y.diagonal(), -np.exp(-50), 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 1), (19, 7), (130, 389), (2, 9001)])
def test_layer_norm(shape, dtype):
    x, scale, bias = (random(*s, dtype=dtype, seed=i) for i, s in enumerate([shape, shape[1:], shape[1:]]))
    y = (standardized(x, 1) * scale + bias).astype(dtype)
    statistics = [x.mean(1, keepdims=True), 1 / np.sqrt(x.var(1, keepdims=True) + 1e-5)]
    expected = [y, *(s.astype(np.float32) for s in statistics)]
    check_node("LayerNormalization", [x, scale, bias], outputs=3, expected=expected)
    check_node("RMSNormalization", [x, scale], opset=23)


@pytest.mark.parametrize("scale", [(), (4,), (3, 1), (2, 1, 1), (2, 3, 4), (1, 3, 4)])
def test_layer_norm_broadcasts_its_parameters(scale):
    check_node("LayerNormalization", [random(2, 3, 4), random(*scale), random(2, 1, 4)], axis=1)


def test_a_large_mean_cancels_nothing():
    for x in [np.float32([[40000, 40001, 40002, 40003]]), random(3, 777) + np.float32(1e6)]:
        expected = standardized(x, 1).astype(np.float32)
        check_node("LayerNormalization", [x, np.ones(x.shape[1], np.float32)], expected=[expected])
        check_node(
            "InstanceNormalization",
            [x[:, None], np.float32([1]), np.float32([0])],
            expected=[expected[:, None]],
        )


def test_halves_are_normalised_in_float():
    x = (random(4, 64) * 1000).astype(np.float16)
    expected = [standardized(x, 1).astype(np.float16), x.astype(np.float32).mean(1, keepdims=True)]
    check_node(
        "LayerNormalization", [x, np.ones(64, np.float16)], outputs=2, expected=expected, tolerance=1e-3
    )


@pytest.mark.parametrize("shape", [(5, 11), (2, 3, 9), (2, 6, 70, 70)])
@pytest.mark.parametrize("training", [0, 1])
def test_batch_norm(shape, training):
    inputs = [random(*shape), *(np.abs(random(shape[1], seed=i)) for i in range(4))]
    check_node("BatchNormalization", inputs, training_mode=training, outputs=1 + 2 * training)


def test_batch_norm_with_parameters_for_each_element():
    x = random(2, 3, 4)
    scale, bias, mean, variance = (np.abs(random(3, 4, seed=i)) for i in range(4))
    expected = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    check_node(
        "BatchNormalization", [x, scale, bias, mean, variance], opset=7, spatial=0, expected=[expected]
    )


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 6)])
def test_group_norm(opset, count):
    x, scale, bias = random(3, 6, 41, 43), random(count), random(count, seed=1)
    y = standardized(x.reshape(3, 2, -1), 2).reshape(3, count, -1) * scale[:, None] + bias[:, None]
    expected = [y.reshape(x.shape).astype(np.float32)]
    check_node("GroupNormalization", [x, scale, bias], num_groups=2, opset=opset, expected=expected)


def test_instance_norm_in_both_layouts():
    x, scale, bias = random(2, 139, 9, 11), random(139), random(139, seed=1)
    y = (standardized(x, (2, 3)) * scale[:, None, None] + bias[:, None, None]).astype(np.float32)
    check_node("InstanceNormalization", [x, scale, bias], expected=[y])
    model, feed = node_model(
        "InstanceNormalization", [np.moveaxis(x, 1, -1).copy(), scale, bias], channels_last=1
    )
    check(in_own_format(model), feed, expected=[np.moveaxis(y, 1, -1)])


@pytest.mark.parametrize(("size", "beta"), [(5, 0.75), (4, 0.5), (21, 0.75)])
def test_lrn(size, beta):
    check_node("LRN", [random(2, 7, 5, 3)], size=size, alpha=0.3, beta=beta)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_norm_leaves_zeros(p):
    x = random(3, 10)
    x[1] = 0
    check_node("LpNormalization", [x], p=p, opset=22)


def test_mean_variance_norm():
    x = random(2, 3, 4, 5) + 100
    check_node(
        "MeanVarianceNormalization",
        [x],
        expected=[standardized(x, (0, 2, 3), 0).astype(np.float32)],
        tolerance=1e-4,
    )


@pytest.mark.parametrize(
    ("op", "parameters"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_skip_norms(op, parameters):
    for count in range(1, parameters + 1):
        inputs = [random(2, 3, 20), random(1, 3, 20), *(random(20, seed=i) for i in range(count))]
        model, feed = node_model(op, inputs, domain="com.microsoft", outputs=4, epsilon=1e-3)
        model.graph.node[0].output[1:3] = ["", ""]
        del model.graph.output[1:3]
        check(model, feed, expected=peer)


def test_simplified_layer_norm():
    check_node("SimplifiedLayerNormalization", [random(2, 3, 20), random(20)], outputs=2, expected=peer)


@pytest.mark.parametrize("optional", [False, True])
def test_embed_layer_norm(optional):
    ids = np.int32([[1, 4, 2], [0, 3, 3]])
    segment_ids, segments, mask, positions = (
        [ids % 2, random(2, 8), np.int32([[1, 1, 0], [1, 0, 0]]), ids] if optional else [None] * 4
    )
    inputs = [
        ids,
        segment_ids,
        random(5, 8),
        random(6, 8),
        segments,
        random(8),
        random(8, seed=1),
        mask,
        positions,
    ]
    check_node("EmbedLayerNormalization", inputs, domain="com.microsoft", outputs=3, expected=peer)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Softmax", [random(2)], {"axis": 1}, "out of range"),
        ("LayerNormalization", [random(2, 4), random(3)], {}, "broadcast"),
        ("BatchNormalization", [random(2, 4), *[random(4)] * 3, random(3)], {}, "parameters"),
        ("InstanceNormalization", [random(2, 4, 2), random(3), random(3)], {}, "4 channels"),
        ("GroupNormalization", [random(2, 4, 2), random(4), random(4)], {"num_groups": 3}, "3 groups"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    with pytest.raises(Exception, match=message):
        run_node(op, inputs, **attributes)
