"""What earlier releases wrote must keep opening, with the same results.

Each folder holds files that the release of its name made. Never change them, or make them again.
`models/NAME.onnx` was saved through `optimized_model_filepath`, and `NAME.npz` holds its inputs and results.
"""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from sardonyx._cli.ops import config_for
from support import OPTIMIZED, PLAIN, assert_same

FIRST = Path(__file__).parent / "0.1.0"
MODELS = sorted((FIRST / "models").glob("*.onnx"))


def check_results(session, model):
    with np.load(model.with_suffix(".npz")) as arrays:
        feed = {name.removeprefix("in:"): arrays[name] for name in arrays if name.startswith("in:")}
        expected = [arrays[f"out:{output.name}"] for output in session.get_outputs()]
    assert_same(session.run(None, feed), expected)


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED], ids=["plain", "optimized"])
@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
def test_saved_model(model, level):
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    check_results(sardonyx.InferenceSession(model, options), model)


def test_no_model_is_missing():
    assert len(MODELS) == 110
    nodes = [node for model in MODELS for node in onnx.load(model).graph.node]
    assert len({node.op_type for node in nodes if node.domain == "ai.sardonyx"}) == 17


def test_operator_config():
    stored = config_for([], [FIRST / "operators.config"])
    assert stored.uses == config_for(MODELS, []).uses


def test_pickled_session_of_bytes():
    session = pickle.loads((FIRST / "session.pickle").read_bytes())
    for _ in range(2):
        assert session.get_inputs()[0].shape == [2, 2]
        assert session.get_session_options().intra_op_num_threads == 2
        assert session.run(None, {"x": np.eye(2, dtype=np.float32)})[0].tolist() == [[11, 22], [13, 24]]
        session = pickle.loads(pickle.dumps(session))


def test_pickled_session_of_a_path(monkeypatch):
    """Its path was made relative, so that it holds in any checkout."""
    monkeypatch.chdir(FIRST)
    session = pickle.loads(Path("session-of-path.pickle").read_bytes())
    session.set_providers(["CPUExecutionProvider"])
    check_results(session, FIRST / "models/external-data.onnx")
