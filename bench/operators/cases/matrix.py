"""Matrix products."""

from collections.abc import Iterator

import numpy as np

from operators.case import Case, op
from operators.operands import (
    const,
    double,
    real,
    weights,
    whole,
)


def float_products() -> Iterator[Case]:
    # Encoders, decoders, classifiers' heads, and the narrow layers of tabular models.
    for rows, depth, columns in [
        (128, 384, 384), (64, 384, 1536), (64, 1536, 384), (197, 192, 576), (1, 768, 768), (1, 576, 1536),
        (4, 768, 768), (8, 512, 2048), (3136, 96, 96), (1000, 30, 100), (1000, 100, 1), (4096, 64, 3),
        (4096, 3, 64),
    ]:  # fmt: skip
        yield op("MatMul", real(1, rows, depth), weights(depth, columns))
    for rows, depth, columns in [
        (1, 2048, 1000),
        (16, 768, 768),
        (32, 784, 128),
        (100, 256, 91),
        (1, 64, 10),
    ]:
        yield op("Gemm", real(rows, depth), weights(columns, depth), weights(columns), transB=1)
    # Both operands come at run time: attention, similarity, masks from prototypes, and geometry.
    for left, right in [
        ((12, 128, 64), (12, 64, 128)), ((12, 128, 128), (12, 128, 64)), ((12, 1, 64), (12, 64, 512)),
        ((12, 1, 512), (12, 512, 64)), ((8, 4, 64), (8, 64, 1500)), ((8, 5, 1500), (8, 1500, 64)),
        ((192, 49, 32), (192, 32, 49)), ((1, 768), (768, 768)), ((2, 768), (768, 768)),
        ((4, 1024), (1024, 1024)), ((8, 512), (512, 2048)), ((16, 512), (512, 512)), ((256, 256), (256, 256)),
        ((10, 32), (32, 25600)), ((5000, 384), (384, 1)), ((2000, 384), (384,)), ((4096, 3, 3), (4096, 3, 3)),
        ((2048, 4, 4), (2048, 4, 1)), ((10000, 3), (3, 3)), ((64, 1, 256), (64, 256, 1)),
        ((500, 1, 64), (500, 64, 7)), ((500, 7, 64), (500, 64, 7)), ((500, 16, 16), (500, 16, 16)),
        ((3, 3), (3, 20000)), ((2000, 1), (1, 500)),
    ]:  # fmt: skip
        yield op("MatMul", real(*left), real(*right))
    yield op("MatMul", weights(80, 201), real(1, 201, 1000))
    for rows in (1, 4, 32):
        yield op("Gemm", real(rows, 384), real(2000, 384), transB=1)
    yield op("Gemm", real(512, 128), real(512, 128), transA=1)
    yield op("ms.FusedMatMul", real(12, 128, 64), real(12, 128, 64), transB=1, alpha=0.125)


def other_products() -> Iterator[Case]:
    for rows, depth, columns in [(1, 512, 512), (1000, 30, 10), (128, 256, 256), (1000, 100, 1)]:
        yield op("MatMul", double(rows, depth), weights(depth, columns, dtype=np.float64))
        w, bias = weights(columns, depth, dtype=np.float64), weights(columns, dtype=np.float64)
        yield op("Gemm", double(rows, depth), w, bias, transB=1)
    yield op("MatMul", double(8, 64, 64), double(8, 64, 64))
    yield op("MatMul", double(2048, 3, 3), double(2048, 3, 3))
    yield op("MatMul", double(20000, 3), double(3, 3))
    yield op("Gemm", double(256, 64), double(256, 64), transA=1)
    for dtype in (np.int32, np.int64):
        yield op("MatMul", whole(128, 128, dtype=dtype), whole(128, 128, dtype=dtype))
        yield op("MatMul", whole(1000, 64, dtype=dtype), const(whole(64, 8, dtype=dtype)))
    for rows in (1, 64):
        yield op(
            "MatMul", real(rows, 768, dtype=np.float16), weights(768, 768, dtype=np.float16), tolerance=2e-3
        )
    yield op("ms.CDist", real(200, 64), weights(500, 64), metric="sqeuclidean")
    yield op("ms.CDist", double(200, 30), weights(500, 30, dtype=np.float64), metric="euclidean")
    yield op("Det", real(8, 64, 64, low=-0.3, high=0.3), tolerance=1e-2)
    yield op("Det", real(2000, 3, 3))


def einsums() -> Iterator[Case]:
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (1, 8, 128, 64), (1, 8, 128, 64)),
        ("bhqk,bhkd->bhqd", (1, 8, 128, 128), (1, 8, 128, 64)),
        ("bqhd,bkhd->bhqk", (1, 1, 8, 64), (1, 512, 8, 64)),
        ("bqc,bchw->bqhw", (1, 20, 128), (1, 128, 64, 64)),
        ("bhwc,hkc->bhwk", (12, 14, 14, 64), (14, 14, 64)),
        ("bd,nd->bn", (4, 512), (1000, 512)),
        ("bi,io->bo", (2, 768), (768, 768)),
        ("bd,bd->b", (1024, 256), (1024, 256)),
        ("i,j->ij", (2048,), (64,)),
        ("nctv,vw->nctw", (1, 64, 50, 25), (25, 25)),
        ("bij->bji", (8, 128, 128)),
        ("bij->bi", (8, 128, 128)),
    ]:
        yield op("Einsum", *(real(*shape) for shape in shapes), equation=equation)
