"""A pytest plugin that saves the runs which `support.check` has found right, for tests/cpp/replay.cc."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import support


def pytest_addoption(parser):
    parser.addoption("--record", type=Path, required=True, metavar="FOLDER")


def save(folder, test, model, feed, outputs):
    if not all(isinstance(value, (np.ndarray, np.generic)) for value in [*feed.values(), *outputs]):
        return
    files = {"model.onnx": model.SerializeToString()}
    for prefix, values in [("in", feed.items()), ("out", [("", output) for output in outputs])]:
        for i, (name, value) in enumerate(values):
            files[f"{prefix}_{i}.pb"] = numpy_helper.from_array(np.asarray(value), name).SerializeToString()
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:10]
    case = folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', test)[:100]}-{digest}"
    case.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (case / name).write_bytes(content)


@pytest.fixture(autouse=True)
def _record(request, monkeypatch):
    folder = request.config.getoption("--record")
    monkeypatch.setattr(support, "on_checked", lambda *run: save(folder, request.node.name, *run))
