"""Checks of single nodes of com.microsoft, whose oracle is ONNX Runtime."""

import numpy as np
import pytest

import sardonyx
from support import check_node, peer, run_node

MICROSOFT = "com.microsoft"


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def longs(*values):
    return np.array(values, np.int64)


def draw(high, *shape, dtype=np.int32, low=0, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype)


def check_microsoft(op, inputs, expected=peer, **arguments):
    check_node(op, inputs, domain=MICROSOFT, expected=expected, **arguments)


def refuses(message, op, inputs, **arguments):
    for symbolic in (False, True):
        with pytest.raises(sardonyx.Error, match=message):
            run_node(op, inputs, domain=MICROSOFT, symbolic=symbolic, **arguments)
