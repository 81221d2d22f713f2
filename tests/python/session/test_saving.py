import resource
import signal
from contextlib import contextmanager

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import sardonyx
from support import OPTIMIZED, PLAIN, assert_same, node_model, operators, parse, random

DATA_FILE = "session.optimized_model_external_initializers_file_name"
LEAST_BYTES = "session.optimized_model_external_initializers_min_size_in_bytes"


def save(source, path, config=None, level=OPTIMIZED):
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path)
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    is_proto = isinstance(source, onnx.ModelProto)
    return sardonyx.InferenceSession(source.SerializeToString() if is_proto else source, options)


def run(path, feed):
    return sardonyx.InferenceSession(path).run(None, feed)


def interface(session):
    values = session.get_inputs() + session.get_overridable_initializers() + session.get_outputs()
    return [(value.name, value.type, value.shape) for value in values]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.onnx"


def check_round_trip(model, path, *feeds):
    """The saved file, and that file saved again, give the bits that the model gives."""
    for level in (PLAIN, OPTIMIZED):
        original = save(model, path, level=level)
        for _ in range(2):
            loaded = save(path, path, level=level)
            assert interface(loaded) == interface(original)
            for feed in feeds:
                assert_same(loaded.run(None, feed), original.run(None, feed), 0)


def affine(seed=0):
    text = "g (float[N, 64] x) => (float[N, 64] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
    return parse(text, w=random(64, 64, seed=seed), b=random(64, seed=seed))


FEED = {"x": random(3, 64)}


def files(path):
    return sorted(file.name for file in path.parent.iterdir())


def test_fusions_and_metadata_are_kept(path):
    model = affine()
    model.producer_name, model.doc_string, model.model_version = "me", "about", 7
    helper.set_model_props(model, {"labels": "a,b"})
    check_round_trip(model, path, FEED)
    saved = onnx.load(path)
    assert operators(saved) == operators(model)
    assert len(saved.graph.node) < len(model.graph.node)
    assert (saved.producer_name, saved.doc_string, saved.model_version) == ("me", "about", 7)
    assert saved.metadata_props == model.metadata_props
    assert {o.domain: o.version for o in saved.opset_import}["ai.sardonyx"] == 1
    assert files(path) == [path.name]


def test_outputs_that_are_inputs_constants_or_each_other(path):
    model = parse(
        """g (float[2] x) => (float[2] x, float[2] copy, float[2] a, float[2] b, float[2] c, float[2] value) {
            copy = Identity(x)
            a = Neg(x)
            b = Neg(x)
            value = Abs(c)
        }""",
        c=random(2),
    )
    check_round_trip(model, path, {"x": random(2, seed=1)})
    onnx.checker.check_model(path, full_check=True)


def test_overridable_initializers(path):
    model = parse("g (float[2] x, float[2] w) => (y) { y = Add(x, w) }", w=random(2))
    check_round_trip(model, path, {"x": random(2)}, {"x": random(2), "w": random(2, seed=1)})


def test_nested_subgraphs_with_captures_and_repeated_names(path):
    model = parse(
        """g (float[64] x, int64 n, bool c) => (float[64] last, float[N, 64] all) {
            outer = Neg(x)
            last, all = Loop(n, "", x) <body = b (int64 i, bool go, float[64] v)
                    => (bool go, float[64] next, float[64] next) {
                next = If(c) <then_branch = t () => (float[64] r) { p = MatMul(v, w) r = Add(p, outer) },
                              else_branch = e () => (float[64] r) { p = MatMul(outer, w) r = Sub(p, v) }>
            }>
        }""",
        w=random(64, 64),
    )
    feeds = [{"x": random(64), "n": np.array(n), "c": np.array(c)} for n in (0, 2) for c in (True, False)]
    check_round_trip(model, path, *feeds)
    assert path.stat().st_size < 1.5 * 64 * 64 * 4
    save(model, path, level=PLAIN)
    onnx.checker.check_model(path)


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        object,
        np.uint64,
        np.float16,
        np.complex64,
        ml_dtypes.float8_e5m2,
        ml_dtypes.int4,
        ml_dtypes.uint2,
        ml_dtypes.float6_e2m3fn,
    ],
)
@pytest.mark.parametrize("count", [0, 7, 20_001])
def test_element_types(path, dtype, count):
    values = np.abs(random(count)) % 4
    values = values.astype(str).astype(object) if dtype is object else values.astype(dtype)
    model, _ = node_model("Identity", [values], constant=[0])
    for config in ({}, {DATA_FILE: "data", LEAST_BYTES: "0"}):
        save(model, path, config)
        assert_same(run(path, {}), [values], 0)
        assert_same(onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]), values, 0)


