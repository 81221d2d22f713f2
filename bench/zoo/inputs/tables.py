"""Tabular data sets that scikit-learn ships, read without scikit-learn."""

import numpy as np
from numpy.typing import NDArray

from zoo.wheels import SCIKIT_LEARN
from zoo.workload import Feed

Table = tuple[NDArray[np.float32], NDArray[np.int64]]
"""Features and targets."""


def digits() -> Table:
    return _read("digits.csv.gz", header_rows=0)


def breast_cancer() -> Table:
    return _read("breast_cancer.csv", header_rows=1)


def wine() -> Table:
    return _read("wine_data.csv", header_rows=1)


def training_rows(table: Table) -> Table:
    features, targets = table
    return features[::2], targets[::2]


def unseen_rows(table: Table, count: int | None = None) -> Feed:
    return {"features": table[0][1::2][:count].copy()}


def wine_records(rows: slice) -> Feed:
    """Numbers with gaps in them beside a column of strings, as a table from a database has."""
    features = wine()[0][rows].copy()
    strength = np.array(["light", "medium", "strong"], object)[np.digitize(features[:, :1], [12.5, 13.5])]
    features[::7, 4] = np.nan
    return {"measurements": features[:, 1:].copy(), "strength": strength}


def _read(name: str, header_rows: int) -> Table:
    path = SCIKIT_LEARN.file(f"sklearn/datasets/data/{name}").path()
    values = np.loadtxt(path, np.float32, delimiter=",", skiprows=header_rows)
    return values[:, :-1], values[:, -1].astype(np.int64)
