"""Custom operators. A test that takes `runtime` holds for ONNX Runtime too."""

import copy
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import sardonyx
from sardonyx import _native
from sardonyx._measure.runtimes import Runtime
from sardonyx._options import engine_options
from support import assert_same, parse, random, reference

ONE = np.float32([1])


class Loader:
    def __init__(self, module, library):
        self.module, self.library = module, library

    def options(self, **config):
        options = self.module.SessionOptions()
        options.log_severity_level = 4
        for key, value in config.items():
            options.add_session_config_entry(f"probe.{key}", value)
        options.register_custom_ops_library(str(self.library))
        return options

    def session(self, model, **config):
        model = probing(model) if isinstance(model, str) else model
        return self.module.InferenceSession(model.SerializeToString(), self.options(**config))

    def run(self, model, **feed):
        return self.session(model).run(None, feed)


def probing(text, version=1, **constants):
    model = parse(text, **constants)
    if version:
        model.opset_import.append(helper.make_opsetid("probe", version))
    return model


@pytest.fixture(scope="module")
def ours(operators_path):
    return Loader(sardonyx, operators_path)


@pytest.fixture(scope="module", params=["sardonyx", "onnxruntime"])
def runtime(request, ours, tmp_path_factory):
    if request.param == "sardonyx":
        return ours
    # A loaded library remembers one runtime's API.
    library = shutil.copy(ours.library, tmp_path_factory.mktemp("operators"))
    return Loader(Runtime.named("onnxruntime").module, library)


def optimized_graph(loader, model):
    return _native.print_optimized_graph(model.SerializeToString(), engine_options(loader.options()))


def test_a_kernel_learns_about_its_node(runtime):
    model = probing(
        """g (float[n, 3] x) => (string[1] y) {
            [me] y = probe.Describe <i = 7, f = 0.5, s = "text", is = [1, 2], fs = [1.5]> (x, c) }""",
        c=np.full(1000, 42),
    )
    model.graph.node[0].attribute.append(
        helper.make_attribute("t", numpy_helper.from_array(np.float32([1, 9])))
    )
    (said,) = runtime.session(model, entry="set").run(None, {"x": random(2, 3)})
    assert said.tolist() == [
        (
            "node=me op=probe.Describe since=1 i=7 f=0.5 s=text is=1,2, fs=1.5, t=9 missing=error1 "
            "mistyped=error1 entry=set x:1:-1,3, c:7:1000, beyond=error2 y:8 42"
        )
    ]


def test_the_overload_follows_from_the_types(runtime):
    text = (
        "g (float[1] x, string[1] s) => (int64[1] a, int64[1] b) { a = probe.TypeOf(x) b = probe.TypeOf(s) }"
    )
    assert np.ravel(runtime.run(text, x=ONE, s=np.array(["a"]))).tolist() == [1, 8]


@pytest.mark.parametrize(("opset", "form"), [(2, 2), (3, 2), (4, 4), (9, 4), (None, 4)])
def test_the_overload_follows_from_the_opset(ours, opset, form):
    assert ours.run(probing("g (float[1] x) => (int64[1] y) { y = probe.Form(x) }", opset), x=ONE) == [form]


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("double", random(2, 3, dtype=np.float64)),
        ("float16", random(2, 3, dtype=np.float16)),
        ("string", np.array([["a", "", "żółw" * 20]], object)),
        ("bool", np.zeros((0, 3), bool)),
    ],
)
def test_an_output_of_any_type_has_the_inputs(runtime, name, x):
    text = f"g ({name}[n, 3] x) => ({name}[n, 3] y) {{ a = probe.Copy(x) y = probe.Copy(a) }}"
    assert_same(runtime.run(text, x=x), [x])


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_an_input_declared_without_axes_takes_any_shape(runtime, shape):
    session = runtime.session("g (float x) => (float y) { a = Identity(x) y = probe.Copy(a) }")
    assert session.get_inputs()[0].shape == []
    assert_same(session.run(None, {"x": random(*shape)}), [random(*shape)])


def test_elements_narrower_than_a_byte_are_packed(ours):
    x = np.array([1, -2, 7], ml_dtypes.int4)
    assert_same(ours.run("g (int4[n] x) => (int4[n] y) { y = probe.Copy(x) }", x=x), [x])


