import operator
from collections import defaultdict

import numpy as np
import pytest
from onnx import numpy_helper

from support import assert_same, check, check_node, node_model, peer, random, run_node

ML = "ai.onnx.ml"
TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}


def forest(prefix, *, trees=11, depth=12, targets=(0, 1, 2), modes=("BRANCH_LEQ",), positive=False):
    """The attributes of unbalanced trees over 5 features, with thresholds that `features` often meets."""
    rng = np.random.default_rng(trees)
    table = defaultdict(list)

    def append(group, **values):
        for name, value in values.items():
            table[f"{group}_{name}"].append(value)

    for tree in range(trees):
        levels = [0]
        for node, level in enumerate(levels):
            is_leaf = level == depth or tree == 3 or (level > 1 and rng.random() < 0.45)
            child = 0 if is_leaf else len(levels)
            append("nodes", treeids=tree, nodeids=node, featureids=int(rng.integers(5)))
            append("nodes", modes="LEAF" if is_leaf else str(rng.choice(modes)))
            append("nodes", values=rng.integers(-4, 5) / 2, missing_value_tracks_true=int(rng.integers(2)))
            append("nodes", truenodeids=child, falsenodeids=child and child + 1)
            if not is_leaf:
                levels.extend([level + 1] * 2)
            for target in targets if is_leaf else []:
                weight = rng.random() / trees if positive else rng.standard_normal() * (rng.random() < 0.8)
                append(prefix, treeids=tree, nodeids=node, ids=target, weights=float(weight))
    return dict(table)


def features(rows, dtype=np.float32):
    return (np.round(random(rows, 5) * 3) / 2).astype(dtype)


def walk(table, row):
    """The sum of the leaves' weights, straight from the specification."""
    nodes = {key: i for i, key in enumerate(zip(table["nodes_treeids"], table["nodes_nodeids"], strict=True))}
    leaves = set()
    for tree in set(table["nodes_treeids"]):
        i = nodes[tree, 0]
        while table["nodes_modes"][i] != "LEAF":
            value = row[table["nodes_featureids"][i]]
            passes = TESTS[table["nodes_modes"][i]](value, table["nodes_values"][i])
            passes = table["nodes_missing_value_tracks_true"][i] if np.isnan(value) else passes
            i = nodes[tree, table["nodes_truenodeids" if passes else "nodes_falsenodeids"][i]]
        leaves.add((tree, table["nodes_nodeids"][i]))
    weights = zip(table["target_treeids"], table["target_nodeids"], table["target_weights"], strict=True)
    return sum(weight for tree, node, weight in weights if (tree, node) in leaves)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_every_comparison_with_ties_nan_and_infinity(dtype):
    table = forest("target", targets=[0], modes=list(TESTS))
    x = features(67, dtype)
    if x.dtype.kind == "f":
        x.flat[::7] = np.resize([np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-42], x.flat[::7].size)
        x.flat[3::11] = np.nextafter(x.flat[3::11], dtype(9))
    expected = np.float32([[walk(table, row)] for row in x])
    check_node("TreeEnsembleRegressor", [x], domain=ML, n_targets=1, expected=[expected], **table)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
def test_regressor(aggregate, transform):
    attributes = {"aggregate_function": aggregate, "post_transform": transform, "n_targets": 3}
    attributes |= forest("target") | {"base_values": [0.5, -1.0, 2.0]}
    model, _ = node_model("TreeEnsembleRegressor", [features(1)], domain=ML, symbolic=True, **attributes)
    check(model, *({"x0": features(rows)} for rows in (1, 8, 1003, 7)), expected=peer)


@pytest.mark.parametrize("aggregate", ["SUM", "MAX"])
def test_a_target_without_leaves_has_its_base_value(aggregate):
    table = forest("target", targets=[0]) | {"base_values": [0.0, 2.0], "aggregate_function": aggregate}
    (scores,) = run_node("TreeEnsembleRegressor", [features(9)], domain=ML, n_targets=2, **table)
    assert (scores[:, 1] == 2).all()


def test_a_row_gives_the_same_bits_in_any_batch():
    x, table = features(19), forest("target", trees=30)
    (together,) = run_node("TreeEnsembleRegressor", [x], domain=ML, n_targets=3, **table)
    for rows in (slice(2, 3), slice(0), slice(5, 19)):
        assert_same(run_node("TreeEnsembleRegressor", [x[rows]], domain=ML, **table), [together[rows]], 0)


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ({}, {"classlabels_int64s": [7, 3, 5]}),
        (
            {},
            {
                "classlabels_strings": ["a", "b", "c"],
                "post_transform": "SOFTMAX",
                "base_values": [1.0, 0.0, 2.0],
            },
        ),
        ({"targets": [0], "positive": True}, {"classlabels_strings": ["no", "yes"]}),
        ({"targets": [0]}, {"classlabels_int64s": [0, 1]}),
        (
            {"targets": [0]},
            {"classlabels_int64s": [0, 1], "post_transform": "LOGISTIC", "base_values": [0.3]},
        ),
    ],
)
def test_classifier(shape, attributes):
    table = forest("class", **shape) | attributes
    check_node("TreeEnsembleClassifier", [features(45)], domain=ML, outputs=2, expected=peer, **table)


