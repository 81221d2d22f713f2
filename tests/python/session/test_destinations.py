"""Results go to the caller's memory, whichever other memory that is."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import sardonyx
from support import OPTIMIZED, PLAIN, assert_same, node_model, parse, random, session

CAPACITY = 12


def run_bound(loaded, feed, destinations):
    binding = loaded.io_binding()
    for name, array in feed.items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    for name, array in destinations.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    loaded.run_with_iobinding(binding)


MIXED = """g (float[n, n] a, float[n, n] b) => (product, turned, same, viewed, twin, chosen) {
    product = MatMul(a, b)
    turned = Transpose(b)
    same = Identity(a)
    sum = Add(product, a)
    flat = Flatten<axis = 0>(sum)
    sizes = Shape(a)
    viewed = Reshape(flat, sizes)
    twin = Identity(product)
    chosen = If(yes) <then_branch = t () => (u) { u = Neg(b) }, else_branch = e () => (u) { u = Abs(a) }>
}"""


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
def test_any_output_may_lie_anywhere(level):
    """Two outputs at a time: apart, on an input, across both inputs, or misaligned."""
    loaded, size = session(parse(MIXED, yes=np.array(True)), level), 40 * 40 * 4
    names = [output.name for output in loaded.get_outputs()]
    places = [(0, size), (size, 0), (size // 2, 3 * size), (2 * size, 0), (2 * size + 1, 4 * size)]
    for pair, offsets in itertools.product(itertools.permutations(names, 2), places):
        memory = random(5 * 40 * 40)

        def at(offset, memory=memory):
            return np.ndarray((40, 40), np.float32, memory, offset)

        feed = {"a": at(0), "b": at(size)}
        expected = loaded.run(pair, feed)
        run_bound(loaded, feed, dict(zip(pair, map(at, offsets), strict=True)))
        assert_same([at(offset) for offset in offsets], expected, 0)


def test_a_result_is_made_in_its_destination():
    """The cap leaves no room for it anywhere else."""
    model = parse("g (float[?] x) => (y) { n = Neg(x) y = Unsqueeze(n, axes) }", axes=np.int64([0]))
    loaded = session(model, **{"session.memory_limit_bytes": str(1 << 20)})
    x, y = random(1 << 20), np.empty((1, 1 << 20), np.float32)
    with pytest.raises(sardonyx.RuntimeException):
        loaded.run(None, {"x": x})
    run_bound(loaded, {"x": x}, {"y": y})
    assert_same(y, -x[None], 0)


def test_a_later_run_leaves_an_earlier_destination_alone():
    loaded, y = session(parse("g (float[3] x) => (y) { y = Neg(x) }")), np.empty(3, np.float32)
    run_bound(loaded, {"x": random(3)}, {"y": y})
    loaded.run(None, {"x": random(3, seed=1)})
    assert_same(y, -random(3), 0)


def group_query(lengths):
    """Its caches hold NaN past each sequence's length."""
    caches = [random(2, 2, CAPACITY, 16, seed=seed) for seed in (1, 2)]
    for cache, (row, length) in itertools.product(caches, enumerate(lengths)):
        cache[row, :, length:] = np.nan
    new = [random(2, 1, 64), random(2, 1, 32), random(2, 1, 32, seed=1)]
    inputs = [*new, *caches, np.int32(lengths), np.array(max(lengths) + 1, np.int32)]
    return node_model(
        "GroupQueryAttention", inputs, outputs=3, domain="com.microsoft", num_heads=4, kv_num_heads=2
    )


@pytest.mark.parametrize("lengths", [(5, 5), (2, 9)])
def test_attention_appends_to_a_cache_and_leaves_its_tail(lengths):
    model, feed = group_query(lengths)
    loaded = session(model)
    y, *presents = loaded.run(None, feed)
    for present, (row, length) in itertools.product(presents, enumerate(lengths)):
        present[row, :, length + 1 :] = np.nan
    destinations = {"y0": np.empty_like(y), "y1": feed["x3"], "y2": feed["x4"]}
    run_bound(loaded, feed, destinations)
    assert np.isfinite(y).all()
    assert_same(list(destinations.values()), [y, *presents], 0)


def test_an_empty_past_at_the_presents_address_is_no_cache_to_append_to():
    """The shorter prompt's padding must be zeros all the same."""
    present = np.full((2, 2, 3, 16), np.nan, np.float32)
    new = [random(2, 3, 64), random(2, 3, 32), random(2, 3, 32, seed=1)]
    inputs = [*new, present[:, :, :0], present[:, :, :0], np.int32([0, 2]), np.array(3, np.int32)]
    model, feed = node_model(
        "GroupQueryAttention", inputs, outputs=3, domain="com.microsoft", num_heads=4, kv_num_heads=2
    )
    loaded = session(model)
    run_bound(loaded, feed, {"y1": present})
    assert_same(present, loaded.run(["y1"], feed)[0], 0)


def test_a_cache_that_another_node_reads_is_not_changed_under_it():
    text = """g (float[1, 4, 2] past, float[1, 1, 2] new) => (present, change) {
        present = TensorScatter(past, new)
        change = Sub(present, past)
    }"""
    loaded, feed = session(parse(text, opset=24)), {"past": random(1, 4, 2), "new": random(1, 1, 2)}
    expected = loaded.run(None, feed)
    destinations = {"present": feed["past"], "change": np.empty_like(feed["past"])}
    run_bound(loaded, feed, destinations)
    assert_same(list(destinations.values()), expected, 0)


def test_a_scatter_writes_only_what_is_new():
    """The cap leaves no room for a copy."""
    model, feed = node_model(
        "TensorScatter", [random(1, 1 << 16, 16), random(1, 2, 16), np.int64([7])], opset=24
    )
    expected = feed["x0"].copy()
    expected[:, 7:9] = feed["x1"]
    run_bound(session(model, **{"session.memory_limit_bytes": str(1 << 20)}), feed, {"y0": feed["x0"]})
    assert_same(feed["x0"], expected, 0)


def test_python_and_c_share_one_engine():
    assert str(Path(sardonyx.get_library_path()).resolve()) in Path("/proc/self/maps").read_text()
