"""A run ends soon after it is told to. Delays are in its thread's CPU time, which load does not add to."""

import math
import os
import signal
import threading
import time

import numpy as np
import pytest

import sardonyx
from api.models import BRIEF, COUNTER, ENDLESS
from interrupts import ctrl_c_enabled
from support import node_model, session
from systems import cpu_seconds_of

# A sanitizer distorts the delay, but shows whether a stopped kernel unwinds safely.
LONGEST_DELAY = math.inf if "SARDONYX_TEST_BUILD" in os.environ else 0.1


def delay_after(stop, run, error, head_start=0.03):
    """Calls `stop` from another thread once `run` has worked for a while, and times the rest of the run."""
    runner = threading.get_native_id()
    began, stopped, ended = cpu_seconds_of(runner), [], threading.Event()

    def watch():
        while not ended.wait(0.002):
            if cpu_seconds_of(runner) - began > head_start:
                stop()
                stopped.append(cpu_seconds_of(runner))
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with pytest.raises(error):
            run()
        finished = cpu_seconds_of(runner)
    finally:
        ended.set()
        watcher.join()
    return finished - stopped[0]


def delay_of_terminate(loaded, feed):
    options = sardonyx.RunOptions()
    return delay_after(
        lambda: setattr(options, "terminate", True), lambda: loaded.run(None, feed, options), sardonyx.Fail
    )


@pytest.fixture
def counter():
    loaded = sardonyx.InferenceSession(COUNTER, intra_threads=2)
    yield loaded
    assert loaded.run(None, BRIEF) == [3]


def test_terminate_ends_an_endless_loop(counter):
    assert delay_of_terminate(counter, ENDLESS) < LONGEST_DELAY


def test_a_deadline_ends_an_endless_loop(counter):
    options = sardonyx.RunOptions()
    options.timeout = 0.05
    began = time.thread_time()
    with pytest.raises(sardonyx.Fail, match="deadline"):
        counter.run(None, ENDLESS, options)
    assert time.thread_time() - began < 0.05 + LONGEST_DELAY


def test_ctrl_c_ends_an_endless_loop(counter):
    with ctrl_c_enabled():
        delay = delay_after(
            lambda: signal.raise_signal(signal.SIGINT), lambda: counter.run(None, ENDLESS), KeyboardInterrupt
        )
    assert delay < LONGEST_DELAY


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def apart(count):
    """Boxes of which none overlaps another."""
    starts = np.arange(count, dtype=np.float32) * 2
    return np.stack([starts, starts, starts + 1, starts + 1], 1)[None]


