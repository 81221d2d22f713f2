"""Creating a session, and asking it about its model."""

import importlib
import json
import pickle
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from api.models import PAIR, X, identity
from support import parse
from systems import IS_WINDOWS

CPU = "CPUExecutionProvider"
FEED = {"x": X, "y": X}


@pytest.fixture
def pair_file(tmp_path):
    path = tmp_path / "pär model.onnx"
    path.write_bytes(PAIR)
    return path


class Tagged(sardonyx.InferenceSession):
    def __init__(self, path, tag, **keywords):
        super().__init__(path, **keywords)
        self.tag = tag


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_loads_from_a_path_or_bytes(ort, pair_file, form):
    session = ort.InferenceSession(form(pair_file))
    assert session.run(["sum"], FEED)[0].tolist() == [2, -4, 6]
    from_bytes = form is Path.read_bytes
    assert session._model_path == (None if from_bytes else str(pair_file))
    assert session._model_bytes == (PAIR if from_bytes else None)


def test_load_errors_have_onnxruntimes_classes(ort, tmp_path):
    errors = importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
    with pytest.raises(errors.NoSuchFile, match=r"absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(PAIR[: len(PAIR) // 3])
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


def test_misplaced_arguments_get_a_remedy():
    with pytest.raises(TypeError, match="SerializeToString"):
        sardonyx.InferenceSession(onnx.load_from_string(PAIR))
    with pytest.raises(TypeError, match="providers="):
        sardonyx.InferenceSession(PAIR, [CPU])


def test_an_unknown_operator_is_not_implemented():
    model = parse("g (float[1] x) => (float[1] y) { y = com.microsoft.Unheard(x) }")
    with pytest.raises(sardonyx.NotImplemented, match="Unheard") as raised:
        sardonyx.InferenceSession(model.SerializeToString())
    assert type(pickle.loads(pickle.dumps(raised.value))) is sardonyx.NotImplemented


@pytest.mark.parametrize(
    ("declared", "type_name", "shape"),
    [
        ("float[batch, 3, ?]", "tensor(float)", ["batch", 3, None]),
        ("int64", "tensor(int64)", []),
        ("string[]", "tensor(string)", []),
        ("seq(float[n])", "seq(tensor(float))", []),
        ("optional(double[n])", "optional(tensor(double))", ["n"]),
    ],
)
def test_describes_inputs(ort, declared, type_name, shape):
    (described,) = ort.InferenceSession(identity(declared)).get_inputs()
    described.shape.append("only a copy")
    assert (described.name, described.type, described.shape) == ("x", type_name, shape)
    assert str(described) == f"NodeArg(name='x', type='{type_name}', shape={shape})"


def test_shows_inferred_output_shapes(ort):
    model = parse("g (float[n, 2] x) => (float[] y) { y = Relu(x) }")
    assert ort.InferenceSession(model.SerializeToString()).get_outputs()[0].shape == ["n", 2]


def test_an_initializer_among_the_inputs_is_a_default(ort):
    model = parse("g (float[3] x, float[3] bias) => (float[3] y) { y = Add(x, bias) }", bias=X)
    session = ort.InferenceSession(model.SerializeToString())
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert [each.name for each in session.get_overridable_initializers()] == ["bias"]
    assert session.run(None, {"x": X, "bias": -X})[0].tolist() == [0, 0, 0]
    assert session.run(None, {"x": X})[0].tolist() == [2, -4, 6]


def test_gives_metadata(ort):
    model = onnx.load_from_string(PAIR)
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org.x", "about", 7
    model.graph.doc_string = "about the graph"
    model.metadata_props.add(key="characters", value="a\né")
    meta = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.version) == ("maker", "org.x", "about", 7)
    assert (meta.graph_name, meta.graph_description) == ("pair", "about the graph")
    assert meta.custom_metadata_map == {"characters": "a\né"}
    assert ort.InferenceSession(PAIR).get_modelmeta().version == 2**63 - 1


