"""Norms, and the softmax with its relatives."""

from collections.abc import Iterator

import numpy as np

from operators.case import Case, op
from operators.operands import (
    const,
    double,
    positive,
    real,
    weights,
    whole,
)


def norms() -> Iterator[Case]:
    for shape in [(1, 128, 384), (1, 197, 768), (1, 1500, 384), (1, 3136, 96), (1, 1, 4096), (4096, 16)]:
        scale, bias = weights(shape[-1]), weights(shape[-1])
        yield op("LayerNormalization", real(*shape), scale, bias)
        yield op("RMSNormalization", real(*shape), scale, opset=23)
    x, skip, scale, bias = real(1, 128, 768), real(1, 128, 768), weights(768), weights(768)
    yield op("ms.SkipLayerNormalization", x, skip, scale, bias)
    yield op("ms.SkipSimplifiedLayerNormalization", x, skip, scale)
    ids, tables = whole(1, 128, dtype=np.int32, high=2000), (weights(2000, 768), weights(512, 768))
    yield op("ms.EmbedLayerNormalization", ids, None, *tables, None, scale, bias, outputs=2)
    yield op("LayerNormalization", double(256, 256), weights(256, dtype=np.float64))
    yield op(
        "LayerNormalization", real(128, 768, dtype=np.float16), weights(768, dtype=np.float16), tolerance=2e-3
    )
    for shape in [(1, 64, 56, 56), (1, 1024, 7, 7), (1, 256, 500), (256, 128)]:
        yield op("BatchNormalization", real(*shape), *(const(positive(shape[1])) for _ in range(4)))
    for shape in [(1, 32, 128, 128), (1, 512, 200), (1, 512, 8, 8)]:
        yield op("InstanceNormalization", real(*shape), weights(shape[1]), weights(shape[1]))
    yield op("GroupNormalization", real(1, 320, 32, 32), weights(320), weights(320), num_groups=32)
    yield op("LpNormalization", real(256, 384))
    yield op("LpNormalization", real(1, 256, 30, 40), axis=1)
    yield op("LRN", real(1, 96, 27, 27), size=5)
    yield op("MeanVarianceNormalization", real(1, 64, 56, 56))


def softmaxes() -> Iterator[Case]:
    for shape, axis in [
        ((12, 128, 128), -1), ((192, 49, 49), -1), ((1, 50257), -1), ((1, 1000), -1), ((80, 6625), -1),
        ((16800, 2), -1), ((3000, 4), -1), ((8732, 21), -1), ((1, 21, 128, 128), 1), ((1, 2, 256, 256), 1),
        ((1, 16, 4, 8400), 1), ((8, 200, 64), 1), ((4000, 3, 2), 1), ((100, 300, 2), 1),
    ]:  # fmt: skip
        yield op("Softmax", real(*shape), axis=axis)
    for shape, axis in [((500, 32), -1), ((4, 32000), -1), ((10000, 3), -1), ((1, 19, 64, 128), 1)]:
        yield op("LogSoftmax", real(*shape), axis=axis)
    yield op("Softmax", double(1000, 10))
    yield op("Softmax", double(64, 1000))
    yield op("Hardmax", real(1000, 100))
    yield op("SoftmaxCrossEntropyLoss", real(128, 1000), whole(128, high=1000))
