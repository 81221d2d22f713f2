"""What a saved model holds. test_saved_files.py has how it gets to the disk."""

import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import sardonyx
from random_graphs.steps import random_case
from session.saving import DATA_FILE, FEED, LEAST_BYTES, affine, files, run, save
from support import LEVELS, OPTIMIZED, PLAIN, assert_same, node_model, operators, parse, random

STORED = Path(__file__).parents[1] / "stored/0.1.0/models"


def interface(session):
    values = session.get_inputs() + session.get_overridable_initializers() + session.get_outputs()
    return [(value.name, value.type, value.shape) for value in values]


def peer_session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def saved_operators(path):
    return [node.op_type for node in nodes_of(onnx.load(path).graph)]


def check_round_trip(model, path, *feeds, tolerance=1e-5):
    """The saved file, and that file saved again, give the model's bits, and ONNX Runtime agrees."""
    for level in (PLAIN, OPTIMIZED):
        original = save(model, path, level=level)
        for _ in range(2):
            saved, peer = onnx.load(path), peer_session(path)
            assert (saved.ir_version, saved.opset_import) == (model.ir_version, model.opset_import)
            assert operators(saved) == operators(model)
            loaded = save(path, path, level=level)
            assert interface(loaded) == interface(original)
            for feed in feeds:
                expected = original.run(None, feed)
                assert_same(loaded.run(None, feed), expected, 0)
                assert_same(peer.run(None, feed), expected, tolerance)


@pytest.mark.parametrize("level", LEVELS.__members__.values())
def test_a_model_with_nothing_to_fold_stays_as_it_is(path, level):
    model = affine()
    model.producer_name, model.doc_string, model.model_version = "me", "about", 7
    helper.set_model_props(model, {"labels": "a,b"})
    model.graph.node[0].name, model.graph.node[0].doc_string = "first", "a node"
    model.graph.initializer[0].doc_string = "a weight"
    model = onnx.shape_inference.infer_shapes(model)
    save(model, path, level=level)
    assert onnx.load(path) == model
    assert files(path) == [path.name]


FOLDABLE = """g (float[N, 64] x) => (float[N, 64] y) {
    two = Constant <value_float = 2.0> ()
    half = Constant <value = float {0.5}> ()
    turned = Transpose(w)
    left, right = Split <axis = 1, num_outputs = 2> (turned)
    swapped = Concat <axis = 1> (right, left)
    scale = Add(two, half)
    scaled = Mul(swapped, scale)
    dead = Add(x, unused)
    y = MatMul(x, scaled)
}"""


def foldable():
    return onnx.shape_inference.infer_shapes(parse(FOLDABLE, w=random(64, 64), unused=random(64)))


def test_constants_are_folded_and_dead_nodes_dropped(path):
    check_round_trip(foldable(), path, FEED)
    graph = onnx.load(path).graph
    assert saved_operators(path) == ["MatMul"]
    assert [value.name for value in (*graph.initializer, *graph.value_info)] == ["scaled", "scaled"]
    onnx.checker.check_model(path, full_check=True)


def test_folding_can_be_switched_off(path):
    save(foldable(), path, {"optimization.disable_specified_optimizers": "ConstantFolding"})
    assert "Transpose" in saved_operators(path)
    save(foldable(), path, level=PLAIN)
    assert "Transpose" in saved_operators(path)


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("v = DequantizeLinear(w, s)", {"w": (9 * random(64, 2)).astype(np.int8), "s": np.float32(0.1)}),
        ("v = Cast <to = 1> (w)", {"w": random(64, 64, dtype=np.float16)}),
        ("v = Expand(w, s)", {"w": random(64), "s": np.int64([64, 64])}),
        ("t = Transpose(w) v = MatMul(x, w) v2 = MatMul(v, t)", {"w": random(64, 64)}),
        ("t = Identity(w) v = MatMul(x, w) v2 = MatMul(v, t)", {"w": random(64, 64)}),
    ],
    ids=["quantised", "halves", "inflated", "tied", "repeated"],
)
def test_weights_keep_their_type_and_size(path, body, weights):
    last = "y = Neg(v2)" if "v2" in body else "y = MatMul(x, v)"
    model = parse(f"g (float[N, 64] x) => (float[N, M] y) {{ {body} {last} }}", **weights)
    check_round_trip(model, path, FEED, tolerance=0.02 if "Dequantize" in body else 1e-5)
    assert onnx.load(path) == model


