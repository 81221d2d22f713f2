"""The provider as a whole: options, what it declines, changing shapes, threads and processes."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sardonyx
from model_cache import expecting, load, options_for
from random_graphs.steps import random_case
from random_graphs.test_random_graphs import assert_matches
from sardonyx.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument
from sardonyx.capi.onnxruntime_pybind11_state import NotImplemented as Declined
from support import PLAIN, assert_same, node_model, parse, random
from support import session as cpu_session
from vulkan.on_device import CPU, VULKAN, check, session

DOUBLING = parse("g (float[?] x) => (y) { y = Add(x, x) }")


def test_options():
    feed = {"x": random(3)}
    assert_same(session(DOUBLING, providers=[(VULKAN, {"device_id": 0})]).run(None, feed), [feed["x"] * 2])
    with pytest.raises(InvalidArgument, match="has no option 'device'; it has device_id, half_storage"):
        session(DOUBLING, providers=[(VULKAN, {"device": 0}), CPU])
    with pytest.raises(InvalidArgument, match="must be a number from 0 on, but is '-1'"):
        session(DOUBLING, providers=[(VULKAN, {"device_id": -1})])
    with pytest.raises(InvalidArgument, match="subgroups must be 0 or 1, but is 'no'"):
        session(DOUBLING, providers=[(VULKAN, {"subgroups": "no"})])
    with pytest.raises(InvalidArgument, match=r"tile must be timed, estimated or one of 32x64, .* is '8x8'"):
        session(DOUBLING, providers=[(VULKAN, {"tile": "8x8"})])
    with pytest.raises(EPFail, match=r"no Vulkan device with the device_id 99; this machine has 0 \("):
        session(DOUBLING, providers=[(VULKAN, {"device_id": 99})])


@pytest.mark.parametrize(
    ("op", "inputs", "arguments", "reason"),
    [
        ("Det", [random(2, 2)], {}, "there is no shader for this operator"),
        ("Exp", [np.zeros(2)], {}, "does not compute with double"),
        ("Transpose", [np.zeros((2, 3), np.complex64)], {}, "does not hold complex64"),
        ("Relu", [random(*[1] * 9)], {}, "no tensor of a rank above 8"),
        ("MaxPool", [random(1, 1, 4)], {"kernel_shape": [2], "outputs": 2}, "does not give indices"),
        ("Conv", [random(1, 1, 2, 2, 2, 2)] * 2, {}, "up to 3 spatial axes"),
    ],
)
def test_reasons_for_declining(op, inputs, arguments, reason):
    with pytest.raises(Declined, match=reason):
        session(node_model(op, inputs, **arguments)[0])


@pytest.mark.parametrize("level", [PLAIN, sardonyx.GraphOptimizationLevel.ORT_ENABLE_ALL])
def test_shape_arithmetic_stays_in_the_region(level):
    model = parse(
        """g (float[?, ?] x) => (y, n) {
            r = Relu(x) s = Shape(r) f = Cast<to=11>(s) q = Sqrt(f) c = Cast<to=7>(q)
            n = ReduceProd<keepdims=0>(c) i = Range(zero, n, one) v = Reshape(r, flat) y = Gather(v, i)
        }""",
        zero=np.int64(0),
        one=np.int64(1),
        flat=np.int64([-1]),
    )
    check(model, {"x": random(4, 9)}, {"x": random(30, 30)}, {"x": random(1, 1)}, level=level)


def test_a_new_value_of_an_input_that_decides_a_shape_makes_a_new_plan():
    model = parse(
        "g (float[6, 4] x, int64[1] a, int64[1] b) => (y) { e = Add(a, b) r = Relu(x) y = Slice(r, a, e) }"
    )
    check(
        model,
        *({"x": random(6, 4), "a": np.int64([a]), "b": np.int64([b])} for a, b in [(0, 2), (3, 2), (3, 1)]),
    )


def test_a_shape_may_depend_on_what_the_device_computes():
    model = parse(
        """g (int64[?, ?] mask) => (y) {
            n = ReduceSum<keepdims=0>(mask) r = Range(zero, n, one) y = Mul(r, r)
        }""",
        zero=np.int64(0),
        one=np.int64(1),
    )
    check(model, *({"mask": np.int64(mask)} for mask in ([[1, 1], [1, 0]], [[1, 0], [0, 0]], [[0]])))


def test_a_model_split_between_vulkan_and_the_cpu():
    model = parse(
        """g (float[?, 3, 6, 6] x) => (y, a) {
            a = Conv(x, w) d = Det(a) m = MatMul(d, v) t, i = TopK(m, k) p = MatMul(t, u) y = Add(p, d)
        }""",
        w=random(4, 3, 3, 3) / 4,
        v=random(4, 8),
        u=random(2, 4),
        k=np.int64([2]),
    )
    split = session(model, providers=[VULKAN, CPU])
    assert [row.provider for row in split.placement()] == [VULKAN, CPU, VULKAN, VULKAN, VULKAN]
    for feed in ({"x": random(2, 3, 6, 6)}, {"x": random(5, 3, 6, 6)}):
        assert_same(split.run(None, feed), cpu_session(model).run(None, feed), 1e-4)


def test_a_loop_runs_its_body_on_the_device():
    model = parse(
        """g (float[?, 4] x) => (y) {
            y = Loop<body = b (int64 i, bool go, float[?, 4] a) => (go, r) {
                p = MatMul(a, w) r = Concat<axis=0>(a, p)
            }>(n, , x)
        }""",
        w=random(4, 4),
        n=np.int64(3),
    )
    check(model, {"x": random(1, 4)})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of the reference, on empty tensors.
@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(12, 280))]
)
def test_random_graph(seed):
    model, feeds, outputs = random_case(seed)
    loaded = session(model, providers=[VULKAN, CPU])
    for number in (*range(len(feeds)), 0):
        for actual, value in zip(loaded.run(None, feeds[number]), outputs, strict=True):
            assert_matches(actual, value, number)


def test_concurrent_runs_of_different_shapes():
    weights = random(8, 8)
    loaded = session(parse("g (float[?, 8] x) => (y) { p = MatMul(x, w) y = Add(p, x) }", w=weights))

    def work(thread):
        for step in range(10):
            x = random(1 + (thread + step // 2) % 8, 8, seed=thread * 10 + step)
            assert_same(loaded.run(None, {"x": x}), [x @ weights + x])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_tensor_beyond_the_device_is_its_failure():
    loaded = session(parse("g (float[?, 1] a, float[?] b) => (y) { y = Add(a, b) }"))
    with pytest.raises(EPFail, match=r"shape \[40000, 40000\] takes 6400000000 bytes"):
        loaded.run(None, {"a": random(40000, 1), "b": random(40000)})
    assert loaded.run(None, {"a": np.float32([[1]]), "b": np.float32([2])})[0].tolist() == [[3]]


def python(script, **variables):
    """Runs a script in a fresh interpreter, requires a clean exit, and returns the lines that it printed."""
    prelude = f"""
        import os, threading, numpy, sardonyx
        def load(provider="{VULKAN}"):
            return sardonyx.InferenceSession({DOUBLING.SerializeToString()!r}, providers=[provider])
        def run(session):
            return session.run(None, {{"x": numpy.float32([2])}})[0].tolist()
        def attempt(action):
            try:
                print(action(), flush=True)
            except Exception as error:
                print(repr(error), flush=True)
        def is_mapped(library):
            return library in open("/proc/self/maps").read()
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(prelude) + textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_nothing_is_loaded_until_it_is_needed_and_then_the_layer_is():
    script = f"""
        run(load("{CPU}"))
        print(is_mapped("libvulkan"))
        run(load())
        print(is_mapped("libVkLayer_khronos_validation"))
    """
    assert python(script) == ["False", "True"]


