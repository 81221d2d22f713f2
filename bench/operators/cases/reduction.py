"""Reductions, rankings and running sums."""

from collections.abc import Iterator

import numpy as np

from operators.case import Case, op
from operators.operands import (
    codes,
    double,
    mask,
    positive,
    real,
    whole,
)


def reductions() -> Iterator[Case]:
    for shape, axes in [
        ((1, 128, 768), [-1]), ((8, 128, 384), [1]), ((1, 1280, 7, 7), [2, 3]), ((1, 64, 56, 56), [1]),
        ((1, 64, 56, 56), [0, 1, 2, 3]), ((8, 64, 28, 28), [0, 2, 3]), ((50000, 2), [1]),
        ((224, 224, 3), [2]),
        ((224, 224, 3), [0, 1]), ((8400, 80), [1]), ((1, 3, 224, 224), [1]), ((2000, 8, 4), [1]),
    ]:  # fmt: skip
        for operator in ("ReduceMean", "ReduceMax"):
            yield op(operator, real(*shape), axes)
    for operator in ("ReduceSum", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp"):
        yield op(operator, real(256, 384), [1])
        yield op(operator, real(10000, 3), [1])
    yield op("ReduceL2", real(1, 256, 30, 40), [1])
    yield op("ReduceProd", positive(10000, 2), [1])
    for dtype in (np.float64, np.int32, np.int64):
        for operator in ("ReduceSum", "ReduceMax"):
            for axis in (0, 1):
                yield op(operator, real(256, 512, dtype=dtype, low=-100, high=100), [axis])
    for operator in ("ReduceMean", "ReduceSumSquare", "ReduceL2"):
        yield op(operator, double(2000, 30), [1])
    yield op("ReduceMax", codes(256, 512), [1])
    yield op("ReduceMax", mask(256, 512, share=0.001), [1])
    yield op("ReduceMean", real(128, 768, dtype=np.float16), [1], tolerance=2e-3)


def rankings() -> Iterator[Case]:
    for shape, axis in [
        ((1, 50257), 1), ((80, 6625), 1), ((8400, 80), 1), ((20000, 2), 1), ((10000, 10), 1),
        ((1, 21, 128, 128), 1), ((1, 2, 256, 256), 1), ((1, 80, 8400), 1), ((5000, 4), 0),
    ]:  # fmt: skip
        yield op("ArgMax", real(*shape), axis=axis)
    yield op("ArgMin", real(500, 1024), axis=1)
    yield op("ArgMin", double(2000, 16), axis=1)
    yield op("ArgMax", whole(256, 77, dtype=np.int32, high=50000), axis=1)
    for shape, k in [
        ((1, 1000), 5),
        ((1, 50257), 50),
        ((1, 24000), 300),
        ((512, 64), 2),
        ((256, 1024), 20),
        ((1, 4096), 4096),
        ((64, 1000), 1),
    ]:
        yield op("TopK", real(*shape), [k], outputs=2)
    yield op("TopK", real(10000, 4), [1], outputs=2)
    yield op("TopK", real(1, 80, 1000), [3], axis=1, outputs=2)
    yield op("TopK", double(100, 1000), [5], largest=0, outputs=2)
    for shape, axis in [
        ((64, 2048), 1),
        ((1, 24000, 9), 1),
        ((1, 100, 150), 1),
        ((20000, 4), 1),
        ((1, 50000, 1), 1),
    ]:
        yield op("CumSum", positive(*shape), axis)
    yield op("CumSum", whole(32, 512, high=2), 1)
    yield op("CumSum", whole(5000, 3, 2), 1)
    yield op("CumSum", double(256, 256), 0)