def test_containers_and_attributes_of_every_kind(path):
    model = parse(
        """g (seq(float) s, map(string, float) m, optional(int64[1]) o)
                => (seq(float) s, v, z, has, filled, leaky) {
            v = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (m)
            scaled = ai.onnx.ml.Scaler <scale = [2.0, -3.0], offset = [1.0]> (v)
            z = ai.onnx.ml.ZipMap <classlabels_int64s = [-1, 5]> (scaled)
            none = Optional <type = seq(float)> ()
            has = OptionalHasElement(none)
            size = OptionalGetElement(o)
            filled = ConstantOfShape <value = int8[1] {3}> (size)
            leaky = LeakyRelu <alpha = 0.3> (scaled)
        }"""
    )
    feed = {"s": [random(2)], "m": {"b": 4.0}, "o": np.array([2])}
    original, loaded = save(model, path), sardonyx.InferenceSession(path)
    assert interface(loaded) == interface(original)
    np.testing.assert_equal(loaded.run(None, feed), original.run(None, feed))


def test_old_operators_keep_their_meaning(path):
    model = parse("g (float[2, 3, 4] x) => (y) { s = Softmax(x) y = ReduceMax <axes = [1]> (s) }", opset=9)
    check_round_trip(model, path, {"x": random(2, 3, 4)})


@pytest.mark.parametrize(("least", "external"), [("0", 2), ("1024", 1), ("1000000", 0)])
def test_external_data(path, least, external):
    expected = save(affine(), path, {DATA_FILE: "weights", LEAST_BYTES: least}).run(None, FEED)
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    assert sum(len(tensor.external_data) > 0 for tensor in tensors) == external
    assert ("weights" in files(path)) == bool(external)
    assert_same(run(path, FEED), expected, 0)


def test_saving_over_the_source_and_its_data(path):
    onnx.save(affine(), path, save_as_external_data=True, location="weights", size_threshold=0)
    expected = run(path, FEED)
    assert_same(save(path, path, {DATA_FILE: "weights"}).run(None, FEED), expected, 0)
    assert_same(run(path, FEED), expected, 0)
    assert files(path) == [path.name, "weights"]


def test_the_data_of_the_source_is_not_replaced_for_another_model(path):
    onnx.save(affine(), path, save_as_external_data=True, location="weights")
    with pytest.raises(Exception, match="needs that file"):
        save(path, path.with_name("other.onnx"), {DATA_FILE: "weights"})


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("room", [1000, 50_000], ids=["data fails", "model fails"])
def test_a_failure_leaves_the_earlier_pair(path, room):
    expected = save(affine(), path, {DATA_FILE: "weights"}).run(None, FEED)
    other = affine(seed=1)
    other.doc_string = "x" * 100_000
    with pytest.raises(Exception, match="Cannot write"), files_limited_to(room):
        save(other, path, {DATA_FILE: "weights"})
    assert files(path) == [path.name, "weights"]
    assert_same(run(path, FEED), expected, 0)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({DATA_FILE: "../weights"}, "another file in the saved model's folder"),
        ({DATA_FILE: "./saved.onnx"}, "another file"),
        ({DATA_FILE: "missing/weights"}, "Cannot write"),
        ({LEAST_BYTES: "1k"}, "number of bytes"),
    ],
)
def test_bad_settings(tmp_path, config, message):
    (tmp_path / "folder").mkdir()
    with pytest.raises(Exception, match=message):
        save(affine(), tmp_path / "folder/saved.onnx", config)
    assert list(tmp_path.rglob("*")) == [tmp_path / "folder"]


def test_a_file_from_a_newer_sardonyx_is_refused(path):
    model = affine()
    model.opset_import.append(helper.make_opsetid("ai.sardonyx", 2))
    model.graph.node.append(helper.make_node("Novel", ["y"], ["z"], domain="ai.sardonyx"))
    with pytest.raises(Exception, match="a newer Sardonyx saved it"):
        save(model, path)


@pytest.mark.heavy
def test_a_model_over_two_gigabytes_gets_a_data_file(path):
    count = 2**29 + 8
    model = parse("g (int64[1] i) => (y) { y = Gather(table, i) }")
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[count])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    with path.with_name("table").open("wb") as file:
        file.seek(4 * (count - 1))
        file.write(np.float32(5).tobytes())
    onnx.save(model, path)
    try:
        save(path, path)
        path.with_name("table").unlink()
        assert files(path) == [path.name, f"{path.name}.data"]
        assert run(path, {"i": np.array([-1])})[0].tolist() == [5]
    finally:
        path.with_name(f"{path.name}.data").unlink(missing_ok=True)
