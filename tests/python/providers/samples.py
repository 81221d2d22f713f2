"""Models for the tests of providers. Failures on demand are in tests/cpp/providers."""

import numpy as np

import sardonyx
from support import parse, random

CPU, VULKAN = "CPUExecutionProvider", "VulkanExecutionProvider"
DISABLED = "optimization.disable_specified_optimizers"

CONV_RELU = parse(
    """g (float[batch, 2, 6, 6] x) => (float[batch, 2, 4, 4] y) {
        [conv] sums = Conv(x, w)
        [relu] y = Relu(sums)
    }""",
    w=random(2, 2, 3, 3),
).SerializeToString()
IMAGE = {"x": random(1, 2, 6, 6)}

#: Vulkan has no Det.
SPLIT = parse(
    """g (float[3, 4, 4] x) => (float[3, 4, 4] y) {
        [first] a = MatMul(x, x)
        [det] d = Det(a)
        [spread] s = Reshape(d, column)
        [scale] b = Mul(a, s)
        [last] y = MatMul(b, x)
    }""",
    column=np.array([3, 1, 1]),
).SerializeToString()
MATRICES = {"x": random(3, 4, 4)}


def options_with(**entries):
    options = sardonyx.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    return options


def places(session):
    return [(row.op_type, row.provider) for row in session.placement()]