def test_halves_stay_halves_and_are_not_rounded_early(path):
    model = parse(
        """g (float16[2] x) => (float16[2] y) {
            flat = Reshape(big, shape)
            sum = Add(flat, flat)
            y = Mul(x, sum)
        }""",
        big=np.float16([[40000, 1]]),
        shape=np.int64([2]),
    )
    feed = {"x": np.float16([0.5, 1])}
    expected = save(model, path).run(None, feed)
    assert saved_operators(path) == ["Add", "Mul"]
    assert [tensor.data_type for tensor in onnx.load(path).graph.initializer] == [onnx.TensorProto.FLOAT16]
    assert_same(run(path, feed), expected, 0)


def test_shapes_and_random_numbers_are_not_constants(path):
    model = parse(
        """g (float[2, 3] a, float[N, 3] b) => (s, noise) {
            target = Shape(b)
            y = Reshape(a, target)
            s = Shape(y)
            noise = RandomUniformLike(w)
        }""",
        w=random(2),
    )
    save(model, path)
    assert saved_operators(path) == ["Shape", "Reshape", "Shape", "RandomUniformLike"]
    assert peer_session(path).run(["s"], {"a": random(2, 3), "b": random(0, 3)})[0].tolist() == [2, 3]


@pytest.mark.parametrize("ir_version", [3, 10])
def test_folding_in_subgraphs_and_old_ir_versions(path, ir_version):
    model = parse(
        """g (float[2] x, bool c) => (float[2] y, float[2] k) {
            k = Neg(w)
            y = If(c) <then_branch = t () => (float[2] r) { e = Exp(k) r = Add(x, e) },
                       else_branch = f () => (float[2] q) { q = Abs(v) }>
        }""",
        opset=8,
        w=random(2),
        v=random(2, seed=1),
    )
    model.ir_version = ir_version
    if ir_version < 4:
        model.graph.input.extend(helper.make_tensor_value_info(name, 1, [2]) for name in "wv")
    check_round_trip(model, path, *({"x": random(2), "c": np.array(c)} for c in (True, False)))
    assert set(saved_operators(path)) - {"Constant"} == {"If", "Add"}
    assert [tensor.name for tensor in onnx.load(path).graph.initializer] == ["k"]
    onnx.checker.check_model(path, full_check=True)


def test_a_subgraph_that_hides_a_constant(path):
    model = parse(
        """g (float[2] x, int64 n) => (float[2] y) {
            start = Add(x, w)
            y = Loop(n, "", start) <body = b (int64 i, bool go, float[2] w) => (bool on, float[2] next) {
                on = Identity(go)
                next = Neg(w)
            }>
        }""",
        w=random(2),
    )
    check_round_trip(model, path, {"x": random(2, seed=1), "n": np.array(3)})