def test_outputs_of_mixed_types_have_those_that_the_model_declares(runtime):
    text = """g (float[n] x, int64[n] i) => (int64[n] y, float[n] z) <int64[n] a> {
        a, z = probe.Reverse(x, i) y = Neg(a) }"""
    x, i = random(3), np.arange(3)
    assert_same(runtime.run(text, x=x, i=i), [-i, x])


@pytest.mark.parametrize(("inputs", "mask"), [("x", 1), ("x, x", 3), ("x, , x", 5)])
def test_optional_values_may_be_left_out(runtime, inputs, mask):
    assert runtime.run(f"g (float[1] x) => (int64[1] y) {{ y = probe.Given({inputs}) }}", x=ONE) == [mask]
    both = f"g (float[1] x) => (int64[1] y, int64[1] z) {{ y, z = probe.Given({inputs}) }}"
    assert runtime.run(both, x=ONE) == [mask, mask]


def test_members_newer_than_the_operator_are_not_read(runtime):
    assert runtime.run("g (float[1] x) => (int64[1] y) { y = probe.Old(x) }", x=ONE) == [13]


def test_it_runs_in_loops_and_functions(runtime):
    model = probing(
        """g (float[2] x) => (float[2] y) { y = Loop(n, , x) <body = b (int64 i, bool c, float[2] a)
            => (bool d, float[2] b) { d = Identity(c) b = local.Fourth(a) }> }""",
        n=np.int64(2),
    )
    function = """<domain: "local", opset_import: ["probe": 1]>
        Fourth (a) => (c) { b = probe.Square(a) c = probe.Square(b) }"""
    model.functions.append(onnx.parser.parse_function(function))
    model.opset_import.append(helper.make_opsetid("local", 1))
    assert_same(runtime.run(model, x=np.float32([2, -1])), [np.float32([2**16, 1])])


def test_callers_and_the_kernels_own_threads_run_side_by_side(ours):
    session = ours.session("g (float[n] x) => (float[n] y) { y = probe.Square(x) }")
    inputs = [random(n) for n in (0, 1, 6, 7, 8, 10_000)] * 10
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs)), [x * x for x in inputs])


COUNTING = "g () => (int64[1] a, int64[1] b) { a = probe.Count(c) b = probe.Count(c) }"


def assert_counts_every_call(session):
    counts = np.ravel([session.run(None, {}) for _ in range(3)])
    assert sorted(counts - counts.min()) == list(range(6))


def test_it_is_never_folded_or_merged(ours):
    assert_counts_every_call(ours.session(probing(COUNTING, c=ONE)))


def test_nor_when_the_model_is_saved(ours, tmp_path):
    options = ours.options()
    options.optimized_model_filepath = tmp_path / "saved.onnx"
    sardonyx.InferenceSession(probing(COUNTING, c=ONE).SerializeToString(), options)
    assert_counts_every_call(ours.session(onnx.load(tmp_path / "saved.onnx")))


def test_sessions_of_one_file_have_kernels_of_their_own(ours, tmp_path):
    onnx.save(probing("g (float[1] x) => (int64[1] y) { y = probe.Age(x) }"), tmp_path / "model.onnx")
    options = ours.options()
    first, second = (sardonyx.InferenceSession(tmp_path / "model.onnx", options) for _ in range(2))
    assert [each.run(None, {"x": ONE})[0].item() for each in (first, first, second)] == [1, 2, 1]
    with pytest.raises(sardonyx.NotImplemented, match=r"Age \(probe, opset 1\)[\s\S]*Register the library"):
        sardonyx.InferenceSession(tmp_path / "model.onnx")


def test_a_seed_gives_it_no_attribute(ours):
    sardonyx.set_seed(1)
    try:
        printed = optimized_graph(ours, probing(COUNTING, c=ONE))
    finally:
        sardonyx.set_seed(None)
    assert printed.count("probe::Count") == 2
    assert "seed" not in printed


