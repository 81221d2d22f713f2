"""Every workload gives the same bits from the cache of compiled models."""

import pickle
import shutil

import pytest

import zoo
from model_cache import load

LIGHT = {"minilm-16", "silero-vad", "magika"}


@pytest.mark.parametrize(
    "name", [name if name in LIGHT else pytest.param(name, marks=pytest.mark.heavy) for name in zoo.WORKLOADS]
)
def test_cached_model(name, tmp_path):
    workload = zoo.WORKLOADS[name]

    def bits(folder, *events):
        session = load(workload.model(), folder, *events)
        return pickle.dumps([session.run(None, feed) for feed in workload.feeds()[:2]])

    load(workload.model(), tmp_path, "written")
    is_same = bits(tmp_path, "read") == bits("")
    shutil.rmtree(tmp_path)
    assert is_same
