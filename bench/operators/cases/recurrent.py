"""Recurrent layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operators.case import Case, Input, op
from operators.operands import const, given, real, weights, whole

_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def layer(
    operator: str, steps: int, batch: int, inputs: int, hidden: int, *, directions: int = 1, fed: bool = False
) -> Case:
    """`fed` weights come at run time, as when a model slices or dequantises them in a branch."""
    rows = _GATES[operator] * hidden
    shapes = [(directions, rows, inputs), (directions, rows, hidden), (directions, 2 * rows)]
    parameters = [real(*shape, low=-0.1, high=0.1) if fed else weights(*shape) for shape in shapes]
    attributes: dict[str, Any] = {"linear_before_reset": 1} if operator == "GRU" else {}
    if directions == 2:
        attributes["direction"] = "bidirectional"
    return op(operator, real(steps, batch, inputs), *parameters, hidden_size=hidden, outputs=2, **attributes)


def cases() -> Iterator[Case]:
    for operator in ("LSTM", "GRU"):
        yield layer(operator, 1, 1, 128, 128)
        yield layer(operator, 50, 1, 256, 256)
        yield layer(operator, 20, 16, 64, 128)
        yield layer(operator, 80, 1, 288, 48, directions=2)
        yield layer(operator, 200, 1, 8, 16)
        yield layer(operator, 1, 1, 128, 128, fed=True)
        yield layer(operator, 30, 2, 256, 256, fed=True)
    yield layer("RNN", 50, 4, 128, 128)
    # ONNX Runtime also rounds the inputs and the states to 8 bits.
    w, r = (const(whole(1, 256, 1024, dtype=np.int8, low=-64, high=64)) for _ in "wr")
    scaling: list[Input] = [[0.001], const(given([0], np.int8))] * 2
    yield op(
        "ms.DynamicQuantizeLSTM",
        real(50, 1, 256),
        w,
        r,
        *[None] * 5,
        *scaling,
        hidden_size=256,
        tolerance=0.05,
    )