@pytest.mark.parametrize(
    ("domain", "op"), [("", "Relu"), ("com.microsoft", "Gelu"), ("my.microsoft", "Gelu")]
)
def test_no_rule_takes_it_for_its_namesake(ours, domain, op):
    model = probing("g (float[n, 8] x) => (float[n, 8] y) { p = MatMul(x, w) y = Relu(p) }", w=random(8, 8))
    model.graph.node[1].domain, model.graph.node[1].op_type = domain, op
    x = random(4, 8)
    assert_same(ours.session(model, domain=domain).run(None, {"x": x}), [x @ random(8, 8)])


def announcing(how):
    return probing(
        f"""g (float[n, 3] x, float[n, 3] z) => (float[n, 3] y, int64[2] s) {{
            a = probe.Announced <announce = "{how}"> (z) b = Neg(a) y = Add(b, x) s = Shape(a) }}"""
    )


def test_an_announced_shape_reaches_the_optimiser(ours):
    assert "float[n, 3] = probe::Announced" in optimized_graph(ours, announcing("right"))


@pytest.mark.parametrize("how", ["right", "failing"])
def test_results_do_not_depend_on_what_is_announced(ours, how):
    session = ours.session(announcing(how))
    for rows in (4, 1):
        x, z = random(4, 3), random(rows, 3, seed=1)
        assert_same(session.run(None, {"x": x, "z": z}), [x - z, np.int64([rows, 3])])


@pytest.mark.parametrize(
    "text",
    [
        '{ a = probe.Announced <announce = "wrong"> (x) y = Softmax(a) s = Shape(a) }',
        "<float[p, q, r] a> { a = probe.Copy(x) y = Softmax(a) s = Shape(a) }",
    ],
    ids=["by the library", "by the model"],
)
def test_a_wrong_announcement_costs_only_another_load(ours, tmp_path, text):
    x = random(2, 3)
    expected = reference(parse("g (float[n, 3] x) => (y, s) { y = Softmax(x) s = Shape(x) }"), {"x": x})
    onnx.save(probing(f"g (float[n, 3] x) => (float[n, m] y, int64[k] s) {text}"), tmp_path / "model.onnx")
    session = sardonyx.InferenceSession(tmp_path / "model.onnx", ours.options())
    (tmp_path / "model.onnx").unlink()
    assert_same(session.run(None, {"x": x}), expected)


@pytest.mark.parametrize("width", ["3", "m"], ids=["at load", "in a run"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Add(a, z)", lambda x: 2 * x),
        ("y = MatMul(a, w)", lambda x: x @ random(3, 4)),
        ("b = Neg(a) s = Shape <start = 1> (b) y = ConstantOfShape(s)", lambda _: np.zeros(3, np.float32)),
    ],
    ids=["sum", "product", "only its shape"],
)
def test_a_wrong_announcement_is_not_held_against_the_model(runtime, width, body, expected):
    text = f"""g (float[n, 3] x, float[n, {width}] z) => (y) {{
        a = probe.Announced <announce = "wrong"> (x) {body} }}"""
    x = random(2, 3)
    assert_same(runtime.run(probing(text, w=random(3, 4)), x=x, z=x), [expected(x)])


def test_a_declared_rank_reaches_the_optimiser(ours):
    model = probing("g (float[n, 3] x) => (y) <float[5, 5] a> { a = probe.Copy(x) s = Shape(a) y = Size(s) }")
    assert "Shape" not in optimized_graph(ours, model)


