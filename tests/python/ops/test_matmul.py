"""MatMul, Gemm and com.microsoft's fused forms of them."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidGraph
from support import check_node, peer, random, run_node


def check_matmul(a, b):
    expected = [np.matmul(a.astype(np.float64), b).astype(a.dtype)]
    check_node("MatMul", [a, b], expected=expected)
    check_node("MatMul", [a, b], expected=expected, constant=[1])


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 6, 7, 13, 49, 300])
@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (7, 9), (32, 64), (33, 135), (2500, 40), (96, 700)])
def test_every_tile_shape(rows, depth, columns):
    check_matmul(random(rows, depth), random(depth, columns))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((4, 5), (1, 1, 5, 6)),
        ((12, 40, 32), (12, 32, 40)),
        ((0, 2), (2,)),
        ((3, 0), (0, 4)),
        ((2, 3), (3, 0)),
    ],
)
def test_vectors_batches_and_empty_operands(a, b):
    check_matmul(random(*a), random(*b))


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("depth", "columns"), [(1100, 1001), (20_000, 70), (300_001, 3)])
def test_large_weights_that_are_packed_in_pieces(depth, columns, transposed):
    # Small whole numbers keep such long sums exact.
    rng = np.random.default_rng(0)
    a, b, c = (
        rng.integers(-3, 4, shape).astype(np.float32) for shape in [(2, depth), (depth, columns), columns]
    )
    check_node("Gemm", [a, b.T if transposed else b, c], transB=transposed, expected=[a @ b + c], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integers_are_exact_and_wrap(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, np.iinfo(dtype).max, shape, dtype) for shape in [(2, 3, 4), (4, 5)])
    check_node("MatMul", [a, b], expected=[a @ b])


def test_doubles_keep_their_precision():
    check_node("MatMul", [random(7, 9, dtype=np.float64), random(9, 4, dtype=np.float64)], tolerance=1e-14)


@pytest.mark.parametrize("constant", [(), (1, 2)])
@pytest.mark.parametrize("c_shape", [(), (20,), (9, 1), (9, 20)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(trans_a, trans_b, c_shape, constant):
    a, b = random(9, 33), random(33, 20)
    inputs = [a.T if trans_a else a, b.T if trans_b else b, random(*c_shape)]
    check_node("Gemm", inputs, constant=constant, transA=trans_a, transB=trans_b, alpha=0.5, beta=-2.0)


@pytest.mark.parametrize(
    "attributes", [{"transA": 1}, {"transB": 1, "alpha": 0.25}, {"transBatchA": 1, "transBatchB": 1}]
)
def test_fused_matmul(attributes):
    check_node(
        "FusedMatMul",
        [random(4, 4, 4), random(4, 4, 4, seed=1)],
        domain="com.microsoft",
        expected=peer,
        **attributes,
    )


def test_fused_gemm():
    attributes = {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3}
    inputs = [random(3, 8), random(5, 8), random(5)]
    check_node("FusedGemm", inputs, constant=[1, 2], domain="com.microsoft", expected=peer, **attributes)


def test_mismatched_sizes_are_named():
    with pytest.raises(InvalidGraph, match=r"inner sizes .* 3 and 4"):
        run_node("MatMul", [random(2, 3), random(4, 5)])
