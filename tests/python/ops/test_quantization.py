"""Conversions to and from codes, and the quantised operators that are not products."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from quantized import MICROSOFT, codes, scales
from support import check_node, peer, random, run_node

INTEGER_CODES = [
    np.uint8,
    np.int8,
    np.uint16,
    np.int16,
    ml_dtypes.uint4,
    ml_dtypes.int4,
    ml_dtypes.uint2,
    ml_dtypes.int2,
]
FLOAT_CODES = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float4_e2m1fn,
]
GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((5,), {"axis": 1}),
    ((37,), {"axis": -1}),
    ((3, 5, 3), {"axis": 2, "block_size": 16}),
    ((3, 3, 37), {"axis": 1, "block_size": 2}),
]


@pytest.mark.parametrize("dtype", INTEGER_CODES)
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_integer_codes(dtype, shape, attributes):
    parameters = [scales(*shape), codes(dtype, *shape)]
    check_node("QuantizeLinear", [random(3, 5, 37), *parameters], opset=25, **attributes)
    check_node("DequantizeLinear", [codes(dtype, 3, 5, 37), *parameters], opset=25, tolerance=0, **attributes)


@pytest.mark.parametrize("dtype", FLOAT_CODES)
def test_float_codes(dtype):
    parameters = [scales(5), np.zeros(5, dtype)]
    check_node("QuantizeLinear", [random(3, 5, 7) * 9, *parameters], opset=25, tolerance=0)
    check_node("DequantizeLinear", [random(3, 5, 7, dtype=dtype), *parameters], opset=25, tolerance=0)


def test_ties_round_to_even_before_the_zero_point_is_added():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
    expected = np.uint8([3, 5, 5, 3, 1, 255, 0, 255, 0, 0])
    check_node("QuantizeLinear", [x, np.float32(1), np.uint8(3)], expected=[expected])


def test_half_precision():
    x = random(300) * 100
    check_node(
        "QuantizeLinear", [x, np.float32(0.7), np.int8(0)], opset=25, precision=onnx.TensorProto.FLOAT16
    )
    for scale in np.float16(0.3), np.float32(0.3):
        inputs = [codes(np.int8, 40), scale]
        check_node("DequantizeLinear", inputs, opset=25, tolerance=0, output_dtype=onnx.TensorProto.FLOAT16)


def test_conversions_on_several_threads():
    check_node("QuantizeLinear", [random(7, 20011), scales(7), codes(np.int8, 7)], axis=0)
    check_node("DequantizeLinear", [codes(np.uint8, 141, 999), scales(999)], tolerance=0)


@pytest.mark.parametrize(
    "x", [random(100003), np.abs(random(9)), -np.abs(random(2, 7)), np.zeros(3, np.float32)]
)
def test_dynamic_quantization(x):
    check_node("DynamicQuantizeLinear", [x], outputs=3, tolerance=0)


def test_dynamic_quantization_of_nothing():
    expected = [np.zeros((0, 3), np.uint8), np.float32(1), np.uint8(0)]
    check_node("DynamicQuantizeLinear", [random(0, 3)], outputs=3, expected=expected)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([scales(3)], {}, "scale must have one element or the shape"),
        ([scales(4), codes(np.uint8, 3)], {}, "zero point has the shape"),
        ([scales(4)], {"axis": 2}, "axis"),
        ([scales(2, 1)], {"block_size": 2}, "scale must have one element or the shape"),
        ([scales(2, 2)], {"block_size": -2}, "block_size"),
    ],
)
def test_bad_scales_are_refused(inputs, attributes, message):
    with pytest.raises(Exception, match=message):
        run_node("QuantizeLinear", [random(2, 4), *inputs], **attributes)


@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "packing", [{"bits": 3}, {"bits": 8}, {"radix": 3, "group_size": 5}, {"radix": 7, "group_size": 22}]
)
def test_pack_and_unpack(word, axis, packing):
    x = (codes(np.uint8, 3, 29, 5).astype(int) % packing.get("radix", 2 ** packing.get("bits", 0))).astype(
        np.uint8
    )
    check_node("Pack", [x], opset=29, axis=axis, output_type=word, **packing)
    (packed,) = run_node("Pack", [x], opset=29, axis=axis, output_type=word, **packing)
    check_node("Unpack", [packed, np.int64(x.shape[axis])], opset=29, axis=axis, expected=[x], **packing)


def test_unpack_checks_its_count():
    with pytest.raises(Exception, match="words"):
        run_node("Unpack", [codes(np.uint8, 3), np.int64(100)], opset=29, bits=3)


GGUF_SIZES = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


@pytest.mark.parametrize("name", GGUF_SIZES)
def test_gguf_blocks(name):
    elements, size = GGUF_SIZES[name]
    attributes = {
        "format": f"gguf:{name}",
        "shape": [3, 2 * elements],
        "output_dtype": onnx.TensorProto.FLOAT,
    }
    check_node("DequantizePacked", [codes(np.uint8, 6 * size)], opset=29, tolerance=0, **attributes)


def quantized(dtype, *shape, seed=0):
    return [codes(dtype, *shape, seed=seed), np.float32(0.0213 + seed / 97), codes(dtype, seed=seed)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("op", ["Add", "Mul"])
@pytest.mark.parametrize("shapes", [[(3, 37), (3, 37)], [(2, 1, 9), (5, 1)], [(), (70001,)]])
def test_arithmetic(dtype, op, shapes):
    a, b = quantized(dtype, *shapes[0]), quantized(dtype, *shapes[1], seed=1)
    left, right = ((x.astype(np.float32) - zero.astype(np.float32)) * scale for x, scale, zero in (a, b))
    scale, limits = np.float32(0.043), np.iinfo(dtype)
    exact = np.rint((left + right if op == "Add" else left * right) / scale) + 7
    expected = np.clip(exact, limits.min, limits.max).astype(dtype)
    check_node(f"QLinear{op}", [*a, *b, scale, dtype(7)], expected=[expected], **MICROSOFT)


@pytest.mark.parametrize(
    "three", [(0.1, 0.3, 0.2), (0.5, 0.25, 1.5), (0.07, 0.21, 0.14), (1, 1, 1.9999999), (1e20, 1, 1e-20)]
)
def test_every_sum_of_two_codes_rounds_as_the_float_operators_do(three):
    """Many of these lie within a last bit of a tie."""
    a, b = np.indices((256, 256), np.uint8)
    of_a, of_b, of_y = np.float32(three)
    with np.errstate(over="ignore"):
        exact = np.rint(((a - np.float32(120)) * of_a + (b - np.float32(131)) * of_b) / of_y) + 128
    inputs = [a, of_a, np.uint8(120), b, of_b, np.uint8(131), of_y, np.uint8(128)]
    check_node("QLinearAdd", inputs, expected=[np.clip(exact, 0, 255).astype(np.uint8)], **MICROSOFT)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.13}),
        ("GlobalAveragePool", {}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 3], "strides": [2, 1], "channels_last": 1}),
    ],
)
def test_unary_operators(dtype, op, attributes):
    inputs = [*quantized(dtype, 2, 3, 5, 7), np.float32(0.0171), dtype(9)]
    check_node(f"QLinear{op}", inputs, constant=(1, 2, 3, 4), expected=peer, **MICROSOFT, **attributes)


def test_concat_and_where():
    a, b, result = (
        quantized(np.uint8, 2, 5),
        quantized(np.uint8, 2, 5, seed=1),
        [np.float32(0.0171), np.uint8(99)],
    )
    check_node("QLinearConcat", [*result, *a, *b], axis=1, expected=peer, **MICROSOFT)
    check_node("QLinearWhere", [random(2, 5) > 0, *a, *b, *result], expected=peer, **MICROSOFT)


def gather_blocks(inputs, **attributes):
    check_node(
        "GatherBlockQuantized",
        inputs,
        constant=(0, 2, 3),
        expected=peer,
        block_size=16,
        **MICROSOFT,
        **attributes,
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("with_zero_points", [False, True])
def test_gather_from_packed_bytes(bits, with_zero_points):
    zero_points = [codes(np.uint8, 9, -(-3 * bits // 8))] * with_zero_points
    gather_blocks(
        [codes(np.uint8, 9, 6 * bits), np.int64([[8, -9], [3, 3]]), scales(9, 3), *zero_points], bits=bits
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("gather_axis", [0, 1, 2])
@pytest.mark.parametrize(("quantize_axis", "blocks"), [(1, (3, 2, 40)), (2, (3, 20, 3))])
def test_gather_from_four_bits(dtype, gather_axis, quantize_axis, blocks):
    inputs = [codes(dtype, 3, 20, 40), np.int32([2, -1, 0]), scales(*blocks), codes(dtype, *blocks)]
    gather_blocks(inputs, gather_axis=gather_axis, quantize_axis=quantize_axis)
