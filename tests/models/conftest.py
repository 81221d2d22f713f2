"""Runs zoo models through Sardonyx and ONNX Runtime side by side."""

import dataclasses
import os

import numpy as np
import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

import sardonyx
import zoo
from zoo.inputs.decoding import run_by_name


def as_array(output):
    """ZipMap's list of dictionaries becomes a matrix, with a column for each class."""
    if isinstance(output, list):
        return np.array([[row[key] for key in sorted(row)] for row in output], np.float32)
    return output


def relative_error(name, actual, expected):
    """The largest difference as a share of the largest expected value. What is not a float must be equal."""
    assert type(actual) is type(expected), name
    if isinstance(expected, list):
        assert [set(row) for row in actual] == [set(row) for row in expected], name
    actual, expected = as_array(actual), as_array(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f" or not expected.any():
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return 0.0
    return float(np.abs(actual.astype(np.float64) - expected).max() / np.abs(expected).max())


class SideBySide:
    """One session of each runtime on one model, and the largest error seen between them."""

    def __init__(self, workload):
        self.workload = workload
        self.session = sardonyx.InferenceSession(workload.model())
        oracle = (workload.oracle or workload.source).path()
        self.reference = onnxruntime.InferenceSession(oracle, providers=["CPUExecutionProvider"])
        self.errors = []

    def check(self, feed):
        """Runs `feed` through both, compares every output, and returns Sardonyx's by name."""
        actual = run_by_name(self.session, feed)
        self.compare(actual, run_by_name(self.reference, feed))
        return actual

    def compare(self, actual, expected):
        assert list(actual) == list(expected)
        for name in expected:
            error = relative_error(name, actual[name], expected[name])
            self.errors.append(error)
            assert error <= self.workload.tolerance, f"{name} is off by {error:.1e} of its largest value"

    def decode(self, feed, advance, steps):
        """Decodes greedily and returns the tokens. Each runtime keeps its own cache, so errors can add up."""
        ours = theirs = feed
        chosen = []
        for _ in range(steps):
            actual, expected = run_by_name(self.session, ours), run_by_name(self.reference, theirs)
            self.compare(actual, expected)
            tokens = actual["logits"][:, -1:].argmax(axis=-1)
            ours, theirs = advance(ours, actual, tokens), advance(theirs, expected, tokens)
            chosen.append(tokens)
        return np.hstack(chosen).tolist()


@pytest.fixture
def load(request):
    """Loads a workload by name, with any fields changed, and notes its error for the summary."""
    models = []

    def load_workload(name, **changes):
        models.append(SideBySide(dataclasses.replace(zoo.WORKLOADS[name], **changes)))
        return models[-1]

    yield load_workload
    for model in models:
        if model.errors:
            note = f"{np.max(model.errors):.1e} of {model.workload.tolerance:.1e}  {model.workload.name:20}"
            request.node.user_properties.append(("model_error", f"{note} {request.node.name}"))


def pytest_terminal_summary(terminalreporter):
    notes = [
        note
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"
        for key, note in report.user_properties
        if key == "model_error"
    ]
    if notes:
        terminalreporter.section("error against ONNX Runtime, as a share of the largest output")
        terminalreporter.write_line("\n".join(notes))
