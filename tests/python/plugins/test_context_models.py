"""EPContext models: writing them, and loading them in both runtimes."""

import numpy as np
import onnx
import pytest
from onnx import helper

import sardonyx
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import assert_same, parse, random, reference

# Two compiled pieces, around nodes that stay ONNX.
MIXED = parse(
    """g (float[5] x) => (float[5] y, float[5] again, float[5] x) {
        a = Mul(x, w) b = LeakyRelu<alpha=0.25>(a) c = Sub(b, w) d = Add(a, c)
        y = Identity(d) again = Identity(d)
    }""",
    w=random(5),
)
FEED = {"x": random(5)}


def saving(module, path=None, **entries):
    options = module.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    for key, value in {"file_path": path, **entries}.items():
        if value is not None:
            options.add_session_config_entry(f"ep.context_{key}", str(value))
    return options


def compiler(host, model, provider_options=None, **arguments):
    if not host.names:
        host.register()
    options = host.module.SessionOptions()
    options.add_provider_for_devices(host.devices(), provider_options or {})
    return host.module.ModelCompiler(options, model.SerializeToString(), **arguments)


def operators(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize(("quirks", "readers"), [("", 2), ("drop", 1)])
def test_a_session_saves_what_both_runtimes_load(host, peer_host, tmp_path, quirks, readers):
    onnx.save(MIXED, tmp_path / "model.onnx")
    session = host.session(tmp_path / "model.onnx", options=saving(sardonyx), fallback=True, quirks=quirks)
    assert_same(session.run(None, FEED), reference(MIXED, FEED))

    saved = onnx.load(tmp_path / "model_ctx.onnx")
    assert operators(saved) == ["EPContext", "LeakyRelu", "Sub", "EPContext", "Identity"]
    assert sum("w" in node.input for node in saved.graph.node) == readers
    assert {each.key: each.value for each in saved.metadata_props} == {
        "ep_compatibility_info.probe": "current"
    }
    for each in (host, peer_host):
        loaded = each.session(tmp_path / "model_ctx.onnx", fallback=True, claim="none")
        assert_same(loaded.run(None, FEED), reference(MIXED, FEED))


def test_what_onnxruntime_saves_loads(host, peer_host, journal, tmp_path):
    model = parse("g (float[n] x) => (float[n] y) { a = Mul(x, x) y = Add(a, x) }")
    peer_host.session(model, options=saving(peer_host.module, tmp_path / "saved.onnx"))
    journal.read()
    session = host.session(tmp_path / "saved.onnx")
    assert journal.details("Compile")[0]["nodes"][0]["attributes"]["colour"] == "red"
    assert [(row.op_type, row.provider) for row in session.placement()] == [("EPContext", "probe")]
    assert_same(session.run(None, FEED), reference(model, FEED))


def test_nodes_that_are_not_compiled_survive(host, peer_host):
    model = parse(
        """g (float[n] x, int64 trips) => (y, names, parts) {
            a = Add(x, x) u = Unsqueeze<axes=[0]>(a) s = Softmax(u) shape = Shape(x)
            ones = ConstantOfShape<value=float[1] {1.5}>(shape)
            y = Loop(trips, go, ones) <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] r) {
                d = Identity(c) p = Mul(v, a) r = Div(p, w)
            }>
            parts = SequenceConstruct(s, u)
            names = ai.onnx.ml.LabelEncoder<keys_floats=[1.5], values_strings=["one"]>(ones)
        }""",
        opset=12,
        go=np.bool_(True),
        w=np.float32(3),
    )
    compiled = compiler(host, model).compile_to_bytes()
    loop = next(node for node in onnx.load_from_string(compiled).graph.node if node.op_type == "Loop")
    assert "EPContext" in [node.op_type for node in loop.attribute[0].g.node]
    feed = {**FEED, "trips": np.array(2)}
    expected = sardonyx.InferenceSession(model.SerializeToString()).run(None, feed)
    for each in (host, peer_host):
        # ONNX Runtime crashes if the probe asks who reads a value that a compiled node captures.
        session = each.session(compiled, fallback=True, claim="none", quirks="quiet")
        assert_same(session.run(None, feed), expected)


def test_the_compiler_writes_files_and_streams(host, tmp_path):
    large = parse("g (float[64] x) => (y) { a = Add(x, x) y = Sub(a, w) }", w=random(64))
    made = compiler(
        host, large, external_initializers_file_path="weights", external_initializers_size_threshold=0
    )
    for _ in range(2):
        made.compile_to_file(tmp_path / "out.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.onnx", "weights"]
    feed = {"x": random(64, seed=1)}
    assert_same(host.session(tmp_path / "out.onnx", fallback=True).run(None, feed), reference(large, feed))

    pieces = []
    compiler(host, MIXED).compile_to_stream(pieces.append)
    assert_same(host.session(b"".join(pieces), fallback=True).run(None, FEED), reference(MIXED, FEED))


def test_with_nothing_compiled(host, journal, tmp_path):
    host.session(MIXED, options=saving(sardonyx, tmp_path / "out.onnx"), fallback=True, quirks="unsaved")
    assert "is not written" in journal.log()
    assert not list(tmp_path.iterdir())

    plain = compiler(host, MIXED, {"quirks": "unsaved"}).compile_to_bytes()
    assert_same(reference(onnx.load_from_string(plain), FEED), reference(MIXED, FEED))
    flags = sardonyx.OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED
    with pytest.raises(errors.Fail, match="No provider has compiled"):
        compiler(host, MIXED, {"quirks": "unsaved"}, flags=flags).compile_to_bytes()


def test_no_file_is_lost_or_left_by_mistake(host, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(MIXED, path)
    with pytest.raises(errors.NotImplemented, match="fallback is not allowed"):
        host.session(path, options=saving(sardonyx))
    with pytest.raises(errors.Fail, match="exists already"):
        host.session(MIXED, options=saving(sardonyx, path), fallback=True)
    with pytest.raises(errors.Fail, match="exists already"):
        compiler(host, MIXED, flags=sardonyx.OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS).compile_to_file(
            path
        )
    with pytest.raises(errors.InvalidArgument, match="needs that file"):
        sardonyx.ModelCompiler(sardonyx.SessionOptions(), path).compile_to_file(path)
    with pytest.raises(errors.InvalidArgument, match=r"ep\.context_file_path"):
        host.session(MIXED, options=saving(sardonyx), fallback=True)
    with pytest.raises(errors.InvalidArgument, match="must lie in the compiled model's folder"):
        compiler(host, MIXED, external_initializers_file_path="../weights").compile_to_file(
            tmp_path / "out.onnx"
        )
    assert list(tmp_path.iterdir()) == [path]
    assert onnx.load(path) == MIXED


def test_falling_back_in_a_run_does_not_save_again(host, example_path, tmp_path):
    host.register()
    host.register("example", example_path)
    options = saving(sardonyx, tmp_path / "out.onnx")
    providers = [("probe", {"fail": "Compute"}), "ChainExecutionProvider", "CPUExecutionProvider"]
    session = sardonyx.InferenceSession(MIXED.SerializeToString(), options, providers)
    assert_same(session.run(None, FEED), reference(MIXED, FEED))
    assert "probe" not in session.get_providers()


def test_a_context_needs_its_provider_and_its_types(host):
    compiled = onnx.load_from_string(compiler(host, MIXED).compile_to_bytes())
    with pytest.raises(
        errors.NotImplemented, match="probe has compiled it, and no provider of this session takes it"
    ):
        sardonyx.InferenceSession(compiled.SerializeToString())
    del compiled.graph.value_info[:]
    with pytest.raises(errors.Error, match="Declare it in the graph's value_info"):
        host.session(compiled, fallback=True)


def test_the_plugin_judges_what_it_compiled(host, journal):
    model = parse("g (float[n] x) => (y) { y = Add(x, x) }")
    compiled = onnx.load_from_string(compiler(host, model).compile_to_bytes())
    helper.set_model_props(compiled, {"ep_compatibility_info.probe": "older"})
    host.session(compiled)
    assert "would run it better" in journal.log()
    strict = sardonyx.SessionOptions()
    strict.add_session_config_entry("session.fail_on_suboptimal_compiled_model", "1")
    with pytest.raises(errors.EPFail, match="compiled for 'older'"):
        host.session(compiled, options=strict)
    helper.set_model_props(compiled, {"ep_compatibility_info.probe": "another chip"})
    with pytest.raises(errors.EPFail, match="compiled for 'another chip'"):
        host.session(compiled)


def with_context_file(host, attribute, location):
    """A compiled model whose EPContext node, which lies in a branch, names a file."""
    model = parse(
        """g (float[n] x, bool c) => (y) {
            y = If(c) <then_branch = t () => (float[n] p) { p = Add(x, x) },
                       else_branch = e () => (float[n] q) { q = Neg(x) }>
        }"""
    )
    compiled = onnx.load_from_string(compiler(host, model, {"quirks": "quiet"}).compile_to_bytes())
    branches = [each.g for each in compiled.graph.node[0].attribute]
    (node,) = [node for branch in branches for node in branch.node if node.op_type == "EPContext"]
    if attribute == "ep_cache_context":
        node.attribute.remove(next(each for each in node.attribute if each.name == attribute))
        node.attribute.append(helper.make_attribute("embed_mode", 0))
    node.attribute.append(helper.make_attribute(attribute, location))
    return compiled


@pytest.fixture
def model_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "other").mkdir()
    for each in (tmp_path, folder):
        (each / "context.bin").touch()
    (folder / "link.bin").symlink_to(tmp_path / "context.bin")
    (folder / "linked").symlink_to(tmp_path / "other")
    return folder


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("attribute", ["ep_cache_context", "onnx_model_filename"])
@pytest.mark.parametrize(
    "location", ["../context.bin", "{}/context.bin", "link.bin", "linked/../context.bin"]
)
def test_no_plugin_sees_a_file_outside_the_models_folder(
    host, journal, model_folder, location, attribute, as_bytes
):
    compiled = with_context_file(host, attribute, location.format(model_folder.parent))
    path = model_folder / "compiled.onnx"
    onnx.save(compiled, path)
    options = sardonyx.SessionOptions()
    if as_bytes:
        options.add_session_config_entry("ep.context_file_path", str(path))
    journal.read()
    with pytest.raises(errors.EPFail, match=f"{attribute} .* outside the model's folder"):
        host.session(compiled if as_bytes else path, options=options)
    assert "GetCapability" not in journal.events()


def test_a_context_may_name_a_file_beside_the_model(host, model_folder):
    path = model_folder / "compiled.onnx"
    onnx.save(with_context_file(host, "onnx_model_filename", "context.bin"), path)
    session = host.session(path, fallback=True, quirks="quiet")
    assert_same(session.run(None, {**FEED, "c": np.array(True)}), [FEED["x"] * 2])
