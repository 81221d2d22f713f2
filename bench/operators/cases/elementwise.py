"""Operators that take each element on its own."""

from collections.abc import Iterator

import numpy as np
from onnx import helper

from operators.case import Case, op
from operators.operands import (
    codes,
    const,
    double,
    mask,
    positive,
    real,
    weights,
    whole,
)

TOKENS, WIDE, IMAGE = (1, 128, 768), (1, 197, 3072), (1, 64, 56, 56)
TABLE = (1000, 64)


def activations() -> Iterator[Case]:
    for operator in (
        "Relu",
        "LeakyRelu",
        "Sigmoid",
        "HardSigmoid",
        "HardSwish",
        "Tanh",
        "Elu",
        "Selu",
        "Celu",
        "Softplus",
        "Softsign",
        "Mish",
        "ThresholdedRelu",
    ):
        yield op(operator, real(*IMAGE))
    for shape in (TOKENS, WIDE):
        yield op("Gelu", real(*shape))
        yield op("Gelu", real(*shape), approximate="tanh")
        yield op("ms.BiasGelu", real(*shape), weights(shape[-1]))
        yield op("ms.FastGelu", real(*shape), weights(shape[-1]))
        yield op("ms.QuickGelu", real(*shape))
    yield op("Clip", real(*IMAGE), 0.0, 6.0)
    yield op("PRelu", real(*IMAGE), weights(64, 1, 1))
    yield op("Relu", real(1, 64))
    for operator in ("Relu", "Sigmoid", "Tanh"):
        yield op(operator, double(*TABLE))
    yield op("Gelu", real(*TOKENS, dtype=np.float16), tolerance=2e-3)


def unary() -> Iterator[Case]:
    for operator in ("Abs", "Neg", "Exp", "Erf", "Sin", "Cos", "Atan", "Floor", "Ceil", "Round", "Sign"):
        yield op(operator, real(*TOKENS))
    for operator in ("Log", "Sqrt", "Reciprocal"):
        yield op(operator, positive(*TOKENS))
    for operator in ("Tan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Atanh"):
        yield op(operator, real(*TABLE, low=-0.9, high=0.9))
    for operator in ("Abs", "Neg", "Exp", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Floor", "Round"):
        yield op(operator, positive(*TABLE, dtype=np.float64))
    for operator in ("Abs", "Neg", "Sign"):
        yield op(operator, whole(*TABLE, low=-100))
    yield op("Clip", whole(*TABLE), 10, 50)
    yield op("Clip", double(*TABLE), np.float64(0), np.float64(1))


def binary() -> Iterator[Case]:
    for left, right in [
        (TOKENS, TOKENS), (TOKENS, (768,)), (TOKENS, (1, 128, 1)), (IMAGE, (1, 64, 1, 1)), (IMAGE, ()),
        ((1, 12, 128, 128), (1, 1, 1, 128)), ((1, 224, 224, 3), (3,)), ((8400, 2), (8400, 1)),
        ((300, 1, 2), (1, 300, 2)), ((512, 1), (1, 512)), ((1, 960, 7, 7), (1, 960, 1, 1)),
    ]:  # fmt: skip
        yield op("Add", real(*left), real(*right))
        yield op("Div", real(*left), positive(*right))
    for operator in ("Sub", "Mul", "Max", "Min"):
        yield op(operator, real(*IMAGE), real(*IMAGE))
    for operator in ("Sum", "Mean"):
        yield op(operator, real(*IMAGE), real(*IMAGE), real(*IMAGE))
    for exponent in (2.0, 3.0, 0.5, 0.3):
        yield op("Pow", positive(*TOKENS), exponent)
    yield op("Pow", 10000.0, positive(*TABLE))
    yield op("Pow", double(*TABLE), np.float64(2))
    yield op("Pow", positive(*TABLE, dtype=np.float64), np.float64(1.5))
    yield op("Pow", whole(*TABLE), 2)
    yield op("Pow", whole(*TABLE), 2.0)
    yield op("Mod", double(*TABLE), np.float64(0.7), fmod=1)
    yield op("Mod", real(*TABLE), 1.0, fmod=1)
    for operator in ("Add", "Mul", "Div", "Max"):
        yield op(operator, double(*TABLE), const(positive(64, dtype=np.float64)))
    for dtype in (np.int32, np.int64):
        for operator in ("Add", "Mul", "Div", "Min"):
            yield op(operator, whole(*TABLE, dtype=dtype, high=50000), whole(*TABLE, dtype=dtype, low=1))
        for operator in ("Div", "Mod"):
            yield op(operator, whole(*TABLE, dtype=dtype, high=50000), dtype(80))
    yield op("Add", real(*TOKENS, dtype=np.float16), real(*TOKENS, dtype=np.float16), tolerance=2e-3)


def logic() -> Iterator[Case]:
    for operator in ("Greater", "LessOrEqual", "Equal"):
        yield op(operator, real(*TOKENS), 0.5)
        yield op(operator, whole(512, 1), whole(1, 512))
    yield op("Less", real(*TOKENS), real(*TOKENS))
    yield op("Less", double(*TABLE), weights(64, dtype=np.float64))
    yield op("Equal", whole(*TABLE, dtype=np.int32), np.int32(0))
    for operator in ("And", "Or", "Xor"):
        yield op(operator, mask(4, 1, 256, 256), mask(4, 1, 1, 256))
    yield op("Not", mask(4, 1, 256, 256))
    for operator in ("IsNaN", "IsInf"):
        yield op(operator, real(*TOKENS))
        yield op(operator, double(*TABLE))
    yield op("Where", mask(1, 1, 128, 128), real(1, 12, 128, 128), -1e9)
    yield op("Where", mask(*TOKENS), real(*TOKENS), real(*TOKENS))
    yield op("Where", mask(1, 128, 1), real(*TOKENS), 0.0)
    yield op("Where", mask(*TABLE), whole(*TABLE), 0)
    yield op("BitwiseAnd", whole(*TABLE, dtype=np.int32), np.int32(15))
    yield op("BitwiseXor", whole(*TABLE), whole(*TABLE))
    yield op("BitShift", codes(*IMAGE), np.uint8(4), direction="RIGHT")


def casts() -> Iterator[Case]:
    pairs: list[tuple[type, type]] = [
        (np.uint8, np.float32), (np.float32, np.uint8), (np.float32, np.int8), (np.float32, np.int32),
        (np.float32, np.int64), (np.int64, np.float32), (np.int32, np.float32), (np.int16, np.float32),
        (np.float32, np.int16), (np.float32, np.float16), (np.float16, np.float32), (np.float32, np.float64),
        (np.float64, np.float32), (np.int64, np.int32), (np.int32, np.int64), (np.int64, np.bool_),
        (np.bool_, np.float32), (np.bool_, np.int64), (np.float32, np.bool_), (np.float64, np.int64),
        (np.int64, np.float64), (np.uint8, np.int32), (np.float64, np.int32), (np.float64, np.uint8),
        (np.float64, np.float16),
    ]  # fmt: skip
    for source, target in pairs:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        yield op(
            "Cast", real(1, 3, 224, 224, dtype=source, low=0, high=120), to=to, note=np.dtype(target).name
        )