def test_two_classes_with_a_score_each_take_the_higher():
    table = forest("class", targets=[0, 1], positive=True) | {"classlabels_int64s": [4, 9]}
    labels, scores = run_node("TreeEnsembleClassifier", [features(45)], domain=ML, outputs=2, **table)
    assert_same(labels, np.array([4, 9])[scores.argmax(1)])


def stump(mode, split, dtype=np.float64, **changes):
    """A TreeEnsemble that gives 1 where its test passes, and else 0."""
    return {
        "domain": ML,
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": numpy_helper.from_array(np.uint8([mode])),
        "nodes_splits": numpy_helper.from_array(np.array([split], dtype)),
        "nodes_featureids": [0],
        "nodes_truenodeids": [1],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [0],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.array([0, 1], dtype)),
    } | changes


@pytest.mark.parametrize("split", [0.1, 0.7, 0, 1e300, -1e300, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(("mode", "test"), list(enumerate(TESTS.values())))
def test_double_thresholds_are_not_rounded_to_the_features(mode, test, split):
    x = np.float32([0.1, 0.7, 0, -0.0, 3.4e38, -3.4e38, np.inf, -np.inf])[:, None]
    expected = test(x.astype(np.float64), split).astype(np.float32)
    assert_same(run_node("TreeEnsemble", [x], **stump(mode, split)), [expected], 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("members", [[], [3], [9, -2, 0, 3, 3, 4, 17]])
@pytest.mark.parametrize("nan_passes", [0, 1])
def test_membership(dtype, members, nan_passes):
    x = np.array([*range(-4, 20), 3.5, np.nan], dtype)[:, None]
    values = numpy_helper.from_array(np.array([*members, np.nan], dtype))
    attributes = stump(6, 0, dtype, membership_values=values, nodes_missing_value_tracks_true=[nan_passes])
    expected = np.where(np.isnan(x), nan_passes, np.isin(x, members)).astype(dtype)
    check_node("TreeEnsemble", [x], expected=[expected], **attributes)


def test_a_very_deep_tree_whose_branches_meet_again():
    n = 100_000
    links, leafs = [*range(1, n), 1], [0] * (n - 1) + [1]
    attributes = stump(0, 0, nodes_featureids=[0] * n, nodes_truenodeids=links, nodes_falsenodeids=links)
    attributes |= {"nodes_trueleafs": leafs, "nodes_falseleafs": leafs}
    attributes["nodes_modes"] = numpy_helper.from_array(np.zeros(n, np.uint8))
    attributes["nodes_splits"] = numpy_helper.from_array(np.zeros(n))
    assert run_node("TreeEnsemble", [random(2, 1)], **attributes)[0].tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_falseleafs": [0]}, "cycle"),
        ({"nodes_trueleafs": [0]}, "node 1, which does not exist"),
        ({"nodes_truenodeids": [2]}, "leaf 2, which does not exist"),
        ({"nodes_truenodeids": [-1]}, "does not exist"),
        ({"tree_roots": [1]}, "does not exist"),
        ({"nodes_featureids": [1]}, "test feature 1, but a row has only 1"),
        ({"nodes_featureids": [-1]}, "feature -1"),
        ({"nodes_featureids": [0, 0]}, "has 2 entries"),
        ({"leaf_targetids": [0, 1]}, "target 1 of 1"),
        ({"n_targets": 0}, "number of targets"),
        ({"post_transform": 5}, "cannot be 5"),
        ({"nodes_modes": numpy_helper.from_array(np.uint8([6]))}, "sets of members"),
    ],
)
def test_bad_tables(changes, message):
    with pytest.raises(Exception, match=message):
        run_node("TreeEnsemble", [random(2, 1)], **stump(0, 0, **changes))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 10**6, "has no node 1000000"),
        ("nodes_nodeids", 0, "two nodes with the id 0"),
        ("nodes_modes", "BRANCH", "unknown mode"),
        ("target_treeids", 99, "tree 99 has no node"),
    ],
)
def test_bad_node_ids(name, value, message):
    table = forest("target")
    table[name][1] = value
    with pytest.raises(Exception, match=message):
        run_node("TreeEnsembleRegressor", [features(1)], domain=ML, **table)
