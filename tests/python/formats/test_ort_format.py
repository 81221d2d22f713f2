"""ONNX Runtime's .ort files."""

import contextlib
import pickle
import shutil
import struct

import flatbuffers
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import sardonyx
from peer_files import LEVELS, STORED, filters, saved_by_peer
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import assert_same, node_model, parse, peer, random

FORMAT = "session.load_model_format"
FEED = {"x": random(3, 40), "trips": np.array(3)}


def sample():
    """It has every kind of attribute and of initializer, and subgraphs with their own."""
    model = parse(
        """g (float[batch, 40] x, int64 trips, float[40] shift) => (float[batch, 40] y, string[2] names,
                                                                    seq(float[batch, 20]) halves) {
            product = MatMul(x, weights)
            biased = Add(product, shift)
            leaky = LeakyRelu<alpha = 0.25>(biased)
            scaled = ai.onnx.ml.Scaler<offset = [0.5], scale = [2.0]>(leaky)
            looped = Loop<body = body (int64 i, bool go, float[batch, 40] v) => (bool on, float[batch, 40] w)
                    <float step = {0.5}> {
                on = Identity(go)
                moved = Mul(v, step)
                w = Add(moved, sparse)
            }>(trips, "", scaled)
            shape = Shape(x)
            ones = ConstantOfShape<value = float[1] {1.5}>(shape)
            y = Sum(looped, ones)
            chosen = Gather(words, trips)
            listed = Expand(chosen, two)
            names = ai.onnx.ml.LabelEncoder<keys_strings = ["d", ""], values_strings = ["D", "none"]>(listed)
            left, right = Split<axis = 1, num_outputs = 2>(y)
            padded = Pad<mode = "edge">(left, nothing)
            halves = SequenceConstruct(padded, right)
        }""",
        opset=18,
        weights=random(40, 40),
        shift=random(40),
        words=np.array(["a", "", "ü", "d"], object),
        two=np.array([2]),
        nothing=np.zeros(4, np.int64),
    )
    values, indices = numpy_helper.from_array(random(2), "sparse"), numpy_helper.from_array(np.array([3, 17]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [40]))
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 2**40
    model.doc_string, model.graph.doc_string = "A model.", "A graph."
    helper.set_model_props(model, {"labels": "a,b", "empty": ""})
    return model


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return saved_by_peer(sample(), tmp_path_factory.mktemp("ort") / "sample.ort")


def options_with(**config):
    options = sardonyx.SessionOptions()
    options.intra_op_num_threads = 1
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    return options


def interface(session):
    groups = session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()
    return [[(value.name, value.type, value.shape) for value in group] for group in groups]


@pytest.mark.parametrize("level", LEVELS)
def test_results_from_a_path_and_from_memory(level, tmp_path):
    saved = saved_by_peer(sample(), tmp_path / "sample.ort", level)
    for source in (saved, saved.read_bytes(), shutil.copy(saved, tmp_path / "other name.bin")):
        session = sardonyx.InferenceSession(source)
        for feed in (FEED, FEED | {"shift": random(40, seed=1)}):
            assert_same(session.run(None, feed), peer(sample(), feed))


def test_interface_and_metadata(path):
    ours, theirs = sardonyx.InferenceSession(path), onnxruntime.InferenceSession(path)
    assert interface(ours) == interface(theirs)
    fields = "producer_name graph_name domain description graph_description version custom_metadata_map"
    for field in fields.split():
        assert getattr(ours.get_modelmeta(), field) == getattr(theirs.get_modelmeta(), field), field
    assert ours.get_modelmeta().custom_metadata_map == {"labels": "a,b", "empty": ""}


def test_session_options_apply(path):
    options = options_with()
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
    weights = random(40, 40, seed=1)
    options.add_initializer("weights", given := sardonyx.OrtValue.ortvalue_from_numpy(weights))
    session = sardonyx.InferenceSession(path, options)
    assert session.get_inputs()[0].shape == [3, 40]
    changed = sample()
    changed.graph.initializer[0].CopyFrom(numpy_helper.from_array(given.numpy(), "weights"))
    assert_same(session.run(None, FEED), peer(changed, FEED))


def test_it_is_pickled_and_saved_as_onnx(path, tmp_path):
    options = options_with()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = pickle.loads(pickle.dumps(sardonyx.InferenceSession(path, options)))
    expected = peer(sample(), FEED)
    assert_same(session.run(None, FEED), expected)
    assert_same(peer(onnx.load(tmp_path / "saved.onnx"), FEED), expected)


def test_maps(tmp_path):
    text = """g (map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 7]>(row)
    }"""
    session = sardonyx.InferenceSession(saved_by_peer(parse(text), tmp_path / "maps.ort"))
    assert session.run(None, {"x": {"b": 2.0}}) == [[{4: 0.0, 7: 2.0}]]


