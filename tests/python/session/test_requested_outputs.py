"""A run computes only what the outputs that it is asked for need."""

import itertools

import numpy as np
import pytest

from encoders import steps_of
from support import PLAIN, assert_same, assert_same_bits, parse, random, session

BRANCHES = parse(
    """g (float[n,4] x, int64[k] picks) => (float[] a, float[] b, int64[] sizes, float[] c) {
        shared = MatMul(x, w) a = Softmax(shared) b = Gather(shared, picks) sizes = Shape(b) c = Erf(x) }""",
    w=random(4, 4),
)


@pytest.mark.parametrize(
    ("name", "steps"), [("a", {"Linear", "Softmax"}), ("b", {"Linear", "Gather"}), ("c", {"Erf"})]
)
def test_other_steps_do_not_run(name, steps):
    feed = {"x": random(3, 4), "picks": np.array([1])}
    assert {step["op_type"] for step in steps_of(BRANCHES, feed, [name])} == steps


def test_any_order_of_requests_and_shapes():
    generator = np.random.default_rng(0)
    names = ["a", "b", "sizes", "c"]
    requests = [list(some) for count in (1, 2, 4) for some in itertools.permutations(names, count)]
    running, whole = session(BRANCHES), session(BRANCHES)
    for i in generator.integers(len(requests), size=200):
        feed = {
            "x": random(generator.integers(1, 4), 4, seed=i),
            "picks": np.zeros(generator.integers(3), np.int64),
        }
        expected = dict(zip(names, whole.run(None, feed), strict=True))
        assert_same_bits(running.run(requests[i], feed), [expected[name] for name in requests[i]])


def test_a_step_that_is_left_out_cannot_fail():
    running, feed = session(BRANCHES), {"x": random(3, 4), "picks": np.array([9])}
    assert running.run(["a"], feed)[0].shape == (3, 4)
    with pytest.raises(Exception, match="Gather"):
        running.run(["b"], feed)


def test_a_node_makes_its_further_outputs_only_when_they_are_asked_for():
    model = parse(
        """g (float[2,2,9,4] q) => (float[] y, float[] scores, float[] normed, float[] mean) {
            y, "", "", scores = Attention(q, q, q) normed, mean = LayerNormalization(q, scale) }""",
        opset=23,
        scale=random(4),
    )
    feed = {"q": random(2, 2, 9, 4)}
    names = ["y", "scores", "normed", "mean"]
    expected = dict(zip(names, session(model, PLAIN).run(None, feed), strict=True))
    running = session(model)
    for name in [*names, "y", "mean", "normed", "scores"]:
        assert_same(running.run([name], feed), [expected[name]])
