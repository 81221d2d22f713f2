"""Attention skips the keys that its masks hide, wherever that cannot change the result."""

import time

import numpy as np
import pytest

from support import check, operators, parse, random, session

LOWEST = np.finfo(np.float32).min
_OPERANDS = "float[b,h,s,d] q, float[b,h,d,t] k, float[b,h,t,d] v"
_REST = "p = Softmax(s) y = MatMul(p, v)"
ADDED = parse(
    f"g ({_OPERANDS}, float[?,?,?,?] m) => (float[] y) {{ r = MatMul(q, k) s = Add(r, m) {_REST} }}"
)


def filled(fill):
    body = f"r = MatMul(q, k) s = Where(m, r, fill) {_REST}"
    return parse(f"g ({_OPERANDS}, bool[?,?,?,?] m) => (float[] y) {{ {body} }}", fill=np.float32(fill))


def operands(queries, keys, heads=3, depth=8):
    shapes = {"q": (queries, depth), "k": (depth, keys), "v": (keys, depth)}
    return {name: random(2, heads, *shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def visible(kind, queries, keys, generator):
    ahead = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    lengths = generator.integers(keys + 1, size=(2, 1, 1, 1))
    right = np.arange(keys) < lengths
    return {
        "causal": (ahead <= 0)[None, None],
        "window": (abs(ahead) < generator.integers(1, 40))[None, None],
        "right": right,
        "left": right[..., ::-1].copy(),
        "left and causal": right[..., ::-1] & (ahead <= 0),
        "holes": generator.random((2, 1, queries, keys)) < 0.05,
        "by head": np.arange(keys) < generator.integers(keys + 1, size=(2, 3, 1, 1)),
    }[kind]


@pytest.mark.parametrize("kind", ["causal", "window", "right", "left", "left and causal", "holes", "by head"])
@pytest.mark.parametrize("low", [-np.inf, LOWEST, -1e4])
def test_random_masks(kind, low):
    generator = np.random.default_rng(len(kind))
    sizes = [(9, 300), (50, 50), (generator.integers(8, 200), generator.integers(200, 400))]
    masks = [(operands(*size), visible(kind, *size, generator)) for size in sizes]
    assert operators(ADDED) == operators(filled(low)) == ["sardonyx.FusedAttention"]
    check(filled(low), *(feed | {"m": mask} for feed, mask in masks))
    terms = [feed | {"m": np.where(mask, 0, low).astype(np.float32)} for feed, mask in masks]
    # A score that is added to -10000 keeps three decimals.
    check(ADDED, *terms, tolerance=2e-3 if low == -1e4 else 1e-5)


@pytest.mark.parametrize(
    ("operand", "value"), [("k", np.nan), ("k", np.inf), ("v", np.nan), ("v", np.inf), ("k", 1e6)]
)
def test_a_masked_key_that_matters_is_not_skipped(operand, value):
    feed = operands(40, 64) | {
        "m": np.where(np.arange(64) < 20, 0, -1e4).astype(np.float32).reshape(1, 1, 1, 64)
    }
    (ordinary,) = session(ADDED).run(None, feed)
    feed[operand][(1, 2, 0, 63) if operand == "k" else (1, 2, 63, 0)] = value
    assert not np.allclose(session(ADDED).run(None, feed)[0][1, 2], ordinary[1, 2], atol=0.1)
    check(ADDED, feed)


def test_masked_keys_take_no_time():
    running, feed = session(ADDED), operands(256, 2048, heads=1, depth=32)

    def seconds(count):
        mask = np.where(np.arange(2048) < count, 0, LOWEST).astype(np.float32).reshape(1, 1, 1, -1)
        start = time.thread_time()
        running.run(None, feed | {"m": mask})
        return time.thread_time() - start

    assert min(seconds(64) for _ in range(5)) < min(seconds(2048) for _ in range(5)) / 3
