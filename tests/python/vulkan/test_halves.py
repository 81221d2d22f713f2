"""Providers are offered half-precision nodes as the model has them, fused, and widen their own."""

import numpy as np
import pytest

from support import OPTIMIZED, PLAIN, parse, random
from vulkan.on_device import CPU, VULKAN, check, session


def halves(*shape, seed=0):
    return random(*shape, dtype=np.float16, seed=seed)


def placed(loaded):
    return [(node.op_type, node.provider) for node in loaded.placement()]


BLOCK = parse(
    """g (float16[1, 4, 6, 6] x) => (y) {
        c = Conv(x, w)
        n = BatchNormalization(c, scale, shift, mean, variance)
        r = Relu(n)
        f = Flatten(r)
        p = Gemm<alpha = 0.3>(f, m, bias)
        y = Tanh(p)
    }""",
    w=halves(5, 4, 3, 3),
    m=halves(80, 7) / 8,
    bias=halves(7),
    variance=np.abs(halves(5)) + 1,
    **{name: halves(5, seed=i + 1) for i, name in enumerate(["scale", "shift", "mean"])},
)


def test_placement_sees_fused_nodes_and_no_casts():
    assert placed(session(BLOCK)) == [("FusedConv", VULKAN), ("Flatten", VULKAN), ("Linear", VULKAN)]


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
def test_the_device_gives_the_results_of_the_cpu(level):
    check(BLOCK, {"x": halves(1, 4, 6, 6)}, tolerance=1e-3, level=level)


@pytest.mark.parametrize("level", [PLAIN, OPTIMIZED])
@pytest.mark.parametrize(
    ("steps", "x", "expected"),
    [
        ("s = Add(x, x) y = Sub(s, x)", 40000, 40000),
        ("s = Add(big, big) y = Sub(s, x)", 40000, 40000),
        ("p = Mul(x, tenth) y = Floor(p)", 10, 1),
        ("s = Add(x, x) f = Cast<to = 1>(s) h = Cast<to = 10>(f) y = Sub(h, x)", 40000, np.inf),
    ],
)
@pytest.mark.parametrize("provider", [VULKAN, CPU])
def test_every_provider_rounds_at_the_same_places(provider, steps, x, expected, level):
    model = parse(f"g (float16[1] x) => (y) {{ {steps} }}", big=np.float16([40000]), tenth=np.float16(0.1))
    assert session(model, level, [provider]).run(None, {"x": np.float16([x])})[0].tolist() == [expected]
