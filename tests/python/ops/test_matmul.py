"""MatMul, Gemm and com.microsoft's fused forms of them."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidGraph
from support import check, check_node, node_model, peer, random, run_node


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_operands_that_come_at_run_time(dtype, trans_a, trans_b):
    """Whole numbers make every sum exact, whichever method the sizes choose."""
    rng = np.random.default_rng(0)
    sizes = [1, 2, 3, 5, 6, 7, 8, 12, 13, 16, 17, 33, 64, 71, 300]
    shapes = [
        *rng.choice(sizes, (60, 3)),
        (1, 700, 4500),
        (9, 20, 1100),
        (1100, 530, 1),
        (530, 600, 9),
        (2, 0, 40),
        (600, 2, 300),
    ]
    pairs = [(rng.integers(-9, 9, (m, k)), rng.integers(-9, 9, (k, n))) for m, k, n in shapes]
    feeds = [
        {
            "x0": (a.T if trans_a else a).astype(dtype, order="C"),
            "x1": (b.T if trans_b else b).astype(dtype, order="C"),
        }
        for a, b in pairs
    ]
    model, _ = node_model("Gemm", list(feeds[0].values()), symbolic=True, transA=trans_a, transB=trans_b)
    products = iter([(a @ b).astype(dtype)] for a, b in pairs)
    check(model, *feeds, expected=lambda *_: next(products), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "columns", "trans_b"), [(1, 70, 0), (3, 70, 1), (5, 70, 0), (70, 2, 0), (40, 37, 1)]
)
def test_infinity_reaches_only_its_own_row_and_column(dtype, rows, columns, trans_b):
    a, b = np.abs(random(rows, 45, dtype=dtype)), np.abs(random(45, columns, dtype=dtype))
    a[rows // 2, 39], b[38, -1] = np.inf, np.inf
    expected = [(a[:, :, None] * b).sum(1)]
    check_node("Gemm", [a, b.T.copy() if trans_b else b], transB=trans_b, expected=expected)
