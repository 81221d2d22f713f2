"""What docs/users/limits.md promises of hostile models, under a cap on the process's memory and CPU time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sardonyx
from api import hostile_models

FEED = {"x": np.float32([2]), "c": np.array(True), "one": np.array(1)}


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


def serialized(model):
    return model if isinstance(model, bytes) else model.SerializeToString()


@pytest.fixture
def load_confined(python, tmp_path):
    """Returns "loaded", or the error. Passing a cap on time kills the process, which fails the test."""

    def load(model):
        (path := tmp_path / "model.onnx").write_bytes(serialized(model))
        outcome, _, peak = python(f"""
            import sardonyx, systems
            from sardonyx._system import usage

            systems.confine(more_bytes=3 << 30, cpu_seconds=15)
            sardonyx.set_default_logger_severity(3)
            try:
                sardonyx.InferenceSession({str(path)!r}, intra_threads=1)
                print("loaded")
            except sardonyx.Error as error:
                print(error)
            print(usage.peak_resident_bytes())
        """).rpartition("\n")
        assert int(peak) < 1.5 * 2**30
        return outcome

    return load


@pytest.mark.parametrize("make", [hostile_models.nested_branches, hostile_models.nested_loops])
def test_nesting_works_up_to_its_limit(make):
    assert sardonyx.InferenceSession(make(63)).run(None, FEED) == [2]
    for depth in (65, 500):
        with pytest.raises(sardonyx.Error, match="limit of 64"):
            sardonyx.InferenceSession(make(depth))


def test_rank_works_up_to_its_limit():
    loaded = sardonyx.InferenceSession(serialized(hostile_models.high_rank(32)))
    assert loaded.run(None, {"x": FEED["x"]})[0].ndim == 32
    with pytest.raises(sardonyx.InvalidGraph, match="limit of 32"):
        sardonyx.InferenceSession(serialized(hostile_models.high_rank(33)))


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("name", "message"),
    [
        heavy("doubling_functions", "limit of 1000000 nodes"),
        heavy("functions_of_large_attributes", "functions expand to more than the limit"),
        heavy("functions_of_many_inputs", "functions expand to more than the limit"),
        ("functions_of_long_names", "functions expand to more than the limit"),
        ("many_sparse_tensors", "limit of 4294967296 bytes"),
    ],
)
def test_past_a_limit_a_model_is_refused(load_confined, name, message):
    assert message in load_confined(getattr(hostile_models, name)())


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    "name",
    [
        "huge_constant",
        heavy("doubling_constant"),
        heavy("doubling_text"),
        "broadcast_text",
        heavy("many_variants_of_a_constant"),
        "places_in_a_constant",
        heavy("costly_convolution_of_constants"),
        heavy("costly_pool_of_constants"),
    ],
)
def test_what_is_too_much_to_fold_is_left_to_the_run(load_confined, name):
    assert load_confined(getattr(hostile_models, name)()) == "loaded"


@pytest.mark.heavy
def test_loading_grows_linearly():
    subprocess.run([sys.executable, Path(__file__).parents[3] / "bench/load_scaling.py"], check=True)