@pytest.mark.parametrize("name", ["bool", "float16", "double", "uint16", "float8e4m3fn", "int4"])
def test_element_types(name, tmp_path):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name.upper()))
    weights = (np.arange(5001) % 5).astype(dtype)
    op, inputs = ("DequantizeLinear", [weights, np.float32(2)]) if name == "int4" else ("Cast", [weights])
    model, feed = node_model(op, inputs, constant=[0], **({} if name == "int4" else {"to": 1}))
    saved = saved_by_peer(model, tmp_path / "types.ort", "none")
    assert_same(sardonyx.InferenceSession(saved).run(None, feed), peer(model, feed))


def test_saved_runtime_optimizations(tmp_path):
    text = "g (float[1, 3, 6, 6] x) => (float[1, 4, 4, 4] y) { c = Conv(x, w) y = Relu(c) }"
    model, feed = parse(text, w=filters(4, 3, 3, 3)), {"x": random(1, 3, 6, 6)}
    saved = saved_by_peer(model, tmp_path / "m.ort", **{"optimization.minimal_build_optimizations": "save"})
    assert b"ConvActivationFusion" in saved.read_bytes()
    assert_same(sardonyx.InferenceSession(saved).run(None, feed), peer(model, feed))


@pytest.mark.parametrize("version", range(1, 7))
def test_each_version_of_the_format(version):
    source, feed = onnx.load(STORED / "source.onnx"), {"x": random(2, 3, 12, 16)}
    session = sardonyx.InferenceSession(STORED / f"version-{version}.ort")
    assert_same(session.run(None, feed), peer(source, feed))


def test_a_newer_version_is_refused(path):
    content = path.read_bytes()
    assert content.endswith(b"\x01\0\0\x006\0\0\0")
    with pytest.raises(errors.NotImplemented, match=r"version 7 of the \.ort format.*Upgrade"):
        sardonyx.InferenceSession(content[:-4] + b"7\0\0\0")


def test_the_stated_format_must_be_right(path):
    contents = {"ORT": path.read_bytes(), "ONNX": sample().SerializeToString()}
    for stated in contents:
        for actual, content in contents.items():
            message = f"is '{stated}', but the format is '{actual}'"
            with (
                contextlib.nullcontext() if stated == actual else pytest.raises(sardonyx.Error, match=message)
            ):
                sardonyx.InferenceSession(content, options_with(**{FORMAT: stated}))


def test_a_producers_name_is_no_file_identifier():
    model = sample()
    model.producer_name = "ORTModule"
    assert model.SerializeToString()[4:8] == b"ORTM"
    assert sardonyx.InferenceSession(model.SerializeToString()).get_modelmeta().producer_name == "ORTModule"


def test_every_truncated_file_is_refused(path):
    # The last two bytes are padding.
    content = path.read_bytes()[:-2]
    for size in {*range(8, 64), *range(64, len(content), 97), *range(len(content) - 32, len(content))}:
        with pytest.raises(errors.InvalidProtobuf, match=rf"\.ort model, but is truncated .* {size} bytes"):
            sardonyx.InferenceSession(content[:size])


def test_a_corrupted_file_loads_or_gives_a_clear_error(tmp_path):
    content = saved_by_peer(sample(), tmp_path / "sample.ort", "none").read_bytes()
    weights = content.index(random(40, 40).tobytes())
    places = np.r_[0:weights:4, weights + 6400 : len(content) : 4]
    generator = np.random.default_rng(0)
    options = options_with(**{"session.memory_limit_bytes": "16000000"})
    damaged = 0
    for place in generator.choice(places, 1500):
        (old,) = struct.unpack_from("<I", content, place)
        word = generator.choice([0, 1, 4, 2**31, 2**32 - 4, old + 1, old + 4, old ^ 2**16, len(content)])
        try:
            sardonyx.InferenceSession(
                content[:place] + struct.pack("<I", word % 2**32) + content[place + 4 :], options
            )
        except sardonyx.Error as error:
            message = str(error)
            damaged += "truncated or damaged" in message
            assert message.startswith(("The given data ", "Cannot load ")), message
    assert damaged > 300


def nested_branches(depth, width):
    """A file in which the nodes of each graph are all one node, whose subgraph is the next."""
    builder = flatbuffers.Builder()

    def table(offsets, numbers=()):
        builder.StartObject(13)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in numbers:
            builder.PrependInt32Slot(field, number, 0)
        return builder.EndObject()

    def vector(items):
        builder.StartVector(4, len(items), 4)
        for item in items:
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    graph = table({})
    for _ in range(depth):
        attribute = table({7: graph}, [(2, onnx.AttributeProto.GRAPH)])
        graph = table({2: vector([table({10: vector([attribute])})] * width)})
    builder.Finish(table({0: builder.CreateString("6"), 1: table({7: graph})}), b"ORTM")
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("depth", "width", "message"), [(40, 8, "refer to each other too often"), (2000, 1, "nest deeper")]
)
def test_a_small_file_cannot_unfold_without_end(depth, width, message):
    with pytest.raises(sardonyx.Error, match=message):
        sardonyx.InferenceSession(nested_branches(depth, width))
