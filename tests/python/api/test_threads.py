"""The threads that sessions start, as the operating system sees them."""

import gc
import time

import pytest

import sardonyx
from api.models import PAIR, PRODUCT, product_feed
from systems import cpu_seconds_of, is_asleep, processors_of, thread_ids

VARIABLE = "ORT_INTRA_OP_NUM_THREADS"


@pytest.fixture
def workers(monkeypatch):
    """Lists the threads that have started since the test did, once there are as many as expected."""
    monkeypatch.delenv(VARIABLE, raising=False)
    gc.collect()
    before = thread_ids()

    def started(expected):
        # A thread stays listed for a moment after it has been joined.
        limit = time.monotonic() + 10
        while len(ids := sorted(thread_ids() - before)) > expected and time.monotonic() < limit:
            time.sleep(0.001)
        assert len(ids) == expected
        return ids

    yield started
    sardonyx.set_global_thread_pool_sizes(0, 0)


def options_with(entries=None, **attributes):
    options = sardonyx.SessionOptions()
    for key, value in (entries or {}).items():
        options.add_session_config_entry(key, str(value))
    for name, value in attributes.items():
        setattr(options, name, value)
    return options


@pytest.mark.parametrize("threads", [1, 6])
@pytest.mark.parametrize("way", ["keyword", "attribute", "entry", "variable"])
def test_a_budget_of_n_adds_n_minus_one_threads(workers, monkeypatch, way, threads):
    monkeypatch.setenv(VARIABLE, str(threads if way == "variable" else 3))
    arguments = {
        "keyword": {"intra_threads": threads},
        "attribute": {"sess_options": options_with(intra_op_num_threads=threads)},
        "entry": {"sess_options": options_with({"session.intra_op_num_threads": threads})},
        "variable": {},
    }
    session = sardonyx.InferenceSession(PRODUCT, **arguments[way])
    session.run(None, product_feed(256))
    workers(threads - 1)
    del session
    workers(0)


@pytest.mark.parametrize("value", ["-1", "two", "2.5", "99999"])
def test_a_bad_variable_is_named(monkeypatch, value):
    monkeypatch.setenv(VARIABLE, value)
    with pytest.raises(sardonyx.InvalidArgument, match=VARIABLE):
        sardonyx.InferenceSession(PAIR)


@pytest.mark.parametrize("entries", [{}, {"session.intra_op.allow_spinning": 0}])
def test_ten_sessions_share_one_pool_that_ends_with_the_last(workers, entries):
    sardonyx.set_global_thread_pool_sizes(5, 3)
    workers(0)
    sessions = [sardonyx.InferenceSession(PAIR, options_with(entries)) for _ in range(10)]
    workers(4)
    del sessions[:-1]
    workers(4)
    sessions.clear()
    workers(0)


def test_without_per_session_threads_a_budget_is_ignored(workers, capfd):
    sardonyx.set_global_thread_pool_sizes(3)
    options = options_with(use_per_session_threads=False, intra_op_num_threads=8)
    sessions = [sardonyx.InferenceSession(PAIR, options), sardonyx.InferenceSession(PAIR)]
    workers(2)
    assert [session._sess.threads() for session in sessions] == [3, 3]
    assert "use_per_session_threads" in capfd.readouterr().err


def test_resizing_the_global_pool_leaves_earlier_sessions_theirs(workers):
    sessions = []
    for threads in (3, 5):
        sardonyx.set_global_thread_pool_sizes(threads)
        sessions.append(sardonyx.InferenceSession(PAIR))
    with pytest.raises(sardonyx.InvalidArgument, match="global pool's size holds '-2'"):
        sardonyx.set_global_thread_pool_sizes(-2)
    sessions.append(sardonyx.InferenceSession(PAIR))
    workers(2 + 4)
    assert [session._sess.threads() for session in sessions] == [3, 5, 5]