def test_it_writes_to_a_bound_output(ours):
    session = ours.session("g (float[n] x) => (float[n] y) { y = probe.Square(x) }")
    x, y = random(64), np.zeros(64, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", sardonyx.OrtValue.ortvalue_from_numpy(y))
    session.run_with_iobinding(binding)
    assert_same(y, x * x)


def test_the_cpu_runs_it_beside_a_plugin(ours, host, example_path):
    host.register("example", example_path)
    model = probing("g (float[n] x) => (float[n] y) { a = Neg(x) b = probe.Square(a) y = Neg(b) }")
    session = host.session(model, "ChainExecutionProvider", options=ours.options(), fallback=True)
    assert [row.op_type for row in session.placement() if row.provider == "CPUExecutionProvider"] == [
        "Square"
    ]
    assert_same(session.run(None, {"x": random(5)}), [-(random(5) ** 2)])


def test_options_and_sessions_can_be_copied_and_pickled(ours, tmp_path, monkeypatch):
    monkeypatch.chdir(ours.library.parent)
    options = sardonyx.SessionOptions()
    earlier = copy.copy(options)
    options.register_custom_ops_library(ours.library.name)
    monkeypatch.chdir(tmp_path)
    model = probing("g (float[n] x) => (float[n] y) { y = probe.Square(x) }").SerializeToString()
    session = pickle.loads(pickle.dumps(sardonyx.InferenceSession(model, options)))
    assert session.run(None, {"x": ONE * 3}) == [9]
    with pytest.raises(sardonyx.NotImplemented):
        sardonyx.InferenceSession(model, earlier)


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("status", sardonyx.InvalidArgument, "It is not positive"),
        ("exception", sardonyx.RuntimeException, "It is not positive"),
        ("no_output", sardonyx.Fail, "did not make the output 'y'"),
        ("negative_size", sardonyx.Fail, r"cannot have the shape \[-3\]"),
        ("two_shapes", sardonyx.Fail, r"has the shape \[1\] already"),
    ],
)
def test_a_failed_run_names_the_node_and_leaves_the_session_usable(ours, how, error, message):
    session = ours.session(
        f'g (float[1] x) => (float[1] y) {{ [me] y = probe.Misbehave <how = "{how}"> (x) }}'
    )
    with pytest.raises(error, match=f"Misbehave node 'me'.*{message}"):
        session.run(None, {"x": -ONE})
    assert session.run(None, {"x": ONE}) == [1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('y = probe.Misbehave <how = "at_creation"> (x)', "It cannot be created"),
        ("y = probe.TypeOf(i)", r"no such form.* \(float\) -> \(int64\), \(string\) -> \(int64\)"),
        ("y = probe.Given(x, x, x, x)", r"\(float, \[float\], \[float\]\) -> \(int64, \[int64\]\)"),
        ("y = probe.Given(, x)", "no such form"),
        ("y, z = probe.Square(x)", "no such form of it, with 2 outputs"),
        ("s = SequenceConstruct(x) y = probe.Copy(s)", "no such form"),
        ("a = probe.Reverse(x) y = Neg(a)", "'a' is not known. Declare it in the graph's value_info"),
        ("y = probe.Form(x)", "does not have it at opset 1 of 'probe'"),
        ("y = probe.Elsewhere(x)", "only for CUDAExecutionProvider"),
    ],
)
def test_a_node_that_the_library_cannot_run_is_refused_at_load(ours, body, message):
    with pytest.raises(sardonyx.Fail, match=message):
        ours.session(f"g (float[1] x, int64[1] i) => (y) {{ {body} }}")


def test_a_library_that_cannot_be_registered_says_why(ours, example_path, tmp_path):
    (tmp_path / "text.so").write_text("text")
    (tmp_path / "short.so").write_bytes(ours.library.read_bytes()[:5000])
    options = sardonyx.SessionOptions()
    options.add_session_config_entry("probe.refuse", "1")
    for path, message in [
        (tmp_path / "absent.so", "no such file"),
        (tmp_path, "not a file"),
        (tmp_path / "text.so", "not a shared library"),
        (tmp_path / "short.so", "cut short"),
        (example_path, "does not export RegisterCustomOps"),
        (ours.library, "its RegisterCustomOps failed: It was told to refuse"),
    ]:
        with pytest.raises(sardonyx.Fail, match=f"{path.name}.*{message}"):
            options.register_custom_ops_library(path)
    with pytest.raises(sardonyx.NotImplemented):
        sardonyx.InferenceSession(probing(COUNTING, c=ONE).SerializeToString(), options)


def test_a_session_with_custom_operators_goes_past_the_cache(ours, tmp_path):
    model = probing("g (float[n, 3] x) => (string[1] y) { y = probe.Describe (x, c) }", c=np.full(1000, 42))
    options = ours.options(entry="set")
    options.add_session_config_entry("session.cache_dir", str(tmp_path))
    feed = {"x": random(2, 3)}
    for _ in range(2):
        session = sardonyx.InferenceSession(model.SerializeToString(), options)
        assert_same(session.run(None, feed), ours.session(model, entry="set").run(None, feed))
    assert list(tmp_path.glob("*/*")) == []
