"""The operators of ai.onnx.ml, as scikit-learn's, XGBoost's and LightGBM's converters write them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from operators.case import Case, op
from operators.operands import (
    positive,
    real,
    texts,
    vocabulary,
    whole,
)

FEATURES = 30


def floats(count: int, low: float = -1, high: float = 1) -> Callable[[], list[float]]:
    """A long attribute, made when its case runs."""
    return lambda: np.random.default_rng(count).uniform(low, high, count).tolist()


def forest(trees: int, depth: int, leaf_prefix: str, targets: int) -> dict[str, Any]:
    """The attributes of complete trees, each of which adds to one target."""
    branches, size = 2**depth - 1, 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    is_leaf = node >= branches
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": np.random.default_rng(0).integers(0, FEATURES, len(node)),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        f"{leaf_prefix}_treeids": tree[is_leaf],
        f"{leaf_prefix}_nodeids": node[is_leaf],
        f"{leaf_prefix}_ids": tree[is_leaf] % targets,
    }
    return {name: column.tolist for name, column in columns.items()} | {
        "nodes_values": floats(len(node), -2, 2),
        f"{leaf_prefix}_weights": floats(int(is_leaf.sum())),
        "note": f"{trees} trees of depth {depth}",
    }


def cases() -> Iterator[Case]:
    three: dict[str, Any] = {"classlabels_ints": [0, 1, 2], "outputs": 2}
    for rows in (1, 500):
        x = real(rows, FEATURES)
        yield op("ml.TreeEnsembleRegressor", x, n_targets=1, **forest(100, 5, "target", 1))
        yield op(
            "ml.TreeEnsembleClassifier",
            x,
            classlabels_int64s=[0, 1, 2],
            post_transform="SOFTMAX",
            outputs=2,
            **forest(30, 7, "class", 3),
        )
        yield op(
            "ml.LinearClassifier",
            x,
            coefficients=floats(3 * FEATURES),
            intercepts=floats(3),
            post_transform="SOFTMAX",
            **three,
        )
        yield op("ml.LinearRegressor", x, coefficients=floats(FEATURES), intercepts=[0.5])
        machine: dict[str, Any] = {
            "kernel_type": "RBF",
            "kernel_params": [0.01, 0.0, 3.0],
            "support_vectors": floats(300 * FEATURES),
        }
        yield op("ml.SVMRegressor", x, n_supports=300, coefficients=floats(300), rho=[0.5], **machine)
        yield op(
            "ml.SVMClassifier",
            x,
            vectors_per_class=[100] * 3,
            coefficients=floats(600),
            rho=floats(3),
            **machine,
            **three,
        )
        yield op("ml.Scaler", x, offset=floats(FEATURES), scale=floats(FEATURES))
        yield op("ml.ZipMap", real(rows, 3), classlabels_int64s=[0, 1, 2])
    x = real(2000, FEATURES)
    for norm in ("L1", "L2", "MAX"):
        yield op("ml.Normalizer", positive(2000, FEATURES), norm=norm)
    yield op("ml.Binarizer", x, threshold=0.5)
    yield op("ml.Imputer", x, imputed_value_floats=floats(FEATURES), replaced_value_float=float("nan"))
    yield op("ml.ArrayFeatureExtractor", x, [1, 4, 5, 9, 20])
    yield op("ml.FeatureVectorizer", x, real(2000, 4), inputdimensions=[FEATURES, 4])
    yield op("ml.OneHotEncoder", texts(2000, 1, among=20), cats_strings=vocabulary(20))
    yield op("ml.OneHotEncoder", whole(2000, 1, high=20), cats_int64s=list(range(20)))
    numbers, words = list(range(1000)), vocabulary(1000)
    yield op("ml.LabelEncoder", texts(2000), keys_strings=words, values_int64s=numbers)
    yield op("ml.LabelEncoder", whole(2000, high=1000), keys_int64s=numbers, values_floats=floats(1000))
    yield op("ml.CategoryMapper", whole(2000, high=1000), cats_strings=words, cats_int64s=numbers)