def test_inter_op_settings_add_no_thread(workers):
    options = options_with(
        {"session.inter_op.allow_spinning": 1},
        inter_op_num_threads=4,
        execution_mode=sardonyx.ExecutionMode.ORT_PARALLEL,
    )
    session = sardonyx.InferenceSession(PRODUCT, options, intra_threads=1)
    session.run(None, product_feed(256))
    workers(0)


def test_the_default_keeps_to_the_affinity_mask(python):
    printed = python("""
        import sardonyx, systems
        from api.models import PAIR

        systems.pin_process([min(systems.processors_of())])
        before = len(systems.thread_ids())
        session = sardonyx.InferenceSession(PAIR)
        print(len(systems.thread_ids()) - before)
    """)
    assert printed == "0"


two_cores = pytest.mark.skipif(
    sardonyx._native.default_thread_count() < 2, reason="the default has no workers"
)


@two_cores
@pytest.mark.parametrize("pinned", ["another thread", "the main thread for a while"])
def test_a_pinned_thread_does_not_size_the_pool_of_later_sessions(python, pinned):
    printed = python(f"""
        import concurrent.futures, sardonyx, systems
        from api.models import PAIR

        allowed = systems.processors_of()
        def load_pinned():
            systems.pin_thread([min(allowed)])
            return sardonyx.InferenceSession(PAIR)

        executor = concurrent.futures.ThreadPoolExecutor(1)
        executor.submit(print).result()
        before = systems.thread_ids()
        first = executor.submit(load_pinned).result() if {pinned == "another thread"} else load_pinned()
        systems.pin_thread(allowed)
        second = sardonyx.InferenceSession(PAIR)
        print([systems.processors_of(thread) == allowed for thread in systems.thread_ids() - before])
    """)
    assert printed.strip() == str([True] * (sardonyx._native.default_thread_count() - 1))


def test_workers_are_pinned_only_on_request(workers):
    allowed = processors_of()
    session = sardonyx.InferenceSession(PAIR, intra_threads=3)
    assert [processors_of(worker) for worker in workers(2)] == [allowed, allowed]
    del session

    first, last = min(allowed), max(allowed)
    options = options_with({"session.intra_op_thread_affinities": f"{first + 1};{last + 1}"})
    _session = sardonyx.InferenceSession(PAIR, options, intra_threads=3)
    assert sorted(sorted(processors_of(worker)) for worker in workers(2)) == [[first], [last]]
    assert processors_of() == allowed


@pytest.mark.parametrize(
    ("affinities", "message"),
    [("1", "has 1 groups, but 3 threads need 2"), ("0;1", "from 1"), ("1;1024", "none of the processors")],
)
def test_bad_affinities_leave_no_thread(workers, affinities, message):
    options = options_with({"session.intra_op_thread_affinities": affinities})
    with pytest.raises(sardonyx.InvalidArgument, match=message):
        sardonyx.InferenceSession(PAIR, options, intra_threads=3)
    workers(0)


def cpu_seconds(threads):
    return sum(map(cpu_seconds_of, threads))


def cpu_seconds_after_runs(session, threads):
    spent = []
    for _ in range(7):
        session.run(None, product_feed(256))
        before = cpu_seconds(threads)
        time.sleep(0.03)
        spent.append(cpu_seconds(threads) - before)
    return sorted(spent)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("threads", [2, 12])
def test_workers_spend_under_2_ms_after_a_run(workers, threads):
    session = sardonyx.InferenceSession(PRODUCT, intra_threads=threads)
    assert cpu_seconds_after_runs(session, workers(threads - 1))[3] < 2e-3


@pytest.mark.parametrize("allowed", [0, 1])
def test_the_spinning_entries_decide_when_workers_sleep(workers, allowed):
    entries = {"session.intra_op.allow_spinning": allowed, "session.intra_op.spin_duration_us": 1_000_000}
    session = sardonyx.InferenceSession(PRODUCT, options_with(entries), intra_threads=2)
    (worker,) = workers(1)
    feed, found_asleep = product_feed(256), 0
    for _ in range(5):
        session.run(None, feed)
        time.sleep(0.05)
        found_asleep += is_asleep(worker)
    assert (found_asleep >= 3) == (not allowed)
