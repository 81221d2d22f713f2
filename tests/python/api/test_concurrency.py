"""Threads, signals, forks and exits around a run."""

import queue
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sardonyx
from api.models import BRIEF, COUNTER, ENDLESS, PAIR, X
from interrupts import ctrl_c_enabled
from systems.marks import needs_fork


def test_concurrent_runs_get_their_own_results():
    session = sardonyx.InferenceSession(PAIR, intra_threads=2)

    def square(size):
        x = np.arange(size, dtype=np.float32)
        return np.array_equal(session.run(["product"], {"x": x, "y": x})[0], x * x)

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(square, range(0, 100_000, 499)))


def test_another_thread_can_terminate_a_run(ort):
    options = ort.RunOptions()
    options.log_severity_level = 4
    session = ort.InferenceSession(COUNTER)
    # The timer can fire only because the run lets go of the GIL.
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate") as raised:
        session.run(None, ENDLESS, options)
    assert raised.typename == "Fail"
    options.terminate = False
    assert session.run(None, BRIEF, options) == [3]


def test_a_timeout_counts_from_the_start_of_each_run():
    session, options = sardonyx.InferenceSession(COUNTER), sardonyx.RunOptions()
    options.timeout = 0.2
    began = time.perf_counter()  # On Windows, monotonic() may be 16 ms off.
    with pytest.raises(sardonyx.Fail):
        session.run(None, ENDLESS, options)
    assert 0.2 <= time.perf_counter() - began < 2
    for seconds in (0.2, float("inf"), None):
        options.timeout = seconds
        assert session.run(None, BRIEF, options) == [3]


def test_ctrl_c_stops_a_run():
    session, backstop = sardonyx.InferenceSession(COUNTER), sardonyx.RunOptions()
    backstop.timeout = 10
    began = time.monotonic()
    with ctrl_c_enabled():
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            session.run(None, ENDLESS, backstop)
    assert time.monotonic() - began < 2
    assert session.run(None, BRIEF) == [3]


def test_run_async_calls_back_with_outputs_or_an_error(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, calls = ort.InferenceSession(PAIR, options), queue.Queue()

    def record(*arguments):
        calls.put((threading.get_ident(), *arguments))

    session.run_async(["sum"], {"x": X, "y": X}, record, "first")
    thread, outputs, user_data, error = calls.get(timeout=10)
    assert (outputs[0].tolist(), user_data, error) == ([2, -4, 6], "first", "")
    assert thread != threading.get_ident()

    session.run_async(["sum"], {"x": X, "y": X[None]}, record, "second")
    _, outputs, user_data, error = calls.get(timeout=10)
    assert (outputs, user_data) == ([], "second")
    assert "y" in error


def test_a_failing_callback_is_reported(monkeypatch):
    reported = queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: reported.put(kind))
    sardonyx.InferenceSession(COUNTER).run_async(None, BRIEF, lambda *_: 1 / 0, None)
    assert reported.get(timeout=10) is ZeroDivisionError


@pytest.mark.forks
@needs_fork
def test_a_forked_child_can_run_in_every_way(python):
    printed = python(
        """
        import os, queue, signal, time, sardonyx
        from api.models import BRIEF, COUNTER, ENDLESS
        from concurrent.futures import ThreadPoolExecutor

        session = sardonyx.InferenceSession(COUNTER, intra_threads=2)

        def run_async():
            results = queue.Queue()
            session.run_async(None, BRIEF, lambda outputs, *_: results.put(outputs[0]), None)
            return results.get(timeout=10)

        def fork():
            if child := os.fork():
                return os.waitpid(child, 0)[1]
            print(run_async(), flush=True)
            signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            backstop = sardonyx.RunOptions()
            backstop.timeout = 10
            session.run(None, ENDLESS, backstop)

        run_async()
        began = time.monotonic()
        print(ThreadPoolExecutor().submit(fork).result(), time.monotonic() - began < 5)
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert printed.split() == ["3", "0", "True"]


def test_exits_cleanly_while_daemon_threads_run(python):
    printed = python("""
        import threading, time, sardonyx
        from api.models import BRIEF, COUNTER, ENDLESS

        session = sardonyx.InferenceSession(COUNTER, intra_threads=2)
        kept = session.run(None, BRIEF)

        def run_for_ever(feed):
            while True:
                session.run(None, feed)

        def load_for_ever():
            while True:
                sardonyx.InferenceSession(COUNTER)

        for target, arguments in [(run_for_ever, [BRIEF]), (run_for_ever, [ENDLESS]), (load_for_ever, [])]:
            threading.Thread(target=target, args=arguments, daemon=True).start()
        time.sleep(0.1)
        session.run_async(None, BRIEF, lambda outputs, *_: print(outputs[0]), None)
    """)
    assert printed == "3"
