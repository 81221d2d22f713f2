"""Operators that draw random numbers."""

import numpy as np
import pytest
from onnx import TensorProto

import sardonyx
from support import assert_same, check_node, node_model, parse, random, run_node, session

COUNT = 100_001


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_distributions(dtype):
    like = np.zeros(COUNT, dtype)
    (normal,) = run_node("RandomNormalLike", [like], mean=2.0, scale=3.0, seed=1.0)
    (uniform,) = run_node("RandomUniformLike", [like], low=-1.0, high=3.0, seed=1.0)
    (flips,) = run_node("Bernoulli", [like + dtype(0.25)], seed=1.0)
    assert normal.dtype == uniform.dtype == flips.dtype == dtype
    standard = (normal.astype(np.float64) - 2) / 3
    moments = [np.mean(standard**power) for power in (1, 2, 3, 4)]
    np.testing.assert_allclose(moments, [0, 1, 0, 3], atol=0.1)
    assert abs(np.mean(standard[1:] * standard[:-1])) < 0.02
    np.testing.assert_allclose(np.histogram(uniform, 4, (-1, 3))[0] / COUNT, 0.25, atol=0.01)
    assert flips.astype(np.float64).mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("op", ["RandomNormal", "RandomUniform"])
def test_a_seed_fixes_the_series_at_any_thread_count(op):
    model, _ = node_model(op, [], shape=[COUNT], seed=5.0)
    one, two = session(model), session(model, threads=2)
    first, second = one.run(None, {}), one.run(None, {})
    assert_same(two.run(None, {}), first, 0)
    assert_same(two.run(None, {}), second, 0)
    assert not np.array_equal(first, second)


def test_nodes_without_a_seed_are_independent():
    model = parse("g () => (a, b) { a = RandomNormal<shape=[9]>()  b = RandomNormal<shape=[9]>() }")
    draws = [*session(model).run(None, {}), *session(model).run(None, {})]
    assert len({draw.tobytes() for draw in draws}) == 4


def test_multinomial():
    logits = np.float32([[1000, -np.inf, 1000 + np.log(3)], [-np.inf, 0, -np.inf]])
    (samples,) = run_node("Multinomial", [logits], sample_size=20_000, dtype=TensorProto.INT64, seed=0.0)
    assert samples.dtype == np.int64
    np.testing.assert_allclose(np.bincount(samples[0]) / 20_000, [0.25, 0, 0.75], atol=0.02)
    assert (samples[1] == 1).all()
    for impossible in (np.float32([[-np.inf]]), np.float32([[np.nan, 0]]), random(1, 0)):
        with pytest.raises(sardonyx.Error, match="finite probability"):
            run_node("Multinomial", [impossible])


def test_dropout():
    x = random(3, 50)
    for inputs in ([x], [x, np.float32(0.5), False], [x, np.float32(0), True]):
        for constant in ((), (1, 2)):
            check_node("Dropout", inputs, outputs=2, constant=constant, expected=[x, np.ones(x.shape, bool)])
    y, kept = run_node("Dropout", [x, np.float32(0.75), True], outputs=2, constant=(1, 2), seed=3)
    assert 20 < kept.sum() < 60
    assert_same(y, x * kept * 4)
    with pytest.raises(sardonyx.Error, match="ratio"):
        run_node("Dropout", [x, np.float32(1), True])
