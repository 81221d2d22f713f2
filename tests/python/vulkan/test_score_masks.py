"""Each kind of arithmetic that fused attention does on its scores; and the CPU's skipping stays the CPU's."""

import numpy as np
import pytest

from encoders import encoder, padded
from support import operators, parse, random
from vulkan.on_device import check


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(r, bias) s = Max(a, lowest)",
        "a = Add(r, bias) s = Clip(a, low, high)",
        "a = Add(r, bias) s = Mul(a, high)",
        "a = Mul(r, factors) s = Add(a, bias)",
    ],
)
@pytest.mark.parametrize("queries", [2, 40])
def test_clamps_and_factors(body, queries):
    model = parse(
        f"""g (float[2,s,8] q, float[2,8,t] k, float[2,t,8] v, float[s,t] bias, float[t] factors)
            => (float[] y) {{ r = MatMul(q, k) {body} p = Softmax(s) y = MatMul(p, v) }}""",
        lowest=np.finfo(np.float32).min,
        low=np.float32(-1),
        high=np.float32(0.5),
    )
    assert operators(model) == ["sardonyx.FusedAttention"]
    bias = np.where(np.arange(50) < 30, random(queries, 50), -np.inf).astype(np.float32)
    bias[1] = -np.inf
    operands = {"q": random(2, queries, 8), "k": random(2, 8, 50), "v": random(2, 50, 8)}
    check(model, operands | {"bias": bias, "factors": random(50)})


def test_a_pooled_encoder_is_taken_whole():
    check(encoder("mean"), padded([9, 3]), tolerance=1e-4)
