"""The example plugin with device memory, streams and a kernel registry."""

import gc
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sardonyx
from sardonyx.capi import onnxruntime_pybind11_state as errors
from support import assert_same, parse, random, reference

DEVICE, CPU = "DeviceExecutionProvider", "CPUExecutionProvider"
LAYER = parse(
    "g (float[n, 4] x) => (y) { a = MatMul(x, w) b = Add(a, bias) c = Tanh(b) y = Neg(c) }",
    w=random(4, 4),
    bias=random(4),
)
# Each has every node on the device, or in the host's own work.
MODELS = {
    "packed weights": LAYER,
    "one weight, both packed and not": parse(
        "g (float[n, 4] x) => (y, z) { y = MatMul(x, w) s = Reshape(y, rows) z = MatMul(w, s) }",
        w=random(4, 4),
        rows=np.int64([4, -1]),
    ),
    "shape arithmetic": parse(
        """g (float[n, 4] x) => (y) {
            a = Add(x, x) s = Shape(a) n = Gather(s, first) sizes = Concat<axis=0>(halves, n)
            b = Reshape(a, sizes) y = Sigmoid(b)
        }""",
        first=np.int64([0]),
        halves=np.int64([2, 2]),
    ),
    "positions cut from a table": parse(
        """g (float[n, 4] x) => (y, positions) {
            y = Neg(x) n = Shape<end=1>(x) positions = Slice(table, first, n, second)
        }""",
        table=np.arange(64)[None],
        first=np.int64([0]),
        second=np.int64([1]),
    ),
    "an output on the host": parse("g (float[n, 4] x) => (y, a) { a = Add(x, x) y = Cast<to=7>(a) }"),
    "a view of an input": parse("g (float[n, 4] x) => (y) { y = Reshape(x, flat) }", flat=np.int64([-1])),
    "branches": parse(
        """g (float[n, 4] x) => (y) {
            a = Add(x, x) size = Size(x) is_large = Greater(size, four)
            y = If(is_large) <then_branch = t () => (float[n, 4] p) { p = MatMul(a, w) },
                              else_branch = e () => (float[n, 4] q) { q = Relu(a) }>
        }""",
        four=np.int64(4),
        w=random(4, 4),
    ),
    "a loop": parse(
        """g (float[n, 4] x) => (y) {
            y = Loop(three, go, x) <body = b (int64 i, bool c, float[n, 4] v) => (bool d, float[n, 4] u) {
                d = Identity(c) p = MatMul(v, w) u = Add(p, x)
            }>
        }""",
        three=np.int64(3),
        go=np.bool_(True),
        w=random(4, 4),
    ),
}


@pytest.fixture
def on_device(host, device_path):
    host.register("example", device_path)
    return lambda model, **arguments: host.session(model, DEVICE, **arguments)


def assert_right(session, model, rows=3):
    feed = {"x": random(rows, 4) * 3}
    assert_same(session.run(None, feed), reference(model, feed))


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
@pytest.mark.parametrize("name", MODELS)
def test_models_run_without_fallback_at_any_shape(on_device, name, level):
    options = sardonyx.SessionOptions()
    options.graph_optimization_level = getattr(sardonyx.GraphOptimizationLevel, level)
    session = on_device(MODELS[name], options=options)
    for rows in (3, 1, 40, 3):
        assert_right(session, MODELS[name], rows)


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_runs_the_same_plugin(peer_host, device_path, tmp_path_factory, name):
    copy = tmp_path_factory.getbasetemp() / device_path.name
    peer_host.register("example", copy if copy.exists() else shutil.copy(device_path, copy))
    assert_right(peer_host.session(MODELS[name], DEVICE), MODELS[name])


def test_an_empty_batch(on_device):
    assert on_device(LAYER).run(None, {"x": random(0, 4)})[0].shape == (0, 4)


def test_only_inputs_and_outputs_are_copied(on_device):
    session = on_device(LAYER)
    assert_right(session, LAYER, 5)
    assert tuple(session.copied_bytes()) == (80, 80)


@pytest.mark.parametrize(
    ("graph", "opset", "reason"),
    [
        ("(float[n] x) => (y) { y = Sin(x) }", 21, "does not claim it"),
        ("(double[n] x) => (y) { y = Add(x, x) }", 21, r"has no kernel of it for tensor\(double\)"),
        ("(float[n] x) => (y) { y = Cast<to=6>(x) }", 21, r"has no kernel of it for tensor\(int32\)"),
        ("(float[n] x) => (y) { y = Add(x, x) }", 12, "has no kernel for its version 7"),
        ("(float[n] x) => (y) { y = Cast<to=7>(x) }", 23, "has no kernel for its version 23"),
    ],
)
def test_a_node_without_a_kernel_says_why(on_device, graph, opset, reason):
    model = parse(f"g {graph}", opset=opset)
    with pytest.raises(errors.NotImplemented, match=f"{DEVICE}: .*{reason}"):
        on_device(model)
    (row,) = on_device(model, fallback=True).placement()
    assert row.provider == CPU


def test_nodes_that_fall_back_get_copies(on_device):
    model = parse(
        "g (float[n, 4] x) => (y) { a = MatMul(x, w) b = Sin(a) c = Add(a, b) i = Cast<to=7>(c) y = Abs(i) }",
        w=random(4, 4) * 5,
    )
    session = on_device(model, fallback=True)
    assert [row.provider for row in session.placement()] == [DEVICE, CPU, DEVICE, DEVICE, CPU]
    assert_right(session, model)


def test_a_result_feeds_another_session_without_leaving_the_device(on_device, host):
    first, second = on_device(LAYER), on_device(LAYER)
    feed = {"x": random(3, 4)}
    binding = first.io_binding()
    binding.bind_cpu_input("x", feed["x"])
    binding.bind_output("y", sardonyx.OrtDevice.make("gpu", 0, vendor_id=0x5A5A))
    first.run_with_iobinding(binding)
    (middle,) = binding.get_outputs()
    (result,) = second.run_with_ort_values(None, {"x": middle})
    assert first.copied_bytes()[1] == second.copied_bytes()[0] == 0

    del first, second, binding
    host.unregister("example")
    gc.collect()
    (expected,) = reference(LAYER, feed)
    assert_same([middle.numpy(), result.numpy()], [expected, *reference(LAYER, {"x": expected})])


def test_concurrent_runs(on_device):
    session = on_device(MODELS["a loop"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: assert_right(session, MODELS["a loop"], rows), range(1, 25)))


def test_a_kernel_that_refuses_its_inputs_leaves_the_session_usable(on_device):
    session = on_device(parse("g (float[n] x, float[m] z) => (y) { a = Neg(x) y = Add(a, z) }"))
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": random(3), "z": random(2)})
    assert_same(session.run(None, {"x": random(3), "z": random(3)}), [np.zeros(3, np.float32)])


def test_the_memory_cap_counts_weights_on_the_device(on_device):
    options = sardonyx.SessionOptions()
    options.add_session_config_entry("session.memory_limit_bytes", str(1 << 20))
    model = parse("g (float[n, 1024] x) => (y) { y = Add(x, w) }", w=random(512, 1024))
    with pytest.raises(errors.Error, match="limit"):
        on_device(model, options=options)


@pytest.mark.usefixtures("on_device")
def test_a_scoped_registration_names_the_provider():
    with sardonyx.register_onnx_provider(DEVICE):
        session = sardonyx.InferenceSession(LAYER.SerializeToString())
    assert {row.provider for row in session.placement()} == {DEVICE}
    assert_right(session, LAYER)
