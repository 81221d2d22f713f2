"""Providers are offered half-precision nodes as the model has them, fused, and widen their own."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from support import OPTIMIZED, PLAIN, node_model, parse, random
from vulkan.on_device import CPU, VULKAN, check, check_node, session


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


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_is_unpacked_and_packed_as_it_was(dtype):
    every = np.arange(1, 2**16, dtype=np.uint16)
    model, feed = node_model("Slice", [every.view(dtype), *np.int64([[-1], [-(2**20)], [0], [-1]])])
    np.testing.assert_array_equal(session(model).run(None, feed)[0].view(np.uint16), every[::-1])
    with np.errstate(invalid="ignore"):  # NumPy warns of each signalling NaN.
        check_node("Cast", every.view(dtype), to=TensorProto.FLOAT, tolerance=0)


@pytest.mark.parametrize("half_storage", [0, 1])
@pytest.mark.parametrize(("dtype", "columns"), [(np.float16, 260), (ml_dtypes.bfloat16, 259)])
def test_weights_that_are_halves(half_storage, dtype, columns):
    model = parse(
        "g (int64[?] ids) => (y) { x = Gather(table, ids) p = MatMul(x, w) y = Add(p, bias) }",
        table=random(300, 257).astype(dtype),
        w=random(257, columns, seed=1).astype(dtype),
        bias=random(columns).astype(dtype),
    )
    feeds = [{"ids": np.arange(-1, rows - 1) * 7} for rows in (1, 9)]
    tolerance = float(ml_dtypes.finfo(dtype).eps)
    check(model, *feeds, tolerance=tolerance, options={"half_storage": half_storage})
