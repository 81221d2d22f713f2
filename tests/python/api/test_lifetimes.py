"""Callers at once, forks, pickles, and sessions that end in any order."""

import itertools
import multiprocessing
import os

import numpy as np
import onnx
import pytest

import sardonyx
import soak
from api.models import PRODUCT, product_feed
from support import assert_same, session
from systems.marks import needs_fork


def test_concurrent_callers_get_the_bits_of_serial_ones():
    tally, _ = soak.soak(callers=4, goes_on=lambda calls: calls < 40)
    assert tally["right"] > 120
    assert tally["wrong"] == 0


@pytest.mark.forks
@needs_fork
def test_a_child_has_threads_of_its_own_though_the_parent_was_running(python):
    printed = python(
        """
        import os, threading, numpy as np, sardonyx
        from api.models import PRODUCT, product_feed

        sardonyx.set_global_thread_pool_sizes(2)
        sessions = [sardonyx.InferenceSession(PRODUCT, intra_threads=n) for n in (3, None)]
        feed, done = product_feed(128), threading.Event()
        (expected,) = sessions[0].run(None, feed)

        def keep_busy():
            while not done.is_set():
                for session in [*sessions, sardonyx.InferenceSession(PRODUCT)]:
                    session.run(None, feed)

        (busy := threading.Thread(target=keep_busy)).start()
        for _ in range(8):
            if (child := os.fork()) == 0:
                sessions.append(sardonyx.InferenceSession(PRODUCT))
                right = all(np.array_equal(each.run(None, feed)[0], expected) for each in sessions)
                threads = len(os.listdir("/proc/self/task"))
                sessions.clear()
                os._exit(threads if right else 0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done.set()
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert printed.split() == ["4"] * 8


def test_a_session_travels_to_a_spawned_process():
    loaded, feed = sardonyx.InferenceSession(PRODUCT, intra_threads=2), product_feed(64)
    with multiprocessing.get_context("spawn").Pool(1) as other:
        assert_same(other.apply(loaded.run, (None, feed)), loaded.run(None, feed), 0)


@pytest.mark.parametrize("order", list(itertools.permutations(["first", "second", "options"])), ids="-".join)
def test_outputs_outlive_sessions_released_in_any_order(order):
    options = sardonyx.SessionOptions()
    options.add_session_config_entry("session.memory_limit_bytes", str(1 << 24))
    living = {name: sardonyx.InferenceSession(PRODUCT, options) for name in ("first", "second")}
    living["options"], feed = options, product_feed(160)
    del options
    outputs = living["first"].run(None, feed)
    for name in order:
        del living[name]
        outputs += [living[each].run(None, feed)[0] for each in living.keys() - {"options"}]
    assert_same(outputs, [feed["x"] @ feed["x"]] * len(outputs))


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("fate", ["overwritten", "truncated", "deleted"])
@pytest.mark.parametrize("make", [soak.vision, soak.encoder])
def test_a_live_session_survives_its_files(tmp_path, make, fate, external):
    model, make_feed = make()
    feed = make_feed(np.random.default_rng(1))
    expected = session(model).run(None, feed)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external, location="weights")
    loaded = sardonyx.InferenceSession(tmp_path / "model.onnx")
    for path in tmp_path.iterdir():
        if fate == "overwritten":
            with path.open("r+b") as file:
                file.write(b"\xff" * path.stat().st_size)
        elif fate == "truncated":
            os.truncate(path, 0)
        else:
            path.unlink()
    assert_same(loaded.run(None, feed), expected, 0)
