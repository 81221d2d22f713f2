"""Attention as single nodes, and the position embeddings that go with it."""

from collections.abc import Iterator

import numpy as np

from operators.case import Case, op
from operators.operands import (
    given,
    mask,
    real,
    weights,
    whole,
)


def cases() -> Iterator[Case]:
    # Heads, queries, keys and the size of a head.
    for heads, queries, keys, size in [
        (12, 128, 128, 32),
        (12, 128, 128, 64),
        (3, 197, 197, 64),
        (8, 1, 1024, 64),
        (8, 256, 77, 40),
    ]:
        q, k, v = (real(1, heads, length, size) for length in (queries, keys, keys))
        yield op("Attention", q, k, v, opset=23)
        q, k, v = (real(1, length, heads * size) for length in (queries, keys, keys))
        yield op("ms.MultiHeadAttention", q, k, v, num_heads=heads)
    yield op("Attention", *(real(1, 8, 256, 64) for _ in "qkv"), is_causal=1, opset=23)
    yield op("Attention", *(real(4, 12, 64, 32) for _ in "qkv"), mask(4, 1, 64, 64, share=0.8), opset=23)
    yield op("Attention", *(real(64, 3, 49, 32) for _ in "qkv"), weights(1, 3, 49, 49), opset=23)
    yield op("ms.Attention", real(1, 128, 384), weights(384, 1152), weights(1152), num_heads=12)
    for new, past in [(128, 0), (1, 511)]:
        q, k, v = (real(1, new, heads * 64) for heads in (9, 3, 3))
        caches = [real(1, 3, past, 64) if past else None for _ in "kv"]
        lengths = given([past + new - 1], np.int32), given(past + new, np.int32)
        yield op("ms.GroupQueryAttention", q, k, v, *caches, *lengths, num_heads=9, kv_num_heads=3, outputs=3)
    x, positions, angles = real(1, 12, 128, 64), whole(1, 128, high=512), [weights(512, 32), weights(512, 32)]
    yield op("RotaryEmbedding", x, *angles, positions, opset=23)
    yield op("ms.RotaryEmbedding", x, positions, *angles, interleaved=1)