def test_functions_and_attributes_bring_their_external_data_along(tmp_path, path):
    model = parse("g (float[N, 64] x) => (float[N, 64] y) { k = Constant() f = my.Scale(x) y = Add(f, k) }")
    model.graph.node[0].attribute.append(helper.make_attribute("value", numpy_helper.from_array(random(64))))
    weight = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(random(64, 64)))
    body = [weight, helper.make_node("MatMul", ["a", "w"], ["b"])]
    model.functions.append(helper.make_function("my", "Scale", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("my", 1))
    expected = run(model.SerializeToString(), FEED)
    source = tmp_path / "source/model.onnx"
    source.parent.mkdir()
    onnx.save(model, source, save_as_external_data=True, size_threshold=0, convert_attribute=True)
    assert source.stat().st_size < 1000
    save(source, path, level=PLAIN)
    save(source, path.with_name("pair.onnx"), {DATA_FILE: "weights"})
    shutil.rmtree(source.parent)
    for saved in (path, path.with_name("pair.onnx")):
        assert_same(run(saved, FEED), expected, 0)
        assert_same(peer_session(saved).run(None, FEED), expected)


def test_sparse_initializers_stay_sparse(path):
    model = parse("g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }")
    for name in ("unused", "w"):
        values, indices = numpy_helper.from_array(random(2), name), numpy_helper.from_array(np.int64([1, 70]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [64, 64]))
    check_round_trip(model, path, FEED)
    assert list(onnx.load(path).graph.sparse_initializer) == [model.graph.sparse_initializer[1]]


def test_shapes_stay_out_of_the_data_file(path):
    model = parse("g (float[2, 3] x) => (float[3, 2] y) { y = Reshape(x, shape) }", shape=np.int64([3, 2]))
    save(model, path, {DATA_FILE: "weights", LEAST_BYTES: "0"})
    assert peer_session(path).run(None, {"x": random(2, 3)})[0].shape == (3, 2)


def test_fixed_dimensions_and_given_weights_are_saved(path):
    options = sardonyx.SessionOptions()
    options.add_free_dimension_override_by_name("N", 3)
    options.add_initializer("w", sardonyx.OrtValue.ortvalue_from_numpy(random(64, 64, seed=5)))
    original = save(foldable(), path, options=options)
    assert interface(sardonyx.InferenceSession(path)) == interface(original)
    assert peer_session(path).get_inputs()[0].shape == [3, 64]
    assert_same(peer_session(path).run(None, FEED), original.run(None, FEED))


def test_a_graph_in_two_parts(path):
    model, rest = foldable(), onnx.ModelProto()
    expected = run(model.SerializeToString(), FEED)
    rest.graph.node.extend(model.graph.node[4:])
    del model.graph.node[4:]
    save(model.SerializeToString() + rest.SerializeToString(), path)
    assert saved_operators(path) == ["MatMul"]
    assert_same(run(path, FEED), expected, 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of the reference, on empty tensors.
@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_with_some_inputs_made_constant(path, seed):
    model, feeds, outputs = random_case(seed)
    feed = dict(feeds[0])
    for value in model.graph.input[seed % 2 :: 2]:
        model.graph.initializer.append(numpy_helper.from_array(feed.pop(value.name), value.name))
        model.graph.input.remove(value)
    save(model, path)
    for actual, value in zip(run(path, feed), outputs, strict=True):
        tolerance = 0 if value.exact else value.precision * value.scale
        np.testing.assert_allclose(actual, value.arrays[0], rtol=0, atol=tolerance, strict=True)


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
    model = parse("g (float[2] x, float[2] w) => (y) { n = Neg(w) y = Add(x, n) }", w=random(2))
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


def test_a_file_from_a_newer_sardonyx_is_refused(path):
    model = affine()
    model.opset_import.append(helper.make_opsetid("ai.sardonyx", 2))
    model.graph.node.append(helper.make_node("Novel", ["y"], ["z"], domain="ai.sardonyx"))
    with pytest.raises(Exception, match="a newer Sardonyx saved it"):
        save(model, path)


def test_a_model_of_our_old_format_is_never_passed_off_as_portable(path, capfd):
    stored = STORED / "Linear-1.onnx"
    with pytest.raises(sardonyx.NotImplemented, match="Save from the original model"):
        save(stored, path)
    assert not path.exists()
    shutil.copy(stored, path)
    save(path, path)
    assert "is left as it is" in capfd.readouterr().err
    assert path.read_bytes() == stored.read_bytes()


def test_all_nodes_share_one_allowance_of_work(path):
    """A product is 2^29 units of work, and the allowance 4e9 and 200 for each byte of the constant."""
    products = " ".join(f"m{i + 1} = MatMul(m{i}, m{i})" for i in range(10))
    model = parse(f"g (float x) => (y) {{ {products} y = Add(x, m10) }}", m0=np.eye(1024, dtype=np.float32))
    save(model, path)
    assert saved_operators(path) == ["MatMul", "MatMul", "Add"]
    assert_same(run(path, {"x": np.array(1, np.float32)}), [np.eye(1024, dtype=np.float32) + 1], 0)