#: Nodes that take long: the operator, a maker of its inputs, and its attributes.
LONG_NODES = {
    "product": ("MatMul", lambda: [ones(64, 1, 64, 8192), ones(8, 8192, 256)], {}),
    "product of doubles": ("MatMul", lambda: [ones(3000, 3000, dtype=np.float64)] * 2, {}),
    "product of integers": ("MatMul", lambda: [ones(3000, 3000, dtype=np.int32)] * 2, {}),
    "quantised product": ("MatMulInteger", lambda: [ones(4096, 4096, dtype=np.uint8)] * 2, {}),
    "einsum": ("Einsum", lambda: [ones(2500, 2500)] * 3, {"equation": "ij,jk,kl->il"}),
    "convolution": ("Conv", lambda: [ones(1, 32, 256, 256), ones(32, 32, 31, 31)], {}),
    "convolution of doubles": ("Conv", lambda: [ones(1, 1, n, n, dtype=np.float64) for n in (300, 150)], {}),
    "depthwise": ("Conv", lambda: [ones(1, 16, 400, 400), ones(16, 1, 200, 200)], {"group": 16}),
    "transposed": ("ConvTranspose", lambda: [ones(1, 32, 256, 256), ones(32, 32, 31, 31)], {}),
    "largest of a window": (
        "MaxPool",
        lambda: [ones(1, 1, 400, 400, dtype=np.float64)],
        {"kernel_shape": [200, 200]},
    ),
    "mean of a window": ("AveragePool", lambda: [ones(1, 1, 200_000)], {"kernel_shape": [100_000]}),
    "attention": ("Attention", lambda: [ones(1, 1, 20_000, 64)] * 3, {"opset": 23}),
    "recurrence": (
        "LSTM",
        lambda: [ones(5000, 1, 1), ones(1, 4096, 1), ones(1, 4096, 1024)],
        {"hidden_size": 1024},
    ),
    "recurrence of doubles": (
        "LSTM",
        lambda: [ones(*shape, dtype=np.float64) for shape in ((500, 1, 1), (1, 4096, 1), (1, 4096, 1024))],
        {"hidden_size": 1024},
    ),
    "linear attention": (
        "LinearAttention",
        lambda: [ones(1, 4000, 1024)] * 3,
        {"opset": 27, "outputs": 2, "q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"},
    ),
    "causal convolution": (
        "CausalConvWithState",
        lambda: [ones(1, 1, 400_000), ones(1, 1, 100_000)],
        {"opset": 27, "outputs": 2},
    ),
    "one filter": ("Conv", lambda: [ones(1, 64, 400, 400), ones(1, 64, 31, 31)], {}),
    "tall window": ("LRN", lambda: [ones(1, 40_000, 2, 2)], {"size": 39_999}),
    "samples": ("Multinomial", lambda: [ones(1, 100_000)], {"sample_size": 10_000_000}),
    "long pattern": (
        "RegexFullMatch",
        lambda: [np.array(["a" * 100_000], object)],
        {"pattern": "(a?){1000}" * 8 + "(a{1,1000})*" * 8 + "b"},
    ),
    "sort": ("TopK", lambda: [noise(2_000_000), np.int64([2_000_000])], {"outputs": 2}),
    "unique": ("Unique", lambda: [noise(1_000_000)], {}),
    "determinant": ("Det", lambda: [noise(2000, 2000)], {}),
    "boxes": ("NonMaxSuppression", lambda: [apart(50_000), noise(1, 1, 50_000), np.int64([50_000])], {}),
    "spectra": ("STFT", lambda: [ones(1, 12_000, 1), np.int64(1), None, np.int64(4099)], {}),
    "regions": (
        "RoiAlign",
        lambda: [ones(1, 1, 8, 8), np.float32([[0, 0, 8, 8]]), np.int64([0])],
        {"sampling_ratio": 1000, "output_height": 16, "output_width": 16},
    ),
    "distances": (
        "CDist",
        lambda: [ones(2000, 4000)] * 2,
        {"domain": "com.microsoft", "metric": "euclidean"},
    ),
    "dropout": ("Dropout", lambda: [ones(20_000_000), np.float32(0.5), np.True_], {}),
    "window": ("HannWindow", lambda: [np.int64(20_000_000)], {}),
    "hashes": ("MurmurHash3", lambda: [ones(30_000_000)], {"domain": "com.microsoft"}),
    "one row of doubles": ("LogSoftmax", lambda: [noise(20_000_000).astype(np.float64)], {}),
    "one plane": ("GlobalLpPool", lambda: [noise(1, 1, 20_000_000)], {"p": 3}),
    "one sum of doubles": ("ReduceLogSumExp", lambda: [noise(30_000_000).astype(np.float64)], {}),
    "scattered halves": (
        "ScatterElements",
        lambda: [
            ones(1, dtype=np.float16),
            np.zeros(10_000_000, np.int32),
            ones(10_000_000, dtype=np.float16),
        ],
        {"reduction": "mul"},
    ),
    "table of a resize": (
        "Resize",
        lambda: [ones(1, 1, 4), None, np.float32([1, 1, 1e6])],
        {"mode": "cubic"},
    ),
    "table of a pool": ("MaxPool", lambda: [ones(1, 1, 20_000_000)], {"kernel_shape": [3]}),
    "regular expression": (
        "RegexFullMatch",
        lambda: [np.array(["a" * 1_000_000], object)],
        {"pattern": "(a?){900}(a{1,900})*b"},
    ),
}


@pytest.mark.parametrize("name", LONG_NODES)
def test_terminate_ends_a_long_node(name):
    op, make_inputs, attributes = LONG_NODES[name]
    model, feed = node_model(op, make_inputs(), **attributes)
    assert delay_of_terminate(session(model), feed) < LONGEST_DELAY


def test_a_node_that_was_stopped_while_it_planned_plans_again():
    # A prime length has large tables.
    model, feed = node_model("DFT", [noise(1, 100_003, 1)], opset=20, symbolic=True)
    loaded, options = session(model), sardonyx.RunOptions()
    loaded.run(None, {"x0": noise(1, 8, 1)})
    options.timeout = 0.002
    with pytest.raises(sardonyx.Fail, match="deadline"):
        loaded.run(None, feed, options)
    np.testing.assert_array_equal(loaded.run(None, feed), session(model).run(None, feed))
