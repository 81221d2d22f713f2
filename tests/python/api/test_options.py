"""`SessionOptions`, `RunOptions` and thread budgets."""

import numpy as np
import pytest

import sardonyx
from api.models import PAIR, X
from sardonyx._measure.runtimes import Runtime
from support import parse

THREADS_KEY = "session.intra_op_num_threads"


@pytest.fixture
def onnxruntime():
    return Runtime.named("onnxruntime").module


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_has_every_attribute_of_onnxruntimes_with_its_default(onnxruntime, name):
    theirs, ours = getattr(onnxruntime, name)(), getattr(sardonyx, name)()
    defaults = {key: getattr(theirs, key) for key in dir(theirs) if not key.startswith("_")}
    for key, default in defaults.items():
        if not callable(default):
            assert getattr(ours, key) == getattr(default, "value", default), key
            setattr(ours, key, getattr(ours, key))


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums_are_onnxruntimes(onnxruntime, name):
    theirs = {key: int(member) for key, member in getattr(onnxruntime, name).__members__.items()}
    assert dict(getattr(sardonyx, name).__members__) == theirs


def test_refuses_misspelt_and_mistyped_settings(ort):
    options = ort.SessionOptions()
    with pytest.raises(AttributeError, match="intra_op_threads"):
        options.intra_op_threads = 2
    with pytest.raises(TypeError):
        options.intra_op_num_threads = "2"
    with pytest.raises(TypeError):
        options.enable_profiling = "false"
    with pytest.raises(TypeError):
        options.add_session_config_entry("key", 1)
    with pytest.raises(RuntimeError, match="empty"):
        options.add_session_config_entry("", "1")


def test_config_entries_read_back(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.add_session_config_entry("no.such.key", "a")
    run_options.add_run_config_entry("no.such.key", "b")
    session = ort.InferenceSession(PAIR, options)
    assert session.get_session_options().get_session_config_entry("no.such.key") == "a"
    assert run_options.get_run_config_entry("no.such.key") == "b"
    for get in (options.get_session_config_entry, run_options.get_run_config_entry):
        with pytest.raises(RuntimeError, match="does not have configuration with key: unset"):
            get("unset")


def test_a_session_keeps_its_own_copy_of_the_options(ort):
    options = ort.SessionOptions()
    session = ort.InferenceSession(PAIR, options)
    options.intra_op_num_threads = 3
    assert session.get_session_options().intra_op_num_threads == 0


def test_fixes_a_named_dimension(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 3)
    session = ort.InferenceSession(PAIR, options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3]


@pytest.mark.parametrize(
    ("level", "disabled", "folds"),
    [(0, None, False), (1, None, True), (3, None, True), (99, None, True), (1, ["ConstantFolding"], False)],
)
def test_optimisation_settings_reach_the_engine(tmp_path, level, disabled, folds):
    model = parse("g (float[3] x) => (float[3] y) { square = Mul(k, k)  y = Add(x, square) }", k=X)
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = sardonyx.GraphOptimizationLevel(level)
    options.enable_profiling = True
    options.profile_file_prefix = tmp_path / "trace"
    session = sardonyx.InferenceSession(model.SerializeToString(), options, disabled_optimizers=disabled)
    assert session.run(None, {"x": X})[0].tolist() == [2, 2, 12]
    assert len(session._sess.step_profiles()) == (1 if folds else 2)


@pytest.mark.parametrize(
    ("settings", "keyword", "threads"),
    [
        ([], None, 5),
        ([-1], None, 5),
        ([3], None, 3),
        (["4"], None, 4),
        ([3, "4"], None, 4),
        (["4", 3], None, 3),
        (["4", 0], None, 5),
        ([3, "4"], np.int64(2), 2),
    ],
)
def test_the_last_thread_setting_wins(monkeypatch, settings, keyword, threads):
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", "5")
    options = sardonyx.SessionOptions()
    for setting in settings:
        if isinstance(setting, str):
            options.add_session_config_entry(THREADS_KEY, setting)
        else:
            options.intra_op_num_threads = setting
    assert sardonyx.InferenceSession(PAIR, options, intra_threads=keyword)._sess.threads() == threads


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (0, ValueError),
        (-1, ValueError),
        (2**40, ValueError),
        (2.0, TypeError),
        ("2", TypeError),
        (True, TypeError),
    ],
)
def test_intra_threads_is_checked_before_loading(value, error):
    with pytest.raises(error, match="intra_threads"):
        sardonyx.InferenceSession("absent.onnx", intra_threads=value)


def test_an_unknown_keyword_is_refused_before_loading():
    with pytest.raises(TypeError, match="intra_thread"):
        sardonyx.InferenceSession("absent.onnx", intra_thread=2)


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_timeout_is_positive(seconds):
    with pytest.raises(ValueError, match="positive"):
        sardonyx.RunOptions().timeout = seconds
