"""Seeded codes and scales for tests of quantised models."""

import ml_dtypes
import numpy as np

from support import random

MICROSOFT = {"domain": "com.microsoft"}


def codes(dtype, *shape, seed=0):
    """Spread evenly over the type's whole range."""
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(
        np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape)
    ).astype(dtype)


def trained_codes(*shape, spread=20):
    """Bell-shaped int8 codes, like those of trained weights."""
    return np.clip(np.rint(random(*shape) * spread), -128, 127).astype(np.int8)


def scales(*shape):
    return np.asarray(np.abs(random(*shape)) * 0.05 + 0.01, np.float32)


def block_weights(depth, columns, bits, block_size, zero_points=None, scale_type=np.float32, seed=0):
    """The inputs of MatMulNBits after the first, its attributes, and the matrix that they stand for."""
    blocks = -(-depth // block_size)

    def unpacked(packed):
        return (packed[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(*packed.shape[:-1], -1)

    packed = codes(np.uint8, columns, blocks, block_size * bits // 8, seed=seed)
    scale = scales(columns, blocks).astype(scale_type).astype(np.float32)
    given = {
        None: None,
        "packed": codes(np.uint8, columns, -(-blocks * bits // 8)),
        "float": random(columns, blocks) + 2,
    }[zero_points]
    zero = (
        2 ** (bits - 1)
        if given is None
        else (unpacked(given)[:, :blocks] if zero_points == "packed" else given)[..., None]
    )
    matrix = ((unpacked(packed) - zero) * scale[..., None]).reshape(columns, -1)[:, :depth].T
    return (
        [packed, scale, given],
        {"K": depth, "N": columns, "bits": bits, "block_size": block_size, **MICROSOFT},
        matrix,
    )
