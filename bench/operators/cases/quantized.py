"""Operators on 8-bit codes and 4-bit blocks, and float operators in the QDQ format."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operators.case import Case, Input, op
from operators.operands import (
    Operand,
    codes,
    const,
    given,
    positive,
    real,
    whole,
)

#: Rounding may move a result to the next code.
ONE_CODE = 0.01
_SCALE, _ZERO = 0.05, np.uint8(128)


def signed_weights(*shape: int) -> Operand:
    """Of 7 bits, as ONNX Runtime's quantiser advises for AVX2, where its sums of 8-bit ones saturate."""
    return const(whole(*shape, dtype=np.int8, low=-64, high=64))


def dequantized(*shape: int) -> Case:
    return op("DequantizeLinear", codes(*shape), _SCALE, _ZERO)


def dequantized_weights(*shape: int, axis: int) -> Case:
    scales = const(real(shape[axis], low=0.001, high=0.002))
    zeros = const(given([0] * shape[axis], np.int8))
    return op("DequantizeLinear", signed_weights(*shape), scales, zeros, axis=axis)


def quantized(node: Case, scale: float = _SCALE) -> Case:
    return op("QuantizeLinear", node, scale, _ZERO, tolerance=ONE_CODE)


def conversions() -> Iterator[Case]:
    for shape in [(1, 3, 224, 224), (1, 128, 768)]:
        yield op("QuantizeLinear", real(*shape), _SCALE, _ZERO, tolerance=ONE_CODE)
        yield op("DynamicQuantizeLinear", real(*shape), outputs=3, tolerance=ONE_CODE)
        yield dequantized(*shape)
    yield op("QuantizeLinear", real(128, 768), _SCALE, np.int8(0), tolerance=0.02)
    yield op("QuantizeLinear", real(128, 768), 0.001, np.uint16(32768))
    yield op("QuantizeLinear", real(1, 64, 56, 56), const(positive(64)), const(codes(64)), tolerance=ONE_CODE)
    yield op("DequantizeLinear", codes(1, 64, 56, 56), const(positive(64)), const(codes(64)))
    yield op("DequantizeLinear", codes(256, 768), const(positive(768)), const(codes(768)))
    yield op("DequantizeLinear", whole(128, 768, dtype=np.int32), _SCALE)


def products() -> Iterator[Case]:
    for rows, depth, columns in [(1, 768, 768), (128, 384, 384), (32, 1536, 384)]:
        x, w = codes(rows, depth), signed_weights(depth, columns)
        yield op("MatMulInteger", x, w, _ZERO)
        yield op("MatMulInteger", x, const(codes(depth, columns)), _ZERO, _ZERO)
        yield op("QLinearMatMul", x, _SCALE, _ZERO, w, 0.001, np.int8(0), 0.2, _ZERO, tolerance=ONE_CODE)
        yield op("ms.DynamicQuantizeMatMul", real(rows, depth), w, const(positive(columns)), tolerance=1e-3)
    yield op("MatMulInteger", codes(12, 128, 64), codes(12, 64, 128), _ZERO, _ZERO)
    yield quantized(op("MatMul", dequantized(128, 384), dequantized_weights(384, 384, axis=1)), 0.2)
    yield quantized(op("MatMul", dequantized(12, 128, 64), dequantized(12, 64, 128)), 4.0)
    for rows, bits, block, level in [
        (1, 4, 32, 4),
        (32, 4, 32, 4),
        (1, 4, 128, 0),
        (32, 4, 32, 0),
        (1, 8, 32, 4),
    ]:
        blocks = 1024 // block
        w, scales = const(codes(1024, blocks, block * bits // 8)), const(positive(1024 * blocks))
        sizes: dict[str, Any] = {"K": 1024, "N": 1024, "bits": bits, "block_size": block}
        yield op(
            "ms.MatMulNBits", real(rows, 1024), w, scales, accuracy_level=level, tolerance=ONE_CODE, **sizes
        )


def convolutions() -> Iterator[Case]:
    for image, filters, kernel, stride, group in [
        ((1, 3, 224, 224), 32, 3, 2, 1), ((1, 64, 28, 28), 64, 3, 1, 1), ((1, 256, 14, 14), 512, 1, 1, 1),
        ((1, 144, 56, 56), 144, 3, 1, 144), ((1, 128, 28, 28), 128, 3, 1, 32),
    ]:  # fmt: skip
        shape = (filters, image[1] // group, kernel, kernel)
        window: dict[str, Any] = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": group}
        x, w = codes(*image), signed_weights(*shape)
        yield op("ConvInteger", x, const(codes(*shape)), _ZERO, _ZERO, **window)
        yield op(
            "QLinearConv", x, _SCALE, _ZERO, w, 0.001, np.int8(0), 0.1, _ZERO, tolerance=ONE_CODE, **window
        )
        yield quantized(op("Conv", dequantized(*image), dequantized_weights(*shape, axis=0), **window), 0.1)


def others() -> Iterator[Case]:
    image = (1, 64, 56, 56)
    for operator in ("Sigmoid", "LeakyRelu", "Relu", "HardSwish", "Tanh", "GlobalAveragePool"):
        yield quantized(op(operator, dequantized(*image)), 0.01)
    for operator in ("Add", "Mul"):
        yield quantized(op(operator, dequantized(*image), dequantized(*image)), 0.2)
        yield quantized(op(operator, dequantized(*image), dequantized(1, 64, 1, 1)), 0.2)
        operands: list[Input] = [codes(*image), _SCALE, _ZERO, codes(*image), _SCALE, _ZERO, 0.2, _ZERO]
        yield op(f"ms.QLinear{operator}", *operands, tolerance=ONE_CODE)
    for operator in ("MaxPool", "AveragePool"):
        yield quantized(op(operator, dequantized(*image), kernel_shape=[2, 2], strides=[2, 2]))
    for scale in (_SCALE, 0.08):
        yield quantized(op("Concat", dequantized(*image), dequantized(*image), axis=1), scale)
    yield quantized(op("Softmax", dequantized(12, 128, 128)), 0.004)
    yield quantized(op("Transpose", dequantized(*image), perm=[0, 2, 3, 1]))
    yield quantized(op("Resize", dequantized(1, 64, 28, 28), None, [1.0, 1.0, 2.0, 2.0]))
    yield op("MaxPool", codes(1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    yield op("ms.QLinearSigmoid", codes(*image), _SCALE, _ZERO, 0.004, np.uint8(0), tolerance=ONE_CODE)
    yield op(
        "ms.QLinearGlobalAveragePool", codes(1, 1280, 7, 7), _SCALE, _ZERO, 0.02, _ZERO, tolerance=ONE_CODE
    )
    # GGUF's q4_0, q8_0, q5_k and q6_k, and float16. Small bytes keep the scales finite.
    for number, row_bytes in [(2, 576), (8, 1088), (13, 704), (14, 840), (1, 2048)]:
        table = const(whole(2000, row_bytes, dtype=np.uint8, high=60))
        yield op("ms.GatherPacked", table, whole(128, high=2000), packed_type=number, K=1024, output_dtype=1)
    table, scales = const(codes(8000, 288)), const(positive(8000, 18))
    yield op("ms.GatherBlockQuantized", table, whole(1, 128, high=8000), scales, block_size=32)