def test_a_machine_without_a_driver_lacks_the_provider(tmp_path):
    missing = str(tmp_path / "none.json")
    providers, error = python(
        "print(sardonyx.get_available_providers()); attempt(load)",
        VK_DRIVER_FILES=missing,
        VK_ICD_FILENAMES=missing,
    )
    assert providers == f"['{CPU}']"
    assert "no driver for Vulkan 1.1 is installed" in error


def test_fork():
    script = """
        def in_child(*actions):
            if os.fork() == 0:
                for action in actions:
                    attempt(action)
                raise SystemExit
            assert os.wait()[1] == 0

        sardonyx.get_available_providers()
        in_child(lambda: run(load()))
        session = load()
        run(session)
        in_child(lambda: run(session), load)
        print(run(session))
    """
    before, inherited, fresh, parent = python(script)
    assert before == parent == "[4.0]"
    assert "forked after its parent had used it" in inherited
    assert "forked after its parent had used it" in fresh


def test_exit_while_a_thread_runs():
    script = """
        session, started = load(), threading.Event()
        def work():
            while run(session):
                started.set()
        threading.Thread(target=work, daemon=True).start()
        print(started.wait(60))
    """
    assert python(script) == ["True"]


def test_a_program_on_the_device_is_not_taken_from_the_cache(tmp_path):
    source = parse("g (float[2] x) => (y) { y = Relu(x) }").SerializeToString()
    load(source, tmp_path, "written")
    with expecting("not cached"):
        on_device = sardonyx.InferenceSession(source, options_for(tmp_path), providers=[VULKAN])
    assert [node.provider for node in on_device.placement()] == [VULKAN]
