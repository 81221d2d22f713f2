"""LSTM, GRU and RNN with every input and attribute, against the CPU."""

import numpy as np
import pytest

from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument
from support import node_model, random
from vulkan.on_device import check_node, session

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
CELLS = [
    ("LSTM", {}),
    ("LSTM", {"input_forget": 1}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("RNN", {}),
]


def layer_inputs(op, lengths, *, steps=5, hidden=9, directions=1, layout=0):
    batch, width = len(lengths), GATES[op] * hidden
    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    inputs = [
        random(*((batch, steps) if layout else (steps, batch)), 6),
        random(directions, width, 6, seed=1) / 2,
        random(directions, width, hidden, seed=2) / hidden**0.5,
        random(directions, 2 * width, seed=3),
        np.array(lengths, np.int32),
        random(*state, seed=4),
        random(*state, seed=5),
        random(directions, 3 * hidden, seed=6),
    ]
    return [
        each.astype(np.float32) if i != 4 else each
        for i, each in enumerate(inputs[: 8 if op == "LSTM" else 6])
    ]


def check_layer(op, inputs, **attributes):
    check_node(op, *inputs, outputs=3 if op == "LSTM" else 2, hidden_size=inputs[2].shape[2], **attributes)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_sequences_of_unequal_length(op, attributes, direction, layout):
    inputs = layer_inputs(op, [5, 0, 2], directions=1 + (direction == "bidirectional"), layout=layout)
    check_layer(op, inputs, direction=direction, layout=layout, clip=1.5, **attributes)


@pytest.mark.parametrize(("op", "attributes"), CELLS)
@pytest.mark.parametrize(("steps", "hidden"), [(4, 140), (1, 1), (0, 3)])
def test_sizes(op, attributes, steps, hidden):
    inputs = layer_inputs(op, [steps] * 2, steps=steps, hidden=hidden)
    check_layer(op, inputs, **attributes)
    check_layer(op, inputs[:3], **attributes)


@pytest.mark.parametrize(
    "function",
    [
        "Relu",
        "Affine",
        "LeakyRelu",
        "ThresholdedRelu",
        "ScaledTanh",
        "HardSigmoid",
        "Elu",
        "Softsign",
        "Softplus",
    ],
)
def test_activations(function):
    inputs = layer_inputs("RNN", [5, 3], directions=2)
    listed = {"activations": ["Tanh", function], "activation_alpha": [0.3], "activation_beta": [0.6]}
    check_layer("RNN", inputs, direction="bidirectional", **listed)


@pytest.mark.parametrize("length", [-1, 6])
def test_a_bad_length_is_named(length):
    model, feed = node_model("GRU", layer_inputs("GRU", [5, length]), hidden_size=9)
    with pytest.raises(InvalidArgument, match=rf"the sequence length {length} is outside 0\.\.5"):
        session(model).run(None, feed)
