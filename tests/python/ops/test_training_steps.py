import numpy as np
import pytest
from onnx import helper

from support import check, node_model, random, session

DOMAIN = "ai.onnx.preview.training"
METHODS = [
    ("Adagrad", 1, {"decay_factor": 0.1}),
    ("Adam", 2, {"norm_coefficient_post": 0.01}),
    ("Momentum", 1, {"alpha": 0.9, "beta": 0.5, "mode": "standard"}),
    ("Momentum", 1, {"alpha": 0.9, "beta": 0.5, "mode": "nesterov"}),
]


def step_model(op, step, tensors, outputs, **attributes):
    inputs = [tensors[0].dtype.type(0.1), np.int64(step), *tensors]
    model, feed = node_model(op, inputs, outputs=outputs, domain=DOMAIN, norm_coefficient=0.1, **attributes)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model, feed


@pytest.mark.parametrize(("op", "states", "attributes"), METHODS)
@pytest.mark.parametrize("step", [0, 3])
def test_two_parameters(op, states, attributes, step):
    tensors = [np.abs(random(size, seed=group)) for group in range(2 + states) for size in (3, 5)]
    check(*step_model(op, step, tensors, 2 + 2 * states, **attributes))


@pytest.mark.parametrize(
    ("sizes", "message"), [((3, 2, 3), "sizes of a parameter"), ((3, 3, 3, 3), "needs 3 inputs")]
)
def test_inputs_that_do_not_belong_together(sizes, message):
    with pytest.raises(Exception, match=message):
        session(step_model("Adagrad", 0, [random(size) for size in sizes], 2)[0])
