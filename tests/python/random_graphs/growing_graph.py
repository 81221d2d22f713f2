"""A graph that onnx.reference evaluates for every feed as it grows, so that it is valid by construction."""

import dataclasses
import itertools
import random

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = 21
FEEDS = 4
MOST_ELEMENTS = 2000
LARGEST_VALUE = 500

# These round nothing on small multiples of 1/16, so a comparison or a Cast may follow them.
EXACT = {"Abs", "Add", "Cast", "Clip", "Concat", "Expand", "Flatten", "Floor", "Gather", "Identity", "Max"}
EXACT |= {"Min", "Mul", "Neg", "Pad", "Relu", "Reshape", "Slice", "Split", "Squeeze", "Sub", "Tile"}
EXACT |= {"DequantizeLinear", "Transpose", "Unsqueeze", "Where"}


class UnfitError(Exception):
    """The step that was drawn does not suit its operands."""


def need(condition):
    if not condition:
        raise UnfitError


@dataclasses.dataclass(eq=False)
class Value:
    name: str
    arrays: list  # One for each feed.
    exact: bool = True
    # Of the narrowest float and the largest magnitude that it was computed from.
    precision: float = 1e-4
    scale: float = 1.0

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def sizes(self):
        """For each axis, its size in each feed."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    def fixed(self, axis):
        """The size of an axis that is the same, and not empty, in all feeds."""
        need(-self.rank <= axis < self.rank and min(self.sizes[axis]) == max(self.sizes[axis]) > 0)
        return self.sizes[axis][0]


def evaluate(proto, feed):
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(y) for y in ReferenceEvaluator(proto, opsets={"": OPSET}).run(None, feed)]
    except Exception as error:  # It refuses in many ways.
        raise UnfitError from error


class GrowingGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.names = (f"v{i}" for i in itertools.count())
        self.nodes, self.inputs, self.constants, self.values = [], [], [], []
        self.depth = 0
        choices = self.pick([1, 2, 3, 4, 5], [2, 3, 4, 6, 9], [0, 1, 2, 3, 4])
        self.symbols = [self.changing(choices) for _ in range(3)] if self.chance(0.8) else []

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def changing(self, choices):
        """A choice for each feed. The last is repeated, so that only the values change."""
        drawn = self.random.choices(choices, k=FEEDS - 1)
        return (*drawn, drawn[-1])

    def size(self):
        if self.symbols and self.chance(0.5):
            return self.pick(*self.symbols)
        return (self.pick(1, 1, 2, 3, 4, 4, 6, 8, 17),) * FEEDS

    def draw(self, shape, dtype):
        need(np.prod(shape) <= MOST_ELEMENTS)
        whole = self.numbers.integers(-8, 9, shape)
        return np.asarray(whole / 4 if np.dtype(dtype).kind == "f" else whole).astype(dtype)

    def feed(self, arrays):
        value = Value(next(self.names), [np.asarray(array) for array in arrays])
        shape = [
            s[0] if len(set(s)) == 1 and self.chance(0.93) else self.pick("n", None) for s in value.sizes
        ]
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        info = helper.make_tensor_value_info(value.name, element, shape if self.chance(0.97) else None)
        self.inputs.append((value, info))
        return value

    def input(self, sizes, dtype):
        return self.feed([self.draw([size[i] for size in sizes], dtype) for i in range(FEEDS)])

    def constant(self, array, dtype=None):
        value = Value(next(self.names), [np.asarray(array, dtype)] * FEEDS)
        self.constants.append(value)
        return value

    def ints(self, values):
        """Mostly a constant, but now and then an input."""
        array = np.array(values, np.int64)
        return self.constant(array) if self.chance(0.95) else self.feed([array] * FEEDS)

    def weights(self, shape, dtype):
        if self.chance(0.1):
            return self.input([(size,) * FEEDS for size in shape], dtype)
        return self.constant(self.draw(shape, dtype))

    def node(self, op, *inputs, outputs=1, **attributes):
        """Adds a node. Plain numbers become constants of the first value's type."""
        dtype = next(x.dtype for x in inputs if isinstance(x, Value))
        inputs = [x if x is None or isinstance(x, Value) else self.constant(x, dtype) for x in inputs]
        given = [x for x in inputs if x]
        names = [next(self.names) for _ in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, **attributes)
        runs = [evaluate(node, {x.name: x.arrays[i] for x in given}) for i in range(FEEDS)]
        results = self.adopt(node, runs, given)
        return results[0] if outputs == 1 else results

    def adopt(self, node, runs, operands):
        """Adds a node whose outputs for each feed are known."""
        results = []
        for name, arrays in zip(node.output, zip(*runs, strict=True), strict=True):
            need(len({array.ndim for array in arrays}) == 1 and arrays[0].ndim <= 6)
            need(all(array.size <= MOST_ELEMENTS for array in arrays))
            elements = np.concatenate([array.ravel() for array in arrays]).astype(np.float64)
            largest = np.abs(elements).max(initial=0)
            need(largest <= LARGEST_VALUE)
            value = Value(name, list(arrays))
            if value.dtype.kind == "f":
                value.exact = node.op_type in EXACT and all(x.exact for x in operands)
                value.exact &= bool(largest < 8 and np.all(elements * 16 % 1 == 0))
                value.precision = max(
                    2e-2 if value.dtype == np.float16 else 0, *(x.precision for x in operands)
                )
                value.scale = max(largest, *(x.scale for x in operands))
            results.append(value)
        self.nodes.append(node)
        return results

    def model(self, outputs):
        graph = helper.make_graph(
            self.nodes,
            "random",
            [info for _, info in self.inputs],
            [helper.make_empty_tensor_value_info(value.name) for value in outputs],
            [numpy_helper.from_array(value.arrays[0], value.name) for value in self.constants],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