def test_a_name_that_is_not_utf8_can_be_fed():
    model = parse("g (float[3] odd_name) => (float[3] y) { y = Relu(odd_name) }").SerializeToString()
    session = sardonyx.InferenceSession(model.replace(b"odd_name", b"odd\xffname"))
    assert session.run(None, {session.get_inputs()[0].name: X})[0].tolist() == [1, 0, 3]


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"providers": []},
        {"providers": (CPU,)},
        {"providers": [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]},
        {"providers": [CPU], "provider_options": [{"arena_extend_strategy": 1}]},
        {"enable_fallback": 0, "read_config_from_model": 0, "disabled_optimizers": {"ConstantFolding"}},
    ],
)
def test_takes_onnxruntimes_keywords(ort, keywords):
    session = ort.InferenceSession(PAIR, **keywords)
    assert session.get_providers() == session._providers == [CPU]
    assert list(session.get_provider_options()) == list(session._provider_options) == [CPU]


@pytest.mark.parametrize(
    "keywords",
    [
        {"providers": [1]},
        {"providers": [CPU], "provider_options": [{}, {}]},
        {"providers": [CPU], "provider_options": {"a": 1}},
        {"providers": [(CPU, {})], "provider_options": [{}]},
    ],
)
def test_refuses_malformed_providers(keywords):
    with pytest.raises(ValueError, match="provider_options"):
        sardonyx.InferenceSession(PAIR, **keywords)


def test_a_missing_provider_is_skipped_when_the_cpu_follows():
    assert sardonyx.InferenceSession(PAIR, providers=["CUDAExecutionProvider", CPU]).get_providers() == [CPU]


def test_set_providers_reloads_from_any_folder_or_changes_nothing(pair_file, monkeypatch):
    monkeypatch.chdir(pair_file.parent)
    session = sardonyx.InferenceSession(pair_file.name)
    monkeypatch.chdir(pair_file.parent.parent)
    with pytest.raises(sardonyx.Error, match="AbsentProvider"):
        session.set_providers(["AbsentProvider"])
    assert len(session.run(None, FEED)) == 2

    first = session._sess
    session.set_providers([CPU])
    assert session._sess is not first

    pair_file.write_bytes(identity("float[3]"))
    with pytest.raises(sardonyx.Fail, match="has changed"):
        session.set_providers([CPU])
    assert len(session.run(None, FEED)) == 2


@pytest.mark.parametrize("form", [str, Path.read_bytes])
def test_a_subclass_pickles_with_its_options(pair_file, form):
    options = sardonyx.SessionOptions()
    options.add_free_dimension_override_by_name("n", 3)
    original = Tagged(form(pair_file), "mine", sess_options=options, intra_threads=2)
    original.run_async(None, FEED, lambda *_: None, None)
    twin = pickle.loads(pickle.dumps(original))
    assert (type(twin), twin.tag, twin._sess.threads(), twin.get_inputs()[0].shape) == (
        Tagged,
        "mine",
        2,
        [3],
    )
    assert twin.run(["product"], FEED)[0].tolist() == [1, 4, 9]


def test_profiling_writes_a_trace(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    # On Windows, ONNX Runtime counts from the machine's start.
    now = time.perf_counter_ns if IS_WINDOWS and ort is not sardonyx else time.time_ns
    before = now()
    session = ort.InferenceSession(PAIR, options)
    session.run(None, FEED)
    assert before <= session.get_profiling_start_time_ns() <= now()
    trace = session.end_profiling()
    assert trace.startswith(options.profile_file_prefix)
    events = json.loads(Path(trace).read_text())
    assert {event["args"]["op_name"] for event in events if event["cat"] == "Node"} == {"Add", "Mul"}


def test_profiling_is_off_by_default(ort):
    session = ort.InferenceSession(PAIR)
    assert (session.end_profiling(), session.get_profiling_start_time_ns()) == ("", 0)


def test_saves_the_optimized_model(ort, tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    ort.InferenceSession(PAIR, options)
    saved = ort.InferenceSession(options.optimized_model_filepath)
    np.testing.assert_array_equal(saved.run(None, FEED), [X + X, X * X])
