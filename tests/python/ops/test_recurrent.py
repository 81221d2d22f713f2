"""LSTM, GRU and RNN. onnx.reference ignores most of their attributes, so ONNX Runtime is the oracle."""

import numpy as np
import pytest

from support import assert_same, check, check_node, node_model, peer, random, run_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LAYERS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


def layer_inputs(op, steps=5, batch=3, features=7, hidden=19, directions=1, lengths=None):
    width = GATES[op] * hidden
    inputs = [
        random(steps, batch, features),
        random(directions, width, features, seed=1) * features**-0.5,
        random(directions, width, hidden, seed=2) * hidden**-0.5,
        random(directions, 2 * width, seed=3),
        None if lengths is None else np.array(lengths, np.int32),
        random(directions, batch, hidden, seed=4),
    ]
    return [*inputs, random(directions, batch, hidden, seed=5)] if op == "LSTM" else inputs


def arguments(op, inputs, **attributes):
    return {"outputs": 3 if op == "LSTM" else 2, "hidden_size": inputs[2].shape[2], **attributes}


def check_layer(op, inputs, expected=peer, **attributes):
    check_node(op, inputs, expected=expected, **arguments(op, inputs, **attributes))


@pytest.mark.parametrize(("op", "attributes"), LAYERS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("constant", [(), (1, 2, 3)])
def test_sequences_of_different_lengths(op, attributes, direction, constant):
    inputs = layer_inputs(op, directions=1 + (direction == "bidirectional"), lengths=[5, 0, 2])
    check_layer(op, inputs, direction=direction, constant=constant, **attributes)


@pytest.mark.parametrize(("op", "attributes"), LAYERS)
@pytest.mark.parametrize("directions", [1, 2])
def test_large_enough_for_threads(op, attributes, directions):
    inputs = layer_inputs(op, steps=4, batch=29, features=40, hidden=96, directions=directions)
    direction = ["forward", "bidirectional"][directions - 1]
    check_layer(op, inputs[:3], direction=direction, constant=(1, 2), **attributes)


@pytest.mark.parametrize(("op", "attributes"), LAYERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_batch_first(op, attributes, dtype):
    inputs = layer_inputs(op, directions=2, lengths=[3, 5, 1])
    attributes = {"direction": "bidirectional", **attributes}
    every, *last = peer(*node_model(op, inputs, **arguments(op, inputs, **attributes)))
    expected = [y.astype(dtype) for y in [every.transpose(2, 0, 1, 3), *(y.swapaxes(0, 1) for y in last)]]
    inputs = [
        x if i == 4 else (x if i in (1, 2, 3) else x.swapaxes(0, 1)).astype(dtype)
        for i, x in enumerate(inputs)
    ]
    check_layer(op, [x.copy() for x in inputs], expected, layout=1, **attributes)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {"clip": 0.7}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Softsign", "Relu", "Softplus"]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Tanh", "ScaledTanh"],
                "activation_alpha": [0.3, 0.9],
                "activation_beta": [0.4, 1.2],
            },
        ),
        ("GRU", {"clip": 0.7, "linear_before_reset": 1}),
        ("GRU", {"activations": ["Sigmoid", "Elu"], "activation_alpha": [0.5]}),
        ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.1]}),
        ("RNN", {"activations": ["ThresholdedRelu"], "activation_alpha": [0.4]}),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.1]}),
    ],
)
def test_other_cells(op, attributes):
    check_layer(op, layer_inputs(op), **attributes)


def test_peepholes():
    check_layer("LSTM", [*layer_inputs("LSTM", directions=2), random(2, 57)], direction="bidirectional")


def test_changing_shapes():
    inputs = layer_inputs("LSTM")[:4]
    model, _ = node_model("LSTM", inputs, constant=(1, 2, 3), symbolic=True, **arguments("LSTM", inputs))
    check(
        model, *({"x0": random(steps, batch, 7)} for steps, batch in [(1, 1), (9, 4), (2, 1)]), expected=peer
    )


def test_no_steps_leave_the_state():
    inputs = layer_inputs("LSTM", steps=0)
    check_layer("LSTM", inputs, [np.zeros((0, 1, 3, 19), np.float32), *inputs[5:]])


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, random(1, 76, 6), "W must have the shape"),
        (2, random(2, 76, 19), "R must have the shape"),
        (3, random(1, 76), "B must have the shape"),
        (4, np.array([1, 6, 1], np.int32), "sequence length 6"),
        (5, random(1, 2, 19), "initial_h must have the shape"),
    ],
)
def test_bad_inputs(position, value, message):
    inputs = layer_inputs("LSTM")
    inputs[position] = value
    with pytest.raises(Exception, match=message):
        run_node("LSTM", inputs, hidden_size=19, symbolic=True)


@pytest.mark.parametrize("parameter_shape", [(2,), (2, 76)])
def test_quantized_lstm_computes_on_the_dequantized_weights(parameter_shape):
    inputs = layer_inputs("LSTM", directions=2)
    scale = np.abs(random(*parameter_shape)) / 400 + 0.001
    zero_point = np.full(parameter_shape, 120, np.uint8)
    quantized = [*inputs, None, scale, zero_point, scale, zero_point]
    for i in (1, 2):
        quantized[i] = np.random.default_rng(i).integers(0, 256, inputs[i].swapaxes(1, 2).shape, np.uint8)
        inputs[i] = (quantized[i].swapaxes(1, 2).astype(np.float32) - 120) * scale.reshape(2, -1, 1)
    attributes = arguments("LSTM", inputs, direction="bidirectional")
    actual = run_node(
        "DynamicQuantizeLSTM", quantized, domain="com.microsoft", constant=range(1, 12), **attributes
    )
    assert_same(actual, peer(*node_model("LSTM", inputs, **attributes)))


@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_weights_that_are_read_back_and_forth(op):
    rows = 200 * (4 if op == "LSTM" else 3)
    inputs = [random(5, 1, 9), random(1, rows, 9) / 9, random(1, rows, 200) / 20, random(1, 2 * rows)]
    check_node(op, inputs, constant=[1, 2, 3], hidden_size=200, expected=peer)
