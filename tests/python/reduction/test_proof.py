"""The inputs on which `make reduced` proves a model."""

import numpy as np
import onnx
import pytest

from reduction import make, targets
from reduction.proof import working_feed
from sardonyx._cli.terminal import CommandError
from support import parse


@pytest.fixture
def picky(tmp_path):
    """A model that takes none of the sizes that are tried."""
    path = tmp_path / "picky.onnx"
    onnx.save(parse("g (float[n] x) => (y) { y = Reshape(x, shape) }", shape=np.int64([3, 5])), path)
    return path


def test_inputs_are_asked_for_before_anything_is_built(picky, tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "ROOT", tmp_path)
    monkeypatch.setattr(targets, "run", lambda *_: pytest.fail("The build was started."))
    with pytest.raises(CommandError, match=r"Save inputs that it takes as .*picky\.npz"):
        make.make(targets.Library(), [str(picky)], None, tmp_path / "out", [])
    assert not any((tmp_path / "out").iterdir())


def test_saved_inputs_are_used(picky):
    np.savez(picky.with_suffix(".npz"), x=np.arange(15, dtype=np.float32))
    assert working_feed(picky)["x"].tolist() == list(range(15))
