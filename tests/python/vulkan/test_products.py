"""Tiles, vectors and parts of the depth, for weights of floats and of codes."""

import ml_dtypes
import numpy as np
import pytest

from quantized import MICROSOFT, block_weights, codes, scales
from sardonyx.capi.onnxruntime_pybind11_state import NotImplemented as Declined
from support import assert_same, node_model, operators, parse, random
from vulkan.on_device import WITH_AND_WITHOUT_SUBGROUPS, check, check_node, check_same_bits, session

TILES = [{"tile": name} for name in ["32x64", "64x64", "64x128", "128x64", "128x128"]]


def test_every_tile_gives_the_same_sums():
    model, feed = node_model("MatMul", [random(132, 40), random(40, 136)])
    check_same_bits(model, feed, *TILES)


def test_a_timed_tile_gives_the_same_sums():
    model, feed = node_model("MatMul", [random(128, 512), random(512, 128)])
    check_same_bits(model, feed, {"tile": "timed"}, {"tile": "estimated"})


@pytest.mark.heavy
@pytest.mark.parametrize("transposes_a", [0, 1])
@pytest.mark.parametrize("transposes_b", [0, 1])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(132, 36, 136), (131, 37, 133)])
def test_every_tile_in_every_direction(transposes_a, transposes_b, rows, depth, columns):
    a, b = random(rows, depth), random(depth, columns)
    inputs = [a.T.copy() if transposes_a else a, b.T.copy() if transposes_b else b]
    check_same_bits(*node_model("Gemm", inputs, transA=transposes_a, transB=transposes_b), *TILES)


@pytest.mark.heavy
@pytest.mark.parametrize("kernel", [1, 3])
def test_every_tile_convolves(kernel):
    inputs = [random(2, 5, 10, 14), random(130, 5, kernel, kernel), random(130)]
    check_same_bits(*node_model("Conv", inputs, constant=(1, 2)), *TILES)


@pytest.mark.heavy
def test_every_tile_reads_codes():
    weights, attributes, _ = block_weights(70, 130, 4, 16, "packed")
    check_same_bits(*node_model("MatMulNBits", [random(130, 70), *weights], **attributes), *TILES)


@pytest.mark.parametrize(
    ("a", "b", "transposes_b"),
    [((1, 2100), (2100, 36), 0), ((7, 50), (50, 37), 0), ((1, 1028), (9, 1028), 1), ((2, 67), (30, 67), 1)],
)
def test_few_rows(a, b, transposes_b):
    model, feed = node_model("Gemm", [random(*a), random(*b)], transB=transposes_b)
    check_same_bits(model, feed, *WITH_AND_WITHOUT_SUBGROUPS)


def test_the_epilogue_follows_the_parts_of_the_depth():
    model = parse(
        """g (float[?, 600] x, float[?, 7] r, float[2, 64, 3, 3] image) => (y, z) {
            p = MatMul(x, w) q = Add(p, b) s = Add(q, r) y = Relu(s)
            c = Conv<pads=[1, 1, 1, 1]>(image, k, b) z = Relu(c)
        }""",
        w=random(600, 7),
        b=random(7),
        k=random(7, 64, 3, 3),
    )
    assert {"sardonyx.Linear", "sardonyx.FusedConv"} <= set(operators(model))
    check(model, *({"x": random(10, 600), "r": random(n, 7), "image": random(2, 64, 3, 3)} for n in (10, 1)))


def check_blocks(bits, zero_points, depth, columns, block_size):
    weights, attributes, matrix = block_weights(depth, columns, bits, block_size, zero_points)
    bias = random(columns)
    model, _ = node_model(
        "MatMulNBits",
        [random(1, 1, depth), *weights, None, bias],
        constant=range(1, 6),
        symbolic=True,
        **attributes,
    )
    loaded = session(model)
    for rows in (1, 11):
        x = random(1, rows, depth)
        assert_same(loaded.run(None, {"x0": x}), [(x @ matrix + bias).astype(np.float32)])


@pytest.mark.parametrize(
    "case", [(4, None, 576, 40, 32), (2, "packed", 83, 67, 16), (8, "float", 200, 9, 128)], ids=str
)
def test_block_weights(case):
    check_blocks(*case)


@pytest.mark.heavy
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
def test_block_weights_of_every_form(bits, zero_points):
    for sizes in [(83, 67, 16), (85, 3, 256), (4100, 5, 64), (33001, 2, 4096)]:
        check_blocks(bits, zero_points, *sizes)


def test_a_gated_layer_whose_rows_the_cpu_would_round():
    (gate, _, gate_matrix), (up, _, up_matrix) = (block_weights(576, 40, 4, 32, seed=seed) for seed in (0, 1))
    product = "com.microsoft.MatMulNBits<K=576, N=40, bits=4, block_size=32, accuracy_level=4>"
    model = parse(
        f"""g (float[1, 576] x) => (y) {{
            g = {product}(x, gate, scale) u = {product}(x, up, scale, "", "", bias)
            s = Sigmoid(g) a = Mul(g, s) y = Mul(a, u)
        }}""",
        gate=gate[0],
        up=up[0],
        scale=gate[1],
        bias=random(40),
    )
    loaded, x = session(model), random(1, 576)
    assert [node.op_type for node in loaded.placement()] == ["JointMatMulNBits"]
    g = x @ gate_matrix
    expected = g / (1 + np.exp(-g)) * (x @ up_matrix + random(40))
    assert_same(loaded.run(None, {"x": x}), [expected.astype(np.float32)])


def test_block_weights_that_are_fed_or_empty():
    weights, attributes, _ = block_weights(576, 40, 4, 32)
    check_node("MatMulNBits", random(1, 576), *weights, **attributes)
    nothing = [np.zeros(0, np.uint8), np.zeros(0, np.float32), None, None]
    check_node("MatMulNBits", random(1, 576), *nothing, random(40), constant=(1, 2), **attributes)
    with pytest.raises(Declined, match="does not take g_idx"):
        check_node("MatMulNBits", random(1, 576), *weights, np.zeros(576, np.int32), **attributes)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis", "quantize_axis"),
    [
        (np.uint8, 2, 0, 2),
        (np.uint8, 4, 0, 2),
        (np.uint8, 8, 1, 2),
        (ml_dtypes.int4, 4, 2, 1),
        (ml_dtypes.uint4, 4, 1, 0),
    ],
)
def test_gathering_blocks(dtype, bits, gather_axis, quantize_axis, has_zero_points):
    shape, per_element = [17, 35, 44], 8 // bits if dtype == np.uint8 else 1
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    table = codes(dtype, *shape[:-1], shape[-1] // per_element)
    zero_points = codes(dtype, *blocks[:-1], -(-blocks[-1] // per_element)) if has_zero_points else None
    indices = np.array([[0, 16, -1], [-17, 99, -99]], np.int32 if has_zero_points else np.int64)
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16, "bits": bits}
    inputs = [table, indices, scales(*blocks), zero_points]
    check_node("GatherBlockQuantized", *inputs, constant=(0, 2, 3), tolerance=0, **attributes, **MICROSOFT)
