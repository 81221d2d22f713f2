"""The models of the check, which are generated so that it needs no network."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from operators.case import Case, op
from operators.operands import Operand, codes, const, given, real, whole

#: The share of the card's limit that large products, and a decoder's token, aim at.
AIM = 0.6
_HALF_TOLERANCE = 5e-3
_BLOCK = 32


@dataclass(frozen=True)
class Trial:
    title: str
    graph: Case
    aim: float | None = None
    #: For each output that continues an input in place, the position of that input among those that are fed.
    caches: dict[int, int] = field(default_factory=dict)


def weights(*shape: int, depth: int, dtype: DTypeLike = np.float32) -> Operand:
    """Of a size that keeps the signal's, through any number of layers."""
    bound = math.sqrt(6 / depth)
    return const(real(*shape, dtype=dtype, low=-bound, high=bound))


def linear(x: Case | Operand, inputs: int, outputs: int, dtype: DTypeLike = np.float32) -> Case:
    return op("MatMul", x, weights(inputs, outputs, depth=inputs, dtype=dtype))


def convolution(x: Case | Operand, inputs: int, outputs: int, size: int, groups: int = 1) -> Case:
    filters = weights(outputs, inputs // groups, size, size, depth=inputs // groups * size * size)
    return op("Conv", x, filters, weights(outputs, depth=600), pads=[size // 2] * 4, group=groups)


def layer_norm(x: Case | Operand, width: int) -> Case:
    return op("LayerNormalization", x, const(real(width, low=0.5, high=1.5)), weights(width, depth=600))


def attention(q: Case | Operand, k: Case | Operand, v: Case | Operand, width: int) -> Case:
    return op("Attention", q, k, v, q_num_heads=width // 64, kv_num_heads=width // 64, opset=23)


def residual_blocks(batch: int, channels: int, size: int) -> Case:
    x: Case | Operand = real(batch, channels, size, size)
    for _ in range(4):
        inner = op("Relu", convolution(x, channels, channels, 3))
        x = result = op("Relu", op("Add", convolution(inner, channels, channels, 3), x))
    return result


def inverted_residuals(batch: int, channels: int, size: int) -> Case:
    x: Case | Operand = real(batch, channels, size, size)
    wide = 6 * channels
    for _ in range(4):
        expanded = op("HardSwish", convolution(x, channels, wide, 1))
        filtered = op("HardSwish", convolution(expanded, wide, wide, 3, groups=wide))
        x = result = op("Add", convolution(filtered, wide, channels, 1), x)
    return result


def encoder(batch: int, tokens: int, width: int) -> Case:
    x: Case | Operand = real(batch, tokens, width, low=-1, high=1)
    for _ in range(4):
        q, k, v = (linear(x, width, width) for _ in range(3))
        x = layer_norm(op("Add", linear(attention(q, k, v, width), width, width), x), width)
        x = result = layer_norm(
            op("Add", linear(op("Gelu", linear(x, width, 4 * width)), 4 * width, width), x), width
        )
    return dataclasses.replace(result, opset=23)


def token_through_floats(width: int, layers: int, dtype: DTypeLike) -> Case:
    x: Case | Operand = real(1, width, dtype=dtype)
    for _ in range(layers):
        x = result = op("Relu", linear(x, width, width, dtype))
    return result if dtype == np.float32 else dataclasses.replace(result, tolerance=_HALF_TOLERANCE)


def through_four_bits(tokens: int, width: int, layers: int) -> Case:
    x: Case | Operand = real(1, tokens, width)
    blocks, scale = width // _BLOCK, 0.3 / math.sqrt(width)
    for _ in range(layers):
        packed = const(codes(width, blocks, _BLOCK // 2))
        scales = const(real(width * blocks, low=-scale, high=scale))
        x = result = op(
            "Tanh", op("ms.MatMulNBits", x, packed, scales, K=width, N=width, bits=4, block_size=_BLOCK)
        )
    return result


def attention_to_a_cache(batch: int, positions: int) -> Case:
    heads, groups, size = 32, 8, 128
    new = (real(batch, 1, count * size, low=-1, high=1) for count in (heads, groups, groups))
    past = (real(batch, groups, positions, size, low=-1, high=1) for _ in range(2))
    lengths = given([positions - 1] * batch, np.int32), given(positions, np.int32)
    return op(
        "ms.GroupQueryAttention", *new, *past, *lengths, outputs=3, num_heads=heads, kv_num_heads=groups
    )


def lstm(steps: int, batch: int, width: int) -> Case:
    matrices = (weights(2, 4 * width, width, depth=6 * width) for _ in range(2))
    return op("LSTM", real(steps, batch, width), *matrices, hidden_size=width, direction="bidirectional")


def trials(shrink: int = 1) -> list[Trial]:
    """Sizes fit a card of 2 GB, and outgrow its caches. `shrink` divides them, for a software driver."""
    side, width, image = 4096 // shrink, 64 * max(12 // shrink, 1), 56 // math.isqrt(shrink)
    batch = max(16 // shrink, 1)
    rows = real(2 * side, side)
    q, k, v = (real(1, side, width) for _ in range(3))
    return [
        Trial(f"Product of two {side} x {side} matrices", linear(real(side, side), side, side), AIM),
        Trial(f"Product of 128 rows, {width} to {4 * width}", linear(real(128, width), width, 4 * width)),
        Trial(
            f"Residual blocks of 3x3, batch {batch}", residual_blocks(batch, max(128 // shrink, 32), image)
        ),
        Trial(f"Inverted residuals, batch {batch}", inverted_residuals(batch, 32, image)),
        Trial(f"Encoder of width {width}, {batch} x 128 tokens", encoder(batch, 128, width)),
        Trial(f"Attention over {side} tokens", attention(q, k, v, width)),
        Trial("A prompt through 4-bit weights", through_four_bits(512 // shrink, side, 2)),
        Trial("A token through float weights", token_through_floats(side, 6, np.float32), AIM),
        Trial("A token through float16 weights", token_through_floats(side, 12, np.float16), AIM),
        Trial("A token through 4-bit weights", through_four_bits(1, side, 32), AIM),
        Trial(
            f"A token's attention to {2 * side} positions",
            attention_to_a_cache(max(4 // shrink, 1), 2 * side),
            AIM,
            caches={1: 3, 2: 4},
        ),
        Trial("GELU and layer norm", layer_norm(op("Gelu", rows), side)),
        Trial("Softmax", op("Softmax", rows)),
        Trial("Transposition", op("Transpose", rows)),
        Trial(f"Bidirectional LSTM, {128 // shrink} steps", lstm(128 // shrink, batch, 256)),
        Trial(f"The best 50 of {32 * side}", op("TopK", real(batch, 32 * side), [50], outputs=2)),
        Trial(
            "Rows added at repeated indices",
            op(
                "ScatterND",
                real(side, 64),
                whole(8 * side, 1, high=side),
                real(8 * side, 64),
                reduction="add",
            ),
        ),
        Trial(
            "GridSample",
            op(
                "GridSample",
                real(batch, 32, 4 * image, 4 * image),
                real(batch, 4 * image, 4 * image, 2, low=-1, high=1),
            ),
        ),
    ]


def trials_of_cores() -> list[Trial]:
    """One call's worth of work of each kind, as a server or a desktop has it."""
    return [
        Trial("Residual blocks of 3x3", residual_blocks(1, 128, 56)),
        Trial("Inverted residuals", inverted_residuals(1, 32, 56)),
        Trial("Encoder, 128 tokens", encoder(1, 128, 768)),
        Trial("A token through 4-bit weights", through_four_bits(1, 2048, 32)),
    ]
