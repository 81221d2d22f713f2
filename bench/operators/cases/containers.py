"""Sequences, and the operators that run subgraphs."""

from collections.abc import Iterator

import numpy as np
from onnx.parser import parse_graph

from operators.case import Case, op
from operators.operands import (
    given,
    mask,
    real,
)

_APPEND = """body (int64 trip, bool go, seq(float) items, float[1, 256] item)
    => (bool go_on, seq(float) longer, float[1, 256] next) {
    go_on = Identity(go)
    next = Neg(item)
    longer = SequenceInsert(items, next)
}"""
_ACCUMULATE = """body (int64 trip, bool go, float[1, 256] sum)
    => (bool go_on, float[1, 256] next, float[1, 256] row) {
    go_on = Identity(go)
    next = Tanh(sum)
    row = Neg(next)
}"""
_RECUR = """body (float[256] state, float[256] row) => (float[256] next, float[256] result) {
    sum = Add(state, row)
    next = Tanh(sum)
    result = Identity(next)
}"""


def cases() -> Iterator[Case]:
    go = np.bool_(True)
    for trips in (100, 1000):
        count, item = given(trips, np.int64), real(1, 256)
        items = op("Loop", count, go, op("SequenceEmpty"), item, body=parse_graph(_APPEND), outputs=2)
        yield op("ConcatFromSequence", items, axis=0, note=f"{trips} trips of SequenceInsert")
    yield op("Loop", given(500, np.int64), go, real(1, 256), body=parse_graph(_ACCUMULATE), outputs=2)
    yield op("Scan", real(256), real(500, 256), body=parse_graph(_RECUR), num_scan_inputs=1, outputs=2)
    branch = parse_graph("branch () => (float[2] y) { y = Constant <value = float[2] {1, 2}> () }")
    yield op("If", mask(), then_branch=branch, else_branch=branch)
    rows = op("SplitToSequence", real(200, 512))
    yield rows
    yield op("SequenceAt", rows, given(7, np.int64))
    yield op("ConcatFromSequence", rows, axis=0, new_axis=1)
    yield op(
        "SequenceMap", rows, body=parse_graph("body (float[1, 512] x) => (float[1, 512] y) { y = Relu(x) }")
    )
    yield op("SequenceConstruct", real(64, 256), real(64, 256), real(64, 256))
