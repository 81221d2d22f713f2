"""Operators that only move elements."""

import math
from collections.abc import Iterator

import numpy as np

from operators.case import Case, op
from operators.operands import (
    Array,
    Operand,
    Shape,
    codes,
    const,
    given,
    mask,
    real,
    weights,
    whole,
)


def copies() -> Iterator[Case]:
    for shape, perm in [
        ((1, 128, 12, 64), [0, 2, 1, 3]), ((1, 128, 12, 64), [0, 2, 3, 1]), ((1, 64, 56, 56), [0, 2, 3, 1]),
        ((1, 224, 224, 3), [0, 3, 1, 2]), ((1, 3, 224, 224), [0, 2, 3, 1]), ((1, 84, 8400), [0, 2, 1]),
        ((512, 512), [1, 0]), ((1, 2, 58, 28, 28), [0, 2, 1, 3, 4]),
        ((1, 8, 7, 8, 7, 96), [0, 1, 3, 2, 4, 5]),
        ((1, 16, 2, 2, 64, 64), [0, 1, 4, 2, 5, 3]), ((1, 257, 200, 2), [0, 2, 1, 3]),
    ]:  # fmt: skip
        yield op("Transpose", real(*shape), perm=perm)
    yield op("Transpose", codes(1, 480, 640, 3), perm=[0, 3, 1, 2])
    yield op("Transpose", real(512, 512, dtype=np.float16))
    yield op("Transpose", whole(5000, 4))
    for shape, count, axis in [
        ((1, 64, 40, 40), 4, 1),
        ((1, 12, 128, 32), 2, 3),
        ((8400, 1), 4, 1),
        ((8400, 2), 2, 1),
        ((1000, 1), 30, 1),
    ]:
        yield op("Concat", *(real(*shape) for _ in range(count)), axis=axis, note=f"{count} inputs")
    yield op("Concat", real(1, 12, 511, 64), real(1, 12, 1, 64), axis=2)
    for shape, count, axis in [((1, 128, 2304), 3, 2), ((1, 128, 40, 40), 2, 1), ((8400, 4), 4, 1)]:
        yield op("Split", real(*shape), axis=axis, num_outputs=count, outputs=count)
    yield op("Slice", real(1, 12, 128, 64), [32], [64], [3])
    yield op("Slice", real(1, 3, 320, 320), [0, 1], [320, 320], [2, 3], [2, 2])
    yield op("Slice", real(8400, 85), [0], [4], [1])
    yield op("Slice", real(1, 192, 500), [-1], [-1000], [1], [-1])
    yield op("Slice", codes(480, 640, 3), [-1], [-4], [2], [-1])
    for mode in ("constant", "reflect", "edge"):
        yield op("Pad", real(1, 64, 56, 56), [0, 0, 1, 1] * 2, mode=mode)
    yield op("Pad", real(1, 1, 48000), [0, 0, 200] * 2, mode="reflect")
    yield op("Pad", real(1, 224, 224, 3), [0, 0, 0, 0, 0, 0, 0, 1])
    yield op("Expand", real(1, 3, 1, 256, 64), [1, 3, 3, 256, 64])
    yield op("Expand", whole(8, 128, 1), [8, 128, 384])
    yield op("Expand", real(8400, 1), [8400, 4])
    yield op("Tile", real(1, 100, 256), [8, 1, 1])
    yield op("Tile", real(5000, 2), [1, 2])
    for mode in ("DCR", "CRD"):
        yield op("DepthToSpace", real(1, 48, 64, 64), blocksize=4, mode=mode)
    yield op("SpaceToDepth", real(1, 16, 128, 128), blocksize=2)
    yield op("Trilu", real(512, 512), upper=0)
    yield op("ReverseSequence", real(100, 8, 256), whole(8, low=50, high=101))
    yield op("Reshape", real(1, 128, 768), [1, 128, 12, 64])
    yield op("Identity", real(1, 128, 768))
    yield op("EyeLike", real(512, 512))
    yield op("ConstantOfShape", given([1, 12, 128, 128], np.int64))
    yield op("Range", 0, given(20000, np.int64), 1)
    yield op("OneHot", whole(2000), 100, [0.0, 1.0])


def places(*shape: int, within: Shape) -> Operand:
    """Distinct indices into the leading axes `within`, for GatherND and ScatterND."""

    def fill(rng: np.random.Generator, _shape: Shape) -> Array:
        return np.stack(np.unravel_index(rng.choice(math.prod(within), shape, replace=False), within), -1)

    return Operand((*shape, len(within)), np.int64, fill)


def indexing() -> Iterator[Case]:
    yield op("Gather", weights(8000, 384), whole(1, 256, high=8000))
    yield op("Gather", weights(10000, 16), whole(256, 26, high=10000))
    yield op("Gather", weights(169, 3), whole(2401, high=169))
    yield op("Gather", real(50000), whole(20000, high=50000))
    yield op("Gather", real(32, 128, 384), 0, axis=1)
    yield op("Gather", real(8400, 6), 4, axis=1)
    yield op("Gather", real(1000, 100), const(whole(30)), axis=1)
    yield op("GatherElements", real(12, 128, 256), whole(12, 128, 128, high=256), axis=2)
    yield op("GatherElements", real(1, 2000, 256), whole(1, 300, 256, high=2000), axis=1)
    yield op("GatherND", real(8, 128, 256), places(500, within=(8, 128)))
    yield op("GatherND", real(256, 256), places(10000, within=(256, 256)))
    yield op("ScatterND", real(8, 128, 256), places(200, within=(8, 128)), real(200, 256))
    yield op("ScatterND", real(1, 8400, 4), places(1, 8400, 2, within=(1, 8400, 4)), real(1, 8400, 2))
    # On two threads ONNX Runtime loses updates to a row that is named twice, so none is.
    for reduction in ("add", "max"):
        yield op(
            "ScatterND", real(5000, 64), places(4000, within=(5000,)), real(4000, 64), reduction=reduction
        )
    yield op("ScatterElements", real(2000, 64), whole(2000, 64, high=2000), real(2000, 64), reduction="add")
    yield op("ScatterElements", real(512, 64), whole(512, 1, high=64), real(512, 1), axis=1)
    yield op("TensorScatter", real(1, 3, 512, 64), real(1, 3, 1, 64), given([100], np.int64), opset=24)
    yield op("NonZero", mask(256, 256, share=0.1))
    yield op("NonZero", mask(50000))
    yield op("Compress", real(8400, 6), mask(8400, share=0.1), axis=0)
    yield op("Compress", real(50000), mask(50000))
    yield op("Unique", whole(10000, high=80), outputs=4)
    yield op("Unique", whole(5000, high=30000), outputs=4)
    yield op("Unique", real(5000), sorted=0, outputs=4)
    yield op("Unique", whole(2000, 3, high=8), axis=0, outputs=4)
