"""Random graphs, each run on changing shapes through one session, against onnx.reference.

For other seeds: `SARDONYX_SEEDS=1000:5000 pytest tests/python/random_graphs`.
"""

import os

import numpy as np
import onnx.printer
import pytest

from random_graphs.steps import random_case
from support import OPTIMIZED, PLAIN, session

SEEDS = range(*map(int, os.environ.get("SARDONYX_SEEDS", "0:280").split(":")))


def assert_matches(actual, value, feed_number):
    expected = value.arrays[feed_number]
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), value.name
    tolerance = 0 if value.exact else value.precision * value.scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=value.name)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of the reference, on empty tensors.
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    model, feeds, outputs = random_case(seed)
    for level in (PLAIN, OPTIMIZED):
        stage = "loading"
        try:
            loaded = session(model, level)
            for number in (*range(len(feeds)), 0):
                stage = f"feed {number}: { ({name: array.shape for name, array in feeds[number].items()}) }"
                copies = {name: array.copy() for name, array in feeds[number].items()}
                for actual, value in zip(loaded.run(None, copies), outputs, strict=True):
                    assert_matches(actual, value, number)
                assert all(np.array_equal(copies[name], array) for name, array in feeds[number].items())
        except Exception as error:
            raise AssertionError(f"seed {seed}, {level}, {stage}\n{onnx.printer.to_text(model)}") from error
