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
