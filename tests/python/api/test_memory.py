"""Memory stays flat, can be given back and can be capped; running out of it is an ordinary error."""

import numpy as np
import pytest

import sardonyx
from support import assert_same, node_model, parse, random, session
from systems.marks import needs_posix

MB = 1 << 20

#: Its one large buffer, of 4 n^2 bytes, is neither an input nor an output.
OUTER_SUM = parse("g (float[n, 1] x, float[1, n] y) => (float[n, 1] z) { p = Add(x, y)  z = MatMul(p, x) }")


def outer_feed(size):
    return {"x": np.ones((size, 1), np.float32), "y": np.ones((1, size), np.float32)}


def capped(model, limit, threads=1):
    return session(model, threads=threads, **{"session.memory_limit_bytes": str(limit)})


def exhausted():
    return pytest.raises(sardonyx.RuntimeException, match=r"Failed to allocate memory.*memory_limit_bytes")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_run_past_the_cap_fails_and_leaves_the_whole_allowance(threads):
    loaded = capped(OUTER_SUM, 6 * MB, threads)
    for _ in range(20):
        assert loaded.run(None, outer_feed(1024))[0][0] == 2048
        with exhausted():
            loaded.run(None, outer_feed(2048))


def test_weights_count_against_the_cap():
    weights = random(512, 1024)
    model = parse("g (float[1, 512] x) => (float[1, 1024] y) { y = MatMul(x, w) }", w=weights)
    with exhausted():
        capped(model, MB)
    x = random(1, 512)
    assert_same(capped(model, 3 * MB).run(None, {"x": x}), [x @ weights])


def test_outputs_count_until_they_are_dropped():
    loaded = capped(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), 4 * MB)
    feed = {"x": np.ones(MB // 4, np.float32)}
    held = [loaded.run(None, feed) for _ in range(3)]
    with exhausted():
        loaded.run(None, feed)
    held.clear()
    assert loaded.run(None, feed)[0][0] == -1


def test_buffers_of_earlier_runs_make_way():
    model = parse("""g (float[n] x, float[m] y) => (float z) {
        a = Sin(x)  b = Cos(y)  c = ReduceMax<keepdims = 0>(a)  d = ReduceMax<keepdims = 0>(b)  z = Min(c, d)
    }""")
    loaded, small, large = capped(model, 6 * MB), np.zeros(1, np.float32), np.zeros(MB, np.float32)
    for x, y in [(large, small), (small, large)] * 2:
        assert loaded.run(None, {"x": x, "y": y}) == [0]


def test_the_cap_ends_a_loop_that_gathers_without_end():
    model = parse(
        """g (float[n] x) => (float[m, n] all) {
            all = Loop("", yes) <body = step (int64 i, bool go) => (bool on, float[n] one) {
                on = Identity(go)  one = Neg(x)
            }>
        }""",
        yes=True,
    )
    with exhausted():
        capped(model, 4 * MB).run(None, {"x": random(1000)})


@pytest.mark.parametrize(
    ("op", "shape", "attributes"),
    [
        ("MaxPool", (1, 1, 400, 100, 1), {"kernel_shape": [200, 1, 1]}),
        ("MaxPool", (1, 1, 1), {"kernel_shape": [1], "pads": [0, 1 << 28]}),
        ("Unique", (500_000,), {}),
    ],
)
def test_the_cap_holds_for_what_a_node_plans_with(op, shape, attributes):
    model, feed = node_model(op, [np.ones(shape, np.float32)], symbolic=True, **attributes)
    with exhausted():
        capped(model, 4 * MB).run(None, feed)


def test_a_window_over_many_channels_fits_a_small_cap():
    x = random(1, 20_000, 1, 1)
    model, feed = node_model("LRN", [x], symbolic=True, size=10_001, alpha=1.0)
    sums = np.convolve(np.square(x.ravel(), dtype=np.float64), np.ones(10_001), "same").reshape(x.shape)
    expected = (x / (1 + sums / 10_001) ** 0.75).astype(np.float32)
    assert_same(capped(model, 4 * MB).run(None, feed), [expected])


@pytest.mark.parametrize("limit", ["-1", "1GB", "", "1e9", str(2**64)])
def test_a_cap_is_a_number_of_bytes(limit):
    with pytest.raises(sardonyx.InvalidArgument, match="whole number of bytes"):
        capped(OUTER_SUM, limit)


def test_a_cap_of_zero_is_none():
    assert capped(OUTER_SUM, 0).run(None, outer_feed(512))[0][0] == 1024


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    "size",
    [pytest.param(30_000, marks=needs_posix("Wine enforces no cap on a process's memory")), 8_000_000],
    ids=["past a cap", "past all addresses"],
)
def test_an_allocation_that_the_system_refuses_kills_nothing(python, size):
    printed = python(f"""
        import sardonyx, systems
        from api.test_memory import OUTER_SUM, outer_feed, session

        loaded = session(OUTER_SUM, threads=2)
        systems.confine(more_bytes=1 << 30, cpu_seconds=60)
        try:
            loaded.run(None, outer_feed({size}))
        except sardonyx.RuntimeException as error:
            print("Failed to allocate memory" in str(error), loaded.run(None, outer_feed(2))[0][0, 0])
    """)
    assert printed == "True 4.0"


@pytest.mark.uninstrumented
def test_memory_can_be_given_back(python):
    kept = python("""
        import sardonyx
        from api.test_memory import OUTER_SUM, outer_feed, session
        from sardonyx._system import usage

        loaded, shrink = session(OUTER_SUM), sardonyx.RunOptions()
        shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        before = usage.resident_bytes()
        for step in (
            lambda: loaded.run(None, outer_feed(4096)),
            loaded.release_memory,
            lambda: loaded.run(None, outer_feed(4096), shrink),
        ):
            step()
            print((usage.resident_bytes() - before) >> 20)
    """)
    normally, released, shrunk = map(int, kept.split())
    assert normally >= 64
    assert max(released, shrunk) < 16


@pytest.mark.uninstrumented
def test_memory_is_flat_under_ever_changing_shapes(python):
    resident = python("""
        import numpy as np, soak
        from sardonyx._system import usage

        draw = np.random.default_rng(0)
        services = soak.services()
        for _ in range(4):
            for service in services * 150:
                service.shared[1].run(None, service.make_feed(draw))
            print(usage.resident_bytes())
    """)
    _, warm, _, last = map(int, resident.split())
    assert last - warm < 2 * MB
