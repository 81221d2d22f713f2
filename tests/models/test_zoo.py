"""The cache's promises, which every other test here relies on."""

import dataclasses

import pytest

import zoo
from zoo.cache import ZooError, cached


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SARDONYX_CACHE", str(tmp_path))
    return tmp_path


def test_only_a_finished_file_is_kept(empty_cache):
    def fail_halfway(draft):
        draft.write_text("half")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        cached("model.onnx", fail_halfway)
    assert not list(empty_cache.iterdir())
    assert cached("model.onnx", lambda draft: draft.write_text("whole")).read_text() == "whole"
    assert cached("model.onnx", fail_halfway).read_text() == "whole"


def test_an_export_without_micromamba_says_what_to_install(empty_cache, monkeypatch):
    monkeypatch.setenv("PATH", str(empty_cache))
    with pytest.raises(ZooError, match="micromamba is not on PATH"):
        zoo.WORKLOADS["resnet50"].model()


def test_a_loose_tolerance_needs_a_reason():
    with pytest.raises(ValueError, match="needs a reason"):
        dataclasses.replace(zoo.WORKLOADS["resnet50"], tolerance=1e-2)
