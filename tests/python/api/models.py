"""Small models, as bytes."""

import numpy as np
from onnx import TensorProto, helper

from support import parse, random

X = np.array([1, -2, 3], np.float32)

#: Gives x + y and x * y.
PAIR = parse("""
    pair (float[n] x, float[n] y) => (float[n] sum, float[n] product) { sum = Add(x, y)  product = Mul(x, y) }
""").SerializeToString()

#: Squares a matrix, which from about 64 rows on is work for several threads.
PRODUCT = parse("square (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }").SerializeToString()


def product_feed(rows):
    return {"x": random(rows, rows)}


#: Counts to `trips`.
COUNTER = parse(
    """
    counter (int64 trips) => (int64 count) {
        count = Loop(trips, yes, zero) <body = step (int64 i, bool go, int64 old) => (bool on, int64 new) {
            on = Identity(go)
            new = Add(old, one)
        }>
    }""",
    yes=True,
    zero=np.int64(0),
    one=np.int64(1),
).SerializeToString()
ENDLESS = {"trips": np.array(2**62)}
BRIEF = {"trips": np.array(3)}


def identity(declared, opset=21):
    return parse(
        f"same ({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset=opset
    ).SerializeToString()


def passing(type_proto):
    """A model without nodes, whose input is its output."""
    value = helper.make_value_info("x", type_proto)
    graph = helper.make_graph([], "passing", [value], [value])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def tensor_type(name, shape=None):
    return helper.make_tensor_type_proto(TensorProto.DataType.Value(name.upper()), shape)
