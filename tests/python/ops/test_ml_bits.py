"""A tree may split on the last bit of a feature, so whatever prepares features must round as its peers do."""

import numpy as np
import pytest

from support import check, check_node, parse, peer, random

ML = "ai.onnx.ml"


def test_the_normalizer_divides_in_float():
    x = np.float32([[6.0, 3.4]])
    expected = x / x.sum()
    assert expected[0, 0] == np.float32(0.63829792)
    check_node("Normalizer", [x], domain=ML, norm="L1", expected=[expected], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *(("Normalizer", {"norm": norm}) for norm in ["L1", "L2", "MAX"]),
        ("Scaler", {"offset": random(19).tolist(), "scale": random(19, seed=1).tolist()}),
        ("FeatureVectorizer", {"inputdimensions": [19]}),
    ],
)
def test_features_have_the_bits_of_onnx_runtime(op, attributes, dtype):
    x = (random(50, 19, dtype=np.float64) * 100).astype(dtype)
    x[0] = 0
    check_node(op, [x], domain=ML, expected=peer, tolerance=0, **attributes)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_a_norm_outside_the_range_of_float(size):
    x = np.float32([[3 * size, -4 * size]])
    check_node("Normalizer", [x], domain=ML, norm="L2", expected=[np.float32([[0.6, -0.8]])])


def test_a_large_integer_is_scaled_before_it_is_rounded():
    x = np.int64([[2**30 + 1]])
    check_node("Scaler", [x], domain=ML, offset=[2.0**30], scale=[1.0], expected=[np.float32([[1]])])


@pytest.mark.parametrize(
    "steps",
    [
        "c = Sub(x, a) y = Div(c, b)",
        "c = Mul(x, a) y = Add(c, b)",
        "c = Div(x, three) y = Div(c, a)",
        "c = Mul(x, three) y = Mul(c, a)",
        "c = Add(x, three) y = Sub(c, a)",
    ],
)
def test_arithmetic_on_features_is_not_rearranged(steps):
    constants = {"a": random(19), "b": random(19, seed=1), "three": np.float32(3)}
    model = parse(f"g (float[n, 19] x) => (float[n, 19] y) {{ {steps} }}", **constants)
    check(model, {"x": random(50, 19)}, expected=peer, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_tree_sees_integers_as_floats(dtype):
    stump = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [2.0**24, 0.0, 0.0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "class_treeids": [0, 0],
        "class_nodeids": [1, 2],
        "class_ids": [0, 1],
        "class_weights": [1.0, 1.0],
        "classlabels_int64s": [0, 1, 2],
    }
    x = np.array([[2**24], [2**24 + 1], [2**24 + 2]], dtype)
    check_node("TreeEnsembleClassifier", [x], domain=ML, outputs=2, expected=peer, **stump)
